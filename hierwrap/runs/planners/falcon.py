"""The method ``falcon``: one stage that trains a FALCON controller by Q-learning.

FALCON (Tan, Lu and Xiao, 2008) is a self-organising network that learns action values. The
*controller* is such a network in the role of the planner. It learns in the *task*: a batch whose
actions are subgoals. The subgoals are pursued by a run's frozen executor, or by a simulated one.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Tree
from hierwrap.core.errors import InputError
from hierwrap.core.files import lock_folder
from hierwrap.policies.planners.falcon import CHANNELS, FalconPlanner, read_falcon, write_falcon
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.policies.storage import read_tensors
from hierwrap.policies.training import AfterEachStep, Metrics, Stage, State, run_stages, seeded
from hierwrap.registry.environments import simulated_task
from hierwrap.runs.config import Config, config_from_table
from hierwrap.runs.folder import keep_stored_defaults
from hierwrap.runs.migrations import falcon_config_table
from hierwrap.runs.numeric.executors import make_env, read_executor
from hierwrap.runs.progress import Progress, silent
from hierwrap.runs.rollout import Start, rollout
from hierwrap.wrappers.planner_env import PlannerBatch

_FIRST_EPSILON = 0.5
_LAST_EPSILON = 0.005
_STEPS_PER_CHECKPOINT = 50
_DEV_EPISODES = 128


class FalconRL(Stage):
    """Q-learning with ε-greedy exploration. One step is one decision in every world.

    A checkpoint falls within episodes. So it keeps the actions so far, and a resume replays them.

    Args:
        length: The number of steps.
        config: Gives the seeds.
    """

    def __init__(
        self,
        network: Falcon,
        task: PlannerBatch,
        length: int,
        config: Config,
        checkpoint: Path | None = None,
    ) -> None:
        super().__init__("falcon", checkpoint, _STEPS_PER_CHECKPOINT)
        self.length = length
        self._network = network
        self._task = task
        self._config = config
        self._epsilons = np.linspace(_FIRST_EPSILON, _LAST_EPSILON, length)
        self._obs: Tree = None
        self._actions_since_reset: list[np.ndarray] = []

    def step(self, index: int) -> Metrics:
        if self._obs is None:
            self._reset_and_replay(first_step=index - len(self._actions_since_reset))
        states, available = _agent_rows(self._obs)
        random_actions, chances = self._draw_exploration()
        greedy_actions = FalconPlanner(self._network).best(states, available)
        actions = np.where(chances < self._epsilons[index], random_actions, greedy_actions)

        actions_by_world = actions.reshape(self._task.num_envs, -1)
        self._actions_since_reset.append(actions_by_world)
        self._obs, rewards, terminated, _, info = self._task.step(actions_by_world)

        next_states, next_available = _agent_rows(info["final_obs"])
        is_terminal = terminated.repeat(len(self._task.agents))
        for row, state in enumerate(states):
            next_value = 0
            if not is_terminal[row]:
                values = self._network.values(next_states[row])
                # FALCON's values lie in [0, 1], so an initial 0 hides none of them.
                next_value = values.max(where=next_available[row], initial=0)
            self._network.update(state, actions[row], rewards.flat[row], next_value)
        return {}

    def state_dict(self) -> State:
        return {
            # CHANNELS names the network's three arrays of weights: state, action and value.
            **dict(zip(CHANNELS, self._network.weights, strict=True)),
            "settings": asdict(self._network.settings),
            "played": np.stack(self._actions_since_reset),
        }

    def load_state_dict(self, state: State) -> None:
        self._network.weights = [state[name].numpy().copy() for name in CHANNELS]
        self._actions_since_reset = [actions.numpy() for actions in state.get("played", [])]

    def _reset_and_replay(self, first_step: int) -> None:
        """Reset the task as it was reset at ``first_step``, and replay the actions since then."""
        self._rng = np.random.default_rng([self._config.seed, first_step])
        self._obs, _ = self._task.reset(seed=self._config.episode_seed("train", first_step))
        for actions in self._actions_since_reset:
            self._draw_exploration()  # keeps the generator in step with the unbroken run
            self._obs, *_ = self._task.step(actions)

    def _draw_exploration(self) -> tuple[np.ndarray, np.ndarray]:
        """Return for each agent a random available subgoal, and a random number to compare to ε."""
        _, available = _agent_rows(self._obs)
        noise = self._rng.random(available.shape)
        # Noise below 1 decides among the available subgoals, whose mask is 1.
        random_actions = (noise + available).argmax(axis=1)
        chances = self._rng.random(len(available))
        return random_actions, chances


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
    """Write a controller to the file ``out``, and return it with its success rate on dev seeds.

    A second call goes on from the checkpoint beside ``out``.

    Args:
        run: The run whose frozen executor pursues the subgoals. ``None`` simulates an executor.
        decisions: How many decisions to learn from, over all worlds.
        start: A controller to go on from.
        subgoals: The subgoals to choose among. Empty means all.
    """
    if out.exists():
        raise InputError(f"{out} exists already. Change --out.")
    if decisions < config.worlds:
        raise InputError(
            f"{decisions} decisions are less than one in each of the {config.worlds} worlds. "
            "Raise --decisions, or lower worlds."
        )
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    config_table = config.to_table()
    if checkpoint.exists():
        _, notes = read_tensors(checkpoint)
        stored_table = falcon_config_table(notes["job"])
        stored = config_from_table(stored_table)
        # Unless they are given, episode_seeds and deterministic stay as the checkpoint has them.
        config = keep_stored_defaults(config, stored)
        # An equal config that was stored in an older format is the same job.
        is_same = stored.to_table() == config.to_table()
        config_table = stored_table if is_same else config.to_table()

    def show_progress(stage: Stage) -> None:
        progress(stage.name, stage.steps_done * config.worlds, stage.length * config.worlds)

    with (
        closing(make_task(config, run, subgoals)) as task,
        lock_folder(out.parent, out.name),
        seeded(config.seed),
    ):
        network = read_falcon(start) if start else new_network(task, settings)
        network.settings = settings
        stage = FalconRL(network, task, decisions // config.worlds, config, checkpoint)
        # The job is all that decides the result. A checkpoint of another job is refused.
        stage.job = {
            "config": config_table,
            "run": str(run),
            "start": str(start),
            "settings": asdict(settings),
            "decisions": decisions,
            "subgoals": subgoals or None,
        }
        stage.callbacks.append(AfterEachStep(show_progress))
        run_stages([stage])
        # The view gives the subgoals' names and the observation's size, which the file records.
        write_falcon(out, network, task.view)
        checkpoint.unlink(missing_ok=True)
        batches = max(1, _DEV_EPISODES // config.worlds)
        return network, success_rate(network, task, config, batches)


def make_task(config: Config, run: Path | None, subgoals: Sequence[str] = ()) -> PlannerBatch:
    """Return a batch whose actions are subgoals, over a run's executor or a simulated one."""
    env = make_env(config, config.worlds, planner="none")
    if run is None:
        return simulated_task(env, subgoals)
    executor, _ = read_executor(config, run, env)
    return PlannerBatch(env, executor, subgoals)


