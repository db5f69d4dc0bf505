"""An overview of the whole map, which L2M2's planner does not have."""

import functools
import math

import numpy as np

from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.paths import Paths

_SQUARES_PER_SIDE = 32
# Dear but not barred, because a square that holds a cliff may hold a way past it too.
_COST_OF_BLOCKED = 100


class CoarseMap:
    """Squares of several cells, each with the share of it that is blocked."""

    def __init__(self, terrain: Terrain) -> None:
        self.side = side = math.ceil(max(terrain.cliffs.shape) / _SQUARES_PER_SIDE)
        blocked = np.pad(~terrain.walkable, [(0, -n % side) for n in terrain.cliffs.shape], "edge")
        self.blocked = blocked.reshape(len(blocked) // side, side, -1, side).mean(axis=(1, 3))
        self._paths = Paths(side * (1 + _COST_OF_BLOCKED * self.blocked**2))
        self._lengths = functools.lru_cache(maxsize=2048)(self._paths.lengths)

    def distances(self, points: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the length of the way over the squares, from each point to a target."""
        y, x = self._square(target)
        return self._lengths((int(y), int(x)))[self._square(points)]

    def text(self, marks: dict[str, np.ndarray]) -> str:
        """Draw the squares with north at the top, and a letter at each marked point."""
        squares = np.where(self.blocked > 0.25, "#", ".")
        for letter, point in marks.items():
            squares[self._square(point)] = letter
        return "\n".join(map("".join, squares[::-1]))

    def _square(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squares = np.clip(points[..., ::-1] // self.side, 0, np.array(self.blocked.shape) - 1)
        return squares[..., 0].astype(int), squares[..., 1].astype(int)


@functools.lru_cache(maxsize=64)
def coarse_map_of(terrain: Terrain) -> CoarseMap:
    return CoarseMap(terrain)
