"""The high-level task alone, without physics, on which HiSOMA pre-trains its controller."""

import dataclasses
from typing import Any

import numpy as np

from hierwrap.core.arrays import to_numpy
from hierwrap.envs.spatial.planner_face import Outcome, PlanningTask
from hierwrap.envs.spatial.survey import SpatialScene
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_MOVES = 60
_PAY_PER_STRIDE = 0.02


class SimulatedTask(PlanningTask):
    """One agent in each of an environment's layouts jumps from subgoal to subgoal.

    It is paid 1 for landing on the goal, and a little for each stride that it gains on it.
    """

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._positions = np.zeros((env.num_envs, len(env.agents), 2), np.float32)
        self._moves = np.zeros(env.num_envs, int)
        super().__init__(env, team_size=1)

    @property
    def scene(self) -> Any:
        if isinstance(real := self.env.scene, SpatialScene):
            return dataclasses.replace(real, positions=self._positions)
        return real

    def _restart(self, worlds: np.ndarray, seed: int | None) -> None:
        self.env.reset(seed=seed, options={"reset_mask": worlds})
        if isinstance(self.env.scene, SpatialScene):
            self._positions[worlds] = to_numpy(self.env.scene.positions)[worlds]
        self._moves[worlds] = 0

    def _pursue(self, targets: np.ndarray, worlds: np.ndarray) -> Outcome:
        before = self._strides_left()
        self._positions[worlds, :1] = targets[worlds]
        self._moves += worlds
        after = self._strides_left()
        won = worlds & (after < 0.25)
        rewards = won + _PAY_PER_STRIDE * (before - after)
        return rewards[:, None], won, worlds & ~won & (self._moves >= _MOVES), {"is_success": won}

    def _strides_left(self) -> np.ndarray:
        scene = self.scene
        goals = to_numpy(next(iter(scene.landmarks.values())))
        return np.linalg.norm(goals[:, 0] - self._positions[:, 0], axis=-1) / scene.stride
