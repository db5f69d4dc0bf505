"""The planner's task without physics or an executor, on which HiSOMA pre-trains its controller.

HiSOMA is a hierarchical baseline in L2M2's paper, whose planner, or *controller*, is a FALCON
network. A *stride* is the distance from an agent to a subgoal that names a direction.
"""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.parts import Planner
from hierwrap.envs.spatial.survey import SpatialScene, Survey, as_spatial
from hierwrap.wrappers.batch import Options, Seeds, read_options
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.planner_env import Outcome, PlannerBatch

_MAX_MOVES = 60
_REWARD_PER_STRIDE = 0.02
_SUCCESS_RADIUS_IN_STRIDES = 0.25


class SimulatedTask(PlannerBatch):
    """A high-level environment in which one agent jumps straight to each subgoal.

    The layouts are those of ``env``, which is reset but never stepped. The reward is 1 for landing
    on the goal, and 0.02 for each stride by which the goal comes nearer.

    The base class, `PlannerBatch`, is a batch in which an action is a subgoal. Its reset calls
    `_restart`, and its step calls `_pursue`, which here moves the agent without any executor.
    """

    def __init__(self, env: BatchedSubgoalWrapper, subgoal_names: Sequence[str] = ()) -> None:
        self._positions = np.zeros((env.num_envs, len(env.agents), 2), np.float32)
        self._moves = np.zeros(env.num_envs, int)
        super().__init__(env, executor=lambda obs: None, subgoal_names=subgoal_names)

    @property
    def scene(self) -> SpatialScene:
        return dataclasses.replace(as_spatial(self.env.scene), positions=self._positions)

    def _team(self) -> list[Hashable]:
        """Return the agents that are planned for, which is only the first."""
        return self.env.agents[:1]

    def _restart(self, seed: Seeds, options: Options) -> None:
        self.env.reset(seed=seed, options=options)
        scene = self.env.scene
        if not isinstance(scene, SpatialScene):
            raise InputError("Only an id on a plane has a simulated task. Give a run's folder.")
        worlds, _ = read_options(options, self.num_envs)
        self._positions[worlds] = to_numpy(scene.positions)[worlds]
        self._moves[worlds] = 0

    def _pursue(self, planner: Planner, worlds: np.ndarray) -> Outcome:
        """Move the agent of each world in a mask to the subgoal that the planner gives it.

        Return the rewards, ``[worlds, 1]``, the masks of terminated and truncated worlds, and info.
        """
        strides_before = self._strides_to_goal()
        situations = self.env.hierarchy.situations(self.scene, worlds[:, None])
        # A survey has the k subgoals' ``names``, and the ``endpoints`` they lead to, [n, k, 2].
        survey = Survey(situations.scene, situations.worlds, situations.agents)
        plans = planner.plan(situations)
        for world, endpoints, plan in zip(situations.worlds, survey.endpoints, plans, strict=True):
            if plan in survey.names:
                self._positions[world, 0] = endpoints[survey.names.index(plan)]
        self._moves += worlds

        strides_after = self._strides_to_goal()
        won = worlds & (strides_after < _SUCCESS_RADIUS_IN_STRIDES)
        truncated = worlds & ~won & (self._moves >= _MAX_MOVES)
        rewards = won + _REWARD_PER_STRIDE * (strides_before - strides_after)
        return rewards[:, None], won, truncated, {"is_success": won}

    def _strides_to_goal(self) -> np.ndarray:
        """Return ``[worlds]``: the distance from the agent to its goal, in strides."""
        scene = self.scene
        goals = to_numpy(next(iter(scene.landmarks.values())))  # The first landmark is the goal.
        return np.linalg.norm(goals[:, 0] - self._positions[:, 0], axis=-1) / scene.stride
