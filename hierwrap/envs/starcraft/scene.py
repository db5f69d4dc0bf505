"""What the planner can see of a field: L2M2's state, with waypoints and enemies."""

from dataclasses import dataclass

import numpy as np

from hierwrap.envs.spatial.survey import HEADINGS, SpatialScene
from hierwrap.envs.starcraft.ground import Ground

GOAL, WAYPOINT, OTHER_WAYPOINT, ATTACK = "goal", "waypoint", "other waypoint", "attack enemy {}"

_SHORTEST_MOVE = 0.37  # of a stride


@dataclass(kw_only=True)
class FieldScene(SpatialScene):
    """A move in a direction ends short of the first obstacle, and is blocked if that is close."""

    obstacles: Ground
    offered: np.ndarray
    """``[world, landmark]``: which landmarks can be subgoals now."""

    def endpoints(self, worlds: np.ndarray, agents: np.ndarray, here: np.ndarray) -> np.ndarray:
        ends = super().endpoints(worlds, agents, here)
        lengths = np.minimum(self.obstacles.free_runs(worlds, here), self.stride)
        ends[:, :8] = here[:, None] + lengths[..., None] * HEADINGS
        return ends

    def availability(self, worlds: np.ndarray, here: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The goal must be near and in plain sight. Waypoints and enemies need not."""
        lengths = np.linalg.norm(ends[:, :9] - here[:, None], axis=-1) / self.stride
        # In a cramped place, the longest way counts as open however short it is.
        least = np.minimum(lengths[:, :8].max(axis=1, keepdims=True), _SHORTEST_MOVE)
        available = np.concatenate([lengths[:, :8] >= least, self.offered[worlds]], axis=1)
        near = available[:, 8] & (lengths[:, 8] <= 1)
        available[:, 8] = near
        if near.any():
            clear = self.obstacles.is_clear(worlds[near], here[near], ends[near, 8:9])
            available[near, 8] = clear[:, 0]
        return available
