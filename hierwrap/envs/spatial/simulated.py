"""The high-level task alone, without physics, on which HiSOMA pre-trains its controller."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError
from hierwrap.envs.spatial.survey import SpatialScene, Survey, as_spatial
from hierwrap.wrappers.batch import Options, Seeds, read_options
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.planner_env import Outcome, PlannerBatch

_MOVES = 60
_PAY_PER_STRIDE = 0.02


class SimulatedTask(PlannerBatch):
    """One agent in each of an environment's layouts jumps from subgoal to subgoal.

    It is paid 1 for landing on the goal, and a little for each stride that it gains on it.
    """

    def __init__(self, env: BatchedSubgoalWrapper, subgoal_names: Sequence[str] = ()) -> None:
        self._positions = np.zeros((env.num_envs, len(env.agents), 2), np.float32)
        self._moves = np.zeros(env.num_envs, int)
        super().__init__(env, lambda obs: None, subgoal_names)

    @property
    def scene(self) -> Any:
        return dataclasses.replace(as_spatial(self.env.scene), positions=self._positions)

    def _team(self) -> list[Any]:
        return self.env.agents[:1]

    def _restart(self, seed: Seeds, options: Options) -> None:
        self.env.reset(seed=seed, options=options)
        if not isinstance(scene := self.env.scene, SpatialScene):
            raise InputError("Only an id on a plane has a simulated task. Give a run's folder.")
        worlds, _ = read_options(options, self.num_envs)
        self._positions[worlds], self._moves[worlds] = to_numpy(scene.positions)[worlds], 0

    def _pursue(self, planner: Any, worlds: np.ndarray) -> Outcome:
        before = self._strides_left()
        movers = self.env.hierarchy.situations(self.scene, worlds[:, None])
        seen = Survey(movers.scene, *movers.places)
        for world, ends, plan in zip(movers.worlds, seen.ends, planner.plan(movers), strict=True):
            if plan in seen.names:
                self._positions[world, 0] = ends[seen.names.index(plan)]
        self._moves += worlds
        after = self._strides_left()
        won = worlds & (after < 0.25)
        rewards = won + _PAY_PER_STRIDE * (before - after)
        return rewards[:, None], won, worlds & ~won & (self._moves >= _MOVES), {"is_success": won}

    def _strides_left(self) -> np.ndarray:
        scene = self.scene
        goals = to_numpy(next(iter(scene.landmarks.values())))
        return np.linalg.norm(goals[:, 0] - self._positions[:, 0], axis=-1) / scene.stride
