"""The planner's face: one step is one subgoal for each agent."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.arrays import Array, Tree, map_tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.policy_planner import planner_features
from hierwrap.envs.spatial.survey import Position, SpatialScene, Survey
from hierwrap.wrappers.actions import check_action, check_batch_actions, check_started
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info, world_mask

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, Info]
"""Rewards, terminated, truncated and info."""


class PlanningTask(abc.ABC):
    """A batch, in numpy, whose actions are indices of ``subgoal_names``.

    An agent that is given an unavailable subgoal is told to stay, and flagged in
    ``info["rejected"]``. The rest is as in ``BatchedSubgoalWrapper``.
    """

    state_space = None

    def __init__(self, env: BatchedSubgoalWrapper, team_size: int) -> None:
        self.env, self.num_envs, self.agents = env, env.num_envs, env.agents[:team_size]
        self.metadata, self.render_mode = env.metadata, env.render_mode
        self.render, self.close = env.render, env.close
        self._restart(np.ones(env.num_envs, bool), None)
        if not isinstance(self.scene, SpatialScene):
            raise InputError("Only an environment on a plane has a planner's face. Choose one.")
        self.subgoal_names = self.scene.subgoal_names
        self.action_space = gym.spaces.Discrete(len(self.subgoal_names))
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(0, 1, self._observe()["observation"].shape[2:], np.float32),
            action_mask=gym.spaces.MultiBinary(len(self.subgoal_names)),
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Tree, Info]:
        self._restart(world_mask((options or {}).get("reset_mask"), self.num_envs), seed)
        return self._observe(), {}

    def step(
        self, actions: Array, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]:
        shape = self.num_envs, len(self.agents)
        check_batch_actions(actions, self.action_space, shape)
        chosen = np.arange(np.prod(shape)), to_numpy(actions).ravel()
        allowed = self._seen.available[chosen]
        targets = np.where(allowed[:, None], self._seen.ends[chosen], self._seen.positions)
        moving = world_mask(worlds, self.num_envs)
        rewards, terminated, truncated, info = self._pursue(targets.reshape(*shape, 2), moving)
        obs = self._observe()
        info["rejected"] = ~allowed.reshape(shape)
        if autoreset:
            info["final_obs"] = obs
            if (finished := terminated | truncated).any():
                obs, _ = self.reset(options={"reset_mask": finished})
        return obs, rewards, terminated, truncated, info

    @property
    @abc.abstractmethod
    def scene(self) -> Any: ...

    @abc.abstractmethod
    def _restart(self, worlds: np.ndarray, seed: int | None) -> None: ...

    @abc.abstractmethod
    def _pursue(self, targets: np.ndarray, worlds: np.ndarray) -> Outcome:
        """Move the agents of these worlds toward their targets, ``[world, agent, 2]``."""

    def _observe(self) -> Tree:
        shape = self.num_envs, len(self.agents)
        self._seen = Survey(self.scene, *np.indices(shape).reshape(2, -1))
        return {
            "observation": planner_features(self._seen).reshape(*shape, -1),
            "action_mask": self._seen.available.astype(np.int8).reshape(*shape, -1),
        }


class PlannerBatch(PlanningTask):
    """A frozen executor pursues the subgoals until all are reached, or ``replan_every`` steps pass.

    The reward is the task's own, summed over those steps; ``info["env_steps"]`` counts them.
    """

    def __init__(self, env: BatchedSubgoalWrapper, executor: Callable[[Tree], Array]) -> None:
        if not callable(executor):
            raise InputError("executor must be a function, such as hierwrap.load(run).executor.")
        if env.hierarchy.schedule.every is None:
            raise InputError("A planner's step needs a length. Give replan_every a number.")
        self.executor, self._length = executor, env.hierarchy.schedule.every
        super().__init__(env, len(env.agents))

    @property
    def scene(self) -> Any:
        return self.env.scene

    def _restart(self, worlds: np.ndarray, seed: int | None) -> None:
        self.env.reset(seed=seed, options={"reset_mask": worlds})
        if hasattr(self.executor, "reset"):
            self.executor.reset(worlds)

    def _pursue(self, targets: np.ndarray, worlds: np.ndarray) -> Outcome:
        obs = self.env.plan_with(_Orders(targets), worlds)
        rewards, steps = np.zeros(targets.shape[:2], np.float32), np.zeros(self.num_envs, int)
        terminated, truncated, won = np.zeros((3, self.num_envs), bool)
        arrived = ~self.scene.present
        while worlds.any():
            obs, _, *ends, info = self.env.step(self.executor(obs), worlds=worlds, autoreset=False)
            for flags, now in zip(
                (terminated, truncated, won), (*ends, info["is_success"]), strict=True
            ):
                flags |= to_numpy(now) & worlds
            rewards += to_numpy(info["env_reward"]) * worlds[:, None]
            arrived |= to_numpy(info["subgoal_reached"])
            steps += worlds
            worlds = (
                worlds & ~(terminated | truncated | arrived.all(axis=1)) & (steps < self._length)
            )
        return rewards, terminated, truncated, {"is_success": won, "env_steps": steps}


@dataclass
class _Orders:
    targets: np.ndarray
    source = "policy"

    def plan(self, situations: Situations) -> list[Plan]:
        return [Position(*p) for p in self.targets[situations.worlds, situations.agents].tolist()]


class JointPlanner(gym.Env):
    """One world, whose planner chooses for the whole team at once and earns the team's mean.

    An observation has a row for each agent, which begins with its mask of available subgoals.
    """

    def __init__(self, batch: PlannerBatch) -> None:
        self.batch, self.subgoal_names, team = batch, batch.subgoal_names, len(batch.agents)
        self.observation_space = batch_space(batch.observation_space["observation"], team)
        self.action_space = batch_space(batch.action_space, team)
        self.metadata, self.render_mode = dict(batch.metadata), batch.render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._obs, info = self.batch.reset(seed=seed)
        return self._obs["observation"][0], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        check_started(hasattr(self, "_obs"))
        check_action(action := to_numpy(action), self.action_space)
        self._obs, rewards, *ends, info = self.batch.step(action[None], autoreset=False)
        terminated, truncated = (bool(flags[0]) for flags in ends)
        info = map_tree(lambda values: values[0].tolist(), info)
        return self._obs["observation"][0], float(rewards.mean()), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return all the agents' masks in one row, for sb3-contrib's ``MaskablePPO``."""
        return self._obs["action_mask"].ravel().astype(bool)

    def render(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()
