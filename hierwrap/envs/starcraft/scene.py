"""What the planner can see of a field, and what it remembers of the episode.

A *field* is a batch of worlds with units on a map. A *stride* is the distance from a unit to a
subgoal that names a direction, and a *landmark* is any other named subgoal. In shapes, ``n`` counts
the units that are asked about, and ``k`` the subgoals or points of each.

The named subgoals are, in order: the eight directions, the goal, the current waypoint and the one
on the other branch (if the task has waypoints), and an attack on each enemy.
"""

from dataclasses import dataclass

import numpy as np

from hierwrap.envs.spatial.survey import HEADINGS, N_DIRECTIONS, SpatialScene
from hierwrap.envs.starcraft.occupancy import OccupancyGrids

GOAL = "goal"
WAYPOINT = "waypoint"
OTHER_WAYPOINT = "other waypoint"
ATTACK = "attack enemy {}"
GOAL_COLUMN = N_DIRECTIONS
"""The index of the goal among the named subgoals."""

# A direction is blocked if an obstacle cuts its move shorter than this.
_MIN_MOVE_IN_STRIDES = 0.37
# The memory takes two points for the same place if they are nearer than this.
_SAME_PLACE_IN_STRIDES = 0.4
_MEMORY_LENGTH = 64


@dataclass(kw_only=True)
class FieldScene(SpatialScene):
    """A scene in which a move stops short of the first obstacle, and is blocked if that is near."""

    obstacles: OccupancyGrids
    offered: np.ndarray
    """``[worlds, landmarks]``: which landmarks can be subgoals at this step."""

    def endpoints(
        self, worlds: np.ndarray, agents: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k, 2]``: where each named subgoal leads units at ``[n, 2]`` positions."""
        endpoints = super().endpoints(worlds, agents, positions)
        lengths = np.minimum(self.obstacles.free_distances(worlds, positions), self.stride)
        endpoints[:, :N_DIRECTIONS] = positions[:, None] + lengths[..., None] * HEADINGS
        return endpoints

    def availability(
        self, worlds: np.ndarray, positions: np.ndarray, endpoints: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k]``: which subgoals may be chosen.

        The goal must be within a stride, along a free line. Waypoints and enemies need not be.
        """
        offsets = endpoints[:, : GOAL_COLUMN + 1] - positions[:, None]
        strides = np.linalg.norm(offsets, axis=-1) / self.stride
        move_lengths = strides[:, :N_DIRECTIONS]
        # In a cramped place, the longest move counts as open however short it is.
        min_length = np.minimum(move_lengths.max(axis=1, keepdims=True), _MIN_MOVE_IN_STRIDES)
        available = np.concatenate([move_lengths >= min_length, self.offered[worlds]], axis=1)

        is_near = available[:, GOAL_COLUMN] & (strides[:, GOAL_COLUMN] <= 1)
        available[:, GOAL_COLUMN] = is_near
        if is_near.any():
            goals = endpoints[is_near, GOAL_COLUMN]
            is_clear = self.obstacles.is_clear(worlds[is_near], positions[is_near], goals[:, None])
            available[is_near, GOAL_COLUMN] = is_clear[:, 0]
        return available


class VisitMemory:
    """Each unit's last 64 decisions of this episode: where it stood, and where it was sent.

    The methods take the ``[n]`` world and agent indices of some units.

    >>> memory = VisitMemory(num_envs=1, n_agents=1, stride=10)
    >>> unit = np.array([0]), np.array([0])
    >>> memory.record(*unit, origins=np.array([[0, 0]]), targets=np.array([[10, 0]]))
    >>> memory.count_visits(*unit, np.array([[[1, 0], [10, 0]]]))
    array([[1, 0]])
    """

    def __init__(self, num_envs: int, n_agents: int, stride: float) -> None:
        self._radius = _SAME_PLACE_IN_STRIDES * stride
        # Two ring buffers. An empty slot is infinitely far from every point.
        shape = (num_envs, n_agents, _MEMORY_LENGTH, 2)
        self._origins = np.full(shape, np.inf, np.float32)
        self._targets = np.full(shape, np.inf, np.float32)
        self._n_recorded = np.zeros((num_envs, n_agents), int)

    def clear(self, world: int) -> None:
        self._origins[world] = np.inf
        self._targets[world] = np.inf

    def record(
        self, worlds: np.ndarray, agents: np.ndarray, origins: np.ndarray, targets: np.ndarray
    ) -> None:
        """Remember that units at ``[n, 2]`` origins were sent to ``[n, 2]`` targets."""
        slots = self._n_recorded[worlds, agents] % _MEMORY_LENGTH
        self._origins[worlds, agents, slots] = origins
        self._targets[worlds, agents, slots] = targets
        self._n_recorded[worlds, agents] += 1

    def count_visits(
        self, worlds: np.ndarray, agents: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k]``: how often each unit has stood near each of ``[n, k, 2]`` points."""
        return self._is_near(self._origins[worlds, agents], points).sum(axis=-1)

    def count_failures(
        self, worlds: np.ndarray, agents: np.ndarray, positions: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k]``: how often each unit was sent from its present place to each point.

        Such a try counts as a failure, because the unit is still there or has come back.

        Args:
            positions: ``[n, 2]``: where the units are now.
            points: ``[n, k, 2]``: the destinations to count.
        """
        from_here = self._is_near(self._origins[worlds, agents], positions[:, None])
        to_there = self._is_near(self._targets[worlds, agents], points)
        return (from_here & to_there).sum(axis=-1)

    def _is_near(self, remembered: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, k, slots]``: whether each point is near each remembered place.

        Args:
            remembered: ``[n, slots, 2]``.
            points: ``[n, k, 2]``.
        """
        dx = remembered[:, None, :, 0] - points[:, :, None, 0]
        dy = remembered[:, None, :, 1] - points[:, :, None, 1]
        return dx * dx + dy * dy < self._radius**2