def new_network(task: PlannerBatch, settings: Settings) -> Falcon:
    """Return an untrained network that fits a task's observations and subgoals."""
    features = gym.spaces.flatdim(task.observation_space["observation"])
    return Falcon(features, len(task.subgoal_names), settings)


def success_rate(
    network: Falcon, task: PlannerBatch, config: Config, batches: int = 1
) -> float | None:
    """Return the share of dev episodes that the network wins, playing without exploration.

    The result is ``None`` if the environment never reports ``is_success``.
    """
    planner = FalconPlanner(network)

    def choose(obs: Tree) -> np.ndarray:
        return planner.best(*_agent_rows(obs)).reshape(task.num_envs, -1)

    wins = 0
    has_signal = False
    for batch in range(batches):
        first_seed = config.episode_seed("dev", batch)
        starts = [Start(first_seed + world) for world in range(task.num_envs)]
        for step in rollout(task, choose, starts):
            if "is_success" in step.info:
                has_signal = True
                wins += (step.info["is_success"] & step.finished).sum()
    return float(wins / (batches * task.num_envs)) if has_signal else None


def _agent_rows(obs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the features ``[rows, features]``, and the available subgoals ``[rows, subgoals]``.

    The second array is a boolean mask. There is a row for each agent of each world.
    """
    return np.concatenate(obs["observation"]), np.concatenate(obs["action_mask"]).astype(bool)
