"""Trains a FALCON controller: on the simulated high-level task, or over a frozen executor."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Tree
from hierwrap.core.errors import InputError
from hierwrap.core.files import lock_folder
from hierwrap.policies.planners.falcon import CHANNELS, FalconPlanner, read_falcon, write_falcon
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.policies.storage import read_tensors
from hierwrap.policies.training import Metrics, State, train
from hierwrap.registry.environments import simulated_task
from hierwrap.runs.config import Config, config_from_table
from hierwrap.runs.executors import make_env, read_executor
from hierwrap.runs.folder import keep_as_begun
from hierwrap.runs.recipes import Progress, silent
from hierwrap.runs.seeds import SeedSize, episode_seed, seeded
from hierwrap.wrappers.planner_env import PlannerBatch

_FIRST_EPSILON, _LAST_EPSILON = 0.5, 0.005
_ROUNDS_PER_CHECKPOINT = 50
_DEV_EPISODES = 128


class FalconLearner:
    """Learns with ε-greedy exploration. An epoch is one decision in every world.

    A checkpoint falls within episodes, so it keeps the actions, which a resume plays again.
    """

    def __init__(
        self, network: Falcon, task: PlannerBatch, epochs: int, seed: int, size: SeedSize = "32-bit"
    ) -> None:
        self.network, self.task, self.seed = network, task, seed
        self._seed_size = size
        self._epsilons = np.linspace(_FIRST_EPSILON, _LAST_EPSILON, epochs)
        self._obs: Tree = None
        self._played: list[np.ndarray] = []

    def learn(self, epoch: int) -> Metrics:
        network, task = self.network, self.task
        if self._obs is None:
            self._start(epoch - len(self._played))
        states, available = _rows(self._obs)
        noise, chances = self._draw()
        greedy = FalconPlanner(network).best(states, available)
        actions = np.where(chances < self._epsilons[epoch], (noise + available).argmax(1), greedy)
        self._played.append(actions.reshape(task.num_envs, -1))
        self._obs, rewards, terminated, _, info = task.step(self._played[-1])
        ended = terminated.repeat(len(task.agents))
        for row, (after, allowed) in enumerate(zip(*_rows(info["final_obs"]), strict=True)):
            ahead = 0 if ended[row] else network.values(after).max(where=allowed, initial=0)
            network.update(states[row], actions[row], rewards.flat[row], ahead)
        return {}

    def state_dict(self) -> State:
        channels = dict(zip(CHANNELS, self.network.weights, strict=True))
        return channels | {
            "settings": asdict(self.network.settings),
            "played": np.stack(self._played),
        }

    def load_state_dict(self, state: State) -> None:
        self.network.weights = [state[name].numpy().copy() for name in CHANNELS]
        self._played = [actions.numpy() for actions in state.get("played", [])]

    def _start(self, first_epoch: int) -> None:
        self._rng = np.random.default_rng([self.seed, first_epoch])
        seed = episode_seed("train", self.seed, first_epoch, self._seed_size)
        self._obs, _ = self.task.reset(seed=seed)
        for actions in self._played:
            self._draw()
            self._obs, *_ = self.task.step(actions)

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a random number for each agent's every subgoal, and one for each agent."""
        shape = _rows(self._obs)[1].shape
        return self._rng.random(shape), self._rng.random(size=(shape[0],))


def train_controller(
    config: Config,
    run: Path | None,
    out: Path,
    settings: Settings,
    decisions: int,
    start: Path | None = None,
    progress: Progress = silent,
    subgoals: Sequence[str] = (),
) -> tuple[Falcon, float | None]:
    """Write a controller, and return it with its success rate on dev seeds.

    A second call goes on from the checkpoint beside ``out``.
    """
    if out.exists():
        raise InputError(f"{out} exists already. Change --out.")
    checkpoint, worlds = out.with_name(f"{out.name}.checkpoint"), config.worlds
    config, table = _as_begun(config, checkpoint)
    job: State = {"config": table, "run": str(run), "start": str(start)}
    job |= {"settings": asdict(settings), "decisions": decisions, "subgoals": subgoals or None}
    with (
        closing(make_task(config, run, subgoals)) as task,
        lock_folder(out.parent, out.name),
        seeded(config.seed),
    ):
        network = read_falcon(start) if start else new_network(task, settings)
        network.settings, epochs = settings, decisions // worlds
        train(
            [FalconLearner(network, task, epochs, config.seed, config.episode_seeds)],
            epochs,
            checkpoint,
            job,
            lambda done, _: progress("falcon", done * worlds, epochs * worlds),
            _ROUNDS_PER_CHECKPOINT,
        )
        write_falcon(out, network, task.view)
        checkpoint.unlink(missing_ok=True)
        batches = max(1, _DEV_EPISODES // worlds)
        return network, success_rate(network, task, config.seed, batches, config.episode_seeds)


def make_task(config: Config, run: Path | None, subgoals: Sequence[str] = ()) -> PlannerBatch:
    """Return the planner's face over a run's executor, or else the simulated task."""
    env = make_env(config, config.worlds, planner="none")
    if run is None:
        return simulated_task(env, subgoals)
    return PlannerBatch(env, read_executor(config, run, env)[0], subgoals)


def new_network(task: PlannerBatch, settings: Settings) -> Falcon:
    features = gym.spaces.flatdim(task.observation_space["observation"])
    return Falcon(features, len(task.subgoal_names), settings)


def success_rate(
    network: Falcon, task: PlannerBatch, seed: int, batches: int = 1, size: SeedSize = "32-bit"
) -> float | None:
    """Play dev episodes without exploration. Return ``None`` if the task tells no success."""
    planner, wins = FalconPlanner(network), 0
    has_signal = False
    for batch in range(batches):
        obs, _ = task.reset(seed=episode_seed("dev", seed, batch, size))
        playing = np.ones(task.num_envs, bool)
        while playing.any():
            actions = planner.best(*_rows(obs)).reshape(task.num_envs, -1)
            obs, _, terminated, truncated, info = task.step(
                actions, worlds=playing, autoreset=False
            )
            if "is_success" in info:
                has_signal = True
                wins += (info["is_success"] & (terminated | truncated)).sum()
            playing &= ~(terminated | truncated)
    return float(wins / (batches * task.num_envs)) if has_signal else None


def _as_begun(config: Config, checkpoint: Path) -> tuple[Config, dict[str, Any]]:
    """Return the config to go on with, and its table in the format that the checkpoint has."""
    if not checkpoint.exists():
        return config, config.to_table()
    job = read_tensors(checkpoint)[1]["job"]
    table = job[0] if isinstance(job, list) else job["config"]
    stored = config_from_table(table)
    config = keep_as_begun(config, stored)
    return config, table if stored.to_table() == config.to_table() else config.to_table()


def _rows(obs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(obs["observation"]), np.concatenate(obs["action_mask"]).astype(bool)
