"""Trains a FALCON controller: on the simulated high-level task, or over a frozen executor."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.core.files import lock_folder
from hierwrap.core.interrupts import defer_interrupts
from hierwrap.envs.spatial.planner_face import PlannerBatch, PlanningTask
from hierwrap.envs.spatial.simulated import SimulatedTask
from hierwrap.policies.planners.falcon import FalconPlanner, read_falcon, write_falcon
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.policies.storage import read_tensors
from hierwrap.runs.config import Config
from hierwrap.runs.recipes import Progress, silent
from hierwrap.runs.seeds import episode_seed
from hierwrap.runs.team.executors import make_env, read_executor

_FIRST_EPSILON, _LAST_EPSILON = 0.5, 0.005
_ROUNDS_PER_CHECKPOINT = 50
_DEV_EPISODES = 128


def make_task(config: Config, run: Path | None) -> PlanningTask:
    """Return the planner's face over a run's executor, or else the simulated task."""
    env = make_env(config, config.worlds, planner="none")
    if run is None:
        return SimulatedTask(env)
    return PlannerBatch(env, read_executor(config, run, env)[0])


def train_controller(
    config: Config,
    run: Path | None,
    out: Path,
    settings: Settings,
    decisions: int,
    start: Path | None = None,
    progress: Progress = silent,
) -> tuple[Falcon, float]:
    """Write a controller, and return it with its success rate on dev seeds.

    A second call goes on from the checkpoint beside ``out``, in new episodes.
    """
    if out.exists():
        raise InputError(f"{out} exists already. Change --out.")
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    job = [config.to_table(), str(run), str(start), asdict(settings), decisions]
    with closing(make_task(config, run)) as task, lock_folder(out.parent, out.name):
        first = _rounds_done(checkpoint, job := json.loads(json.dumps(job)))
        source = checkpoint if first else start
        network = read_falcon(source) if source else new_network(task, settings)
        network.settings, rounds = settings, decisions // task.num_envs
        lessons = learn(network, task, rounds, config.seed, first)
        for done in range(first + 1, rounds + 1):
            with defer_interrupts() as interrupted:
                next(lessons)
                progress("falcon", done * task.num_envs, rounds * task.num_envs)
                if interrupted or done % _ROUNDS_PER_CHECKPOINT == 0:
                    write_falcon(checkpoint, network, job=job, rounds=done)
        write_falcon(out, network)
        checkpoint.unlink(missing_ok=True)
        batches = max(1, _DEV_EPISODES // task.num_envs)
        return network, success_rate(network, task, config.seed, batches)


def new_network(task: PlanningTask, settings: Settings) -> Falcon:
    features = gym.spaces.flatdim(task.observation_space["observation"])
    return Falcon(features, len(task.subgoal_names), settings)


def learn(
    network: Falcon, task: PlanningTask, rounds: int, seed: int, first: int = 0
) -> Iterator[None]:
    """Learn with ε-greedy exploration, pausing after each round of one decision in every world."""
    planner, rng = FalconPlanner(network), np.random.default_rng([seed, first])
    obs, _ = task.reset(seed=episode_seed("train", seed, first))
    for epsilon in np.linspace(_FIRST_EPSILON, _LAST_EPSILON, rounds)[first:]:
        states, available = _rows(obs)
        anything = (rng.random(available.shape) + available).argmax(axis=1)
        explores = rng.random(len(states)) < epsilon
        actions = np.where(explores, anything, planner.best(states, available))
        obs, rewards, terminated, _, info = task.step(actions.reshape(task.num_envs, -1))
        ended = terminated.repeat(len(task.agents))
        for row, (after, allowed) in enumerate(zip(*_rows(info["final_obs"]), strict=True)):
            ahead = 0 if ended[row] else network.values(after).max(where=allowed, initial=0)
            network.update(states[row], actions[row], rewards.flat[row], ahead)
        yield


def success_rate(network: Falcon, task: PlanningTask, seed: int, batches: int = 1) -> float:
    """Play one episode in each world, on dev seeds and without exploration."""
    planner, wins = FalconPlanner(network), 0
    for batch in range(batches):
        obs, _ = task.reset(seed=episode_seed("dev", seed, batch))
        playing = np.ones(task.num_envs, bool)
        while playing.any():
            actions = planner.best(*_rows(obs)).reshape(task.num_envs, -1)
            obs, _, terminated, truncated, info = task.step(
                actions, worlds=playing, autoreset=False
            )
            wins += info["is_success"].sum()
            playing &= ~(terminated | truncated)
    return float(wins / (batches * task.num_envs))


def _rounds_done(checkpoint: Path, job: object) -> int:
    if not checkpoint.exists():
        return 0
    _, notes = read_tensors(checkpoint)
    if notes.get("job") != job:
        raise InputError(f"{checkpoint} comes from other flags. Repeat those, or change --out.")
    return int(notes["rounds"])


def _rows(obs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(obs["observation"]), np.concatenate(obs["action_mask"]).astype(bool)
