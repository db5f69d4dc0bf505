"""Maps that L2M2's planner does not have: an overview of everything, or of what a team has seen."""

import functools
import math

import numpy as np

from hierwrap.envs.starcraft.features import SIGHT
from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.paths import Paths

_OVERVIEW_SQUARES, _EXPLORED_SQUARES = 32, 64  # along the longer side
# Dear but not barred, because a square that holds a cliff may hold a way past it too.
_OVERVIEW_COST, _EXPLORED_COST = 100, 1000


class CoarseMap:
    """Shortest ways over squares of ``side`` cells, of which the shares ``blocked`` cost more."""

    def __init__(self, blocked: np.ndarray, side: int, cost: float) -> None:
        self.blocked, self.side = blocked, side
        self._paths = Paths(side * (1 + cost * blocked**2))
        self._lengths: dict[tuple[int, int], np.ndarray] = {}

    def distances(self, points: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the length of the way over the squares, from each point to a target."""
        y, x = map(int, self._square(target))
        if (y, x) not in self._lengths:
            self._lengths[y, x] = self._paths.lengths((y, x))
        return self._lengths[y, x][self._square(points)]

    def text(self, marks: dict[str, np.ndarray]) -> str:
        """Draw the squares with north at the top, and a letter at each marked point."""
        squares = np.where(self.blocked > 0.25, "#", ".")
        for letter, point in marks.items():
            squares[self._square(point)] = letter
        return "\n".join(map("".join, squares[::-1]))

    def _square(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squares = np.clip(points[..., ::-1] // self.side, 0, np.array(self.blocked.shape) - 1)
        return squares[..., 0].astype(int), squares[..., 1].astype(int)


class ExploredMaps:
    """Each world's map of the cliffs that its units have had in sight. The rest counts as open."""

    def __init__(self, ground: Ground) -> None:
        self._ground, self._side = ground, math.ceil(ground.size.max() / _EXPLORED_SQUARES)
        self._cliffs = np.stack(
            [_shares(terrain.cliffs, self._side) for terrain in ground.terrains]
        )
        self._seen = np.zeros((len(ground.chosen), *self._cliffs.shape[1:]), bool)
        radius = int(SIGHT // self._side)
        offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T
        self._in_sight = offsets[np.hypot(*offsets.T) * self._side < SIGHT]
        self._maps: dict[int, CoarseMap] = {}

    def clear(self, world: int) -> None:
        self._seen[world] = False

    def look(self, positions: np.ndarray) -> None:
        """Mark the squares within sight of all units, ``[world, agent, 2]``."""
        squares = (positions[:, :, None] // self._side).astype(int) + self._in_sight
        _, rows, columns = self._seen.shape
        y, x = squares[..., 1].clip(0, rows - 1), squares[..., 0].clip(0, columns - 1)
        self._seen[np.arange(len(squares))[:, None, None], y, x] = True

    def of(self, world: int) -> CoarseMap:
        known = self._cliffs[self._ground.chosen[world]] * self._seen[world]
        if world not in self._maps or (self._maps[world].blocked != known).any():
            self._maps[world] = CoarseMap(known, self._side, _EXPLORED_COST)
        return self._maps[world]


@functools.lru_cache(maxsize=64)
def coarse_map_of(terrain: Terrain) -> CoarseMap:
    side = math.ceil(max(terrain.cliffs.shape) / _OVERVIEW_SQUARES)
    return CoarseMap(_shares(~terrain.walkable, side), side, _OVERVIEW_COST)


def _shares(cells: np.ndarray, side: int) -> np.ndarray:
    """Return the share of true cells in each square."""
    cells = np.pad(cells, [(0, -n % side) for n in cells.shape], "edge")
    return cells.reshape(len(cells) // side, side, -1, side).mean(axis=(1, 3))
