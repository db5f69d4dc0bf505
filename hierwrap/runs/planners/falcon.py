"""Trains a FALCON controller: on the simulated high-level task, or over a frozen executor."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from hierwrap.envs.spatial.planner_face import PlannerBatch, PlanningTask
from hierwrap.envs.spatial.simulated import SimulatedTask
from hierwrap.policies.planners.falcon import FalconPlanner
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.runs.config import Config
from hierwrap.runs.recipes import Progress, silent
from hierwrap.runs.seeds import episode_seed
from hierwrap.runs.team.executors import make_env, read_executor

_FIRST_EPSILON, _LAST_EPSILON = 0.5, 0.005


def make_task(config: Config, run: Path | None) -> PlanningTask:
    """Return the planner's face over a run's executor, or else the simulated task."""
    env = make_env(config, config.worlds, planner="none")
    if run is None:
        return SimulatedTask(env)
    return PlannerBatch(env, read_executor(config, run, env)[0])


def new_network(task: PlanningTask, settings: Settings) -> Falcon:
    return Falcon(
        gym.spaces.flatdim(task.observation_space["observation"]), len(task.subgoal_names), settings
    )


def train_falcon(
    network: Falcon, task: PlanningTask, steps: int, seed: int, progress: Progress = silent
) -> None:
    """Learn from ``steps`` planning steps over all worlds, with ε-greedy exploration."""
    planner, rng = FalconPlanner(network), np.random.default_rng(seed)
    obs, _ = task.reset(seed=episode_seed("train", seed))
    rounds = steps // task.num_envs
    for done, epsilon in enumerate(np.linspace(_FIRST_EPSILON, _LAST_EPSILON, rounds), start=1):
        states, available = _rows(obs)
        anything = (rng.random(available.shape) + available).argmax(axis=1)
        actions = np.where(
            rng.random(len(states)) < epsilon, anything, planner.best(states, available)
        )
        obs, rewards, terminated, _, info = task.step(actions.reshape(task.num_envs, -1))
        ended = terminated.repeat(len(task.agents))
        for row, (after, allowed) in enumerate(zip(*_rows(info["final_obs"]), strict=True)):
            ahead = 0 if ended[row] else network.values(after).max(where=allowed, initial=0)
            network.update(states[row], actions[row], rewards.flat[row], ahead)
        progress("falcon", done * task.num_envs, rounds * task.num_envs)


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


def _rows(obs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(obs["observation"]), np.concatenate(obs["action_mask"]).astype(bool)
