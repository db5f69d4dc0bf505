"""Shortest paths over a grid, and the two optional maps that give them to the planner.

By default the planner measures distances in a straight line, as in L2M2 (Geng et al., 2025). With
``coarse_map=True`` it measures them over an overview of the whole terrain, and with
``explored_map=True`` over what its team has seen. Both maps are made of *squares*, each of which
pools a block of the terrain's cells. A point is ``(x, y)``, but a grid is indexed ``[y, x]``.
"""

import functools
import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from hierwrap.envs.spatial.survey import length_of
from hierwrap.envs.starcraft.features import SIGHT
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.occupancy import OccupancyGrids

Cell = tuple[int, int]
"""A ``[y, x]`` index."""

# The number of squares along the longer side of a map.
_OVERVIEW_SQUARES = 32
_EXPLORED_SQUARES = 64
# A blocked square is costly but passable, because one that holds a cliff may hold a way past it.
_OVERVIEW_PENALTY = 100
_EXPLORED_PENALTY = 1000
# A square is drawn as "#" if more than this fraction of it is blocked.
_DRAWN_AS_BLOCKED = 0.25

# The (dy, dx) to half of a cell's eight neighbours. An undirected graph needs no more.
_EDGE_STEPS = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])


class ShortestPaths:
    """The cheapest paths between the cells of a grid, moving to any of eight neighbours.

    Args:
        costs: ``[y, x]``: the cost of one unit of distance in each cell; infinite where blocked.

    >>> paths = ShortestPaths(np.array([[1, np.inf, 1], [1, 1, 1]]))
    >>> paths.path((0, 0), (0, 2)).tolist()
    [[0, 0], [1, 0], [1, 1], [1, 2], [0, 2]]
    """

    def __init__(self, costs: np.ndarray) -> None:
        self._shape = costs.shape
        self._graph = _grid_graph(costs)

    def costs_to(self, end: Cell) -> np.ndarray:
        """Return ``[y, x]``: the cost of the cheapest path from every cell to ``end``."""
        costs = dijkstra(self._graph, directed=False, indices=self._node(end))
        return costs.reshape(self._shape)

    def path(self, start: Cell, end: Cell) -> np.ndarray:
        """Return ``[length, 2]``: the cells from ``start`` to an ``end`` that it can reach."""
        # The search starts at the end, so each node's predecessor is its next node on the path.
        _, next_nodes = dijkstra(
            self._graph, directed=False, indices=self._node(end), return_predecessors=True
        )
        nodes = [self._node(start)]
        while next_nodes[nodes[-1]] >= 0:  # scipy gives the end a negative predecessor
            nodes.append(next_nodes[nodes[-1]])
        return np.stack(np.unravel_index(nodes, self._shape), axis=1)

    def _node(self, cell: Cell) -> int:
        return cell[0] * self._shape[1] + cell[1]


def _grid_graph(costs: np.ndarray) -> sparse.csr_array:
    """Return the weighted adjacency matrix of a grid, whose nodes are its cells, row by row."""
    height, width = costs.shape
    padded = np.pad(costs, 1, constant_values=np.inf)

    def neighbours(dy: int, dx: int) -> np.ndarray:
        """Return ``[y, x]``: the cost of the cell at this offset from each cell."""
        return padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]

    # An edge costs its length times the mean over the four corners of the box that it spans, so
    # that no diagonal squeezes between blocked cells.
    corner_sums = []
    for dy, dx in _EDGE_STEPS:
        corner_sums.append(costs + neighbours(dy, 0) + neighbours(0, dx) + neighbours(dy, dx))
    mean_costs = np.stack(corner_sums, axis=-1).reshape(costs.size, len(_EDGE_STEPS)) / 4
    weights = mean_costs * length_of(_EDGE_STEPS)

    node_offsets = _EDGE_STEPS @ (width, 1)  # dy * width + dx
    other_nodes = np.arange(costs.size)[:, None] + node_offsets  # [cells, 4], as weights is
    is_edge = np.isfinite(weights)
    row_starts = np.append(0, is_edge.sum(axis=1).cumsum())
    return sparse.csr_array(
        (weights[is_edge], other_nodes[is_edge], row_starts), shape=(costs.size, costs.size)
    )


class CoarseMap:
    """A map at a lower resolution, over whose squares distances are measured.

    Args:
        blocked: ``[y, x]``: the fraction of each square that is blocked.
        side: The side of a square, in cells.
        penalty: Crossing a square costs ``1 + penalty * blocked**2`` times its side.
    """

    def __init__(self, blocked: np.ndarray, side: int, penalty: float) -> None:
        self.blocked = blocked
        self.side = side
        self._paths = ShortestPaths(side * (1 + penalty * blocked**2))
        self._costs_by_target: dict[Cell, np.ndarray] = {}

    def distances(self, points: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return ``[...]``: the cost of the path from each ``[..., 2]`` point to one target."""
        row, column = self._squares_of(target)
        square = (int(row), int(column))
        if square not in self._costs_by_target:
            self._costs_by_target[square] = self._paths.costs_to(square)
        return self._costs_by_target[square][self._squares_of(points)]

    def text(self, marks: dict[str, np.ndarray]) -> str:
        """Draw the squares with north at the top, and a letter at each marked point."""
        squares = np.where(self.blocked > _DRAWN_AS_BLOCKED, "#", ".")
        for letter, point in marks.items():
            squares[self._squares_of(point)] = letter
        return "\n".join("".join(row) for row in squares[::-1])

    def _squares_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the columns of the squares that hold ``[..., 2]`` points."""
        n_rows, n_columns = self.blocked.shape
        rows = np.clip(points[..., 1] // self.side, 0, n_rows - 1)
        columns = np.clip(points[..., 0] // self.side, 0, n_columns - 1)
        return rows.astype(int), columns.astype(int)


@functools.lru_cache(maxsize=64)
def overview_of(terrain: Terrain) -> CoarseMap:
    """Return the coarse map of a whole terrain, with at most 32 squares a side."""
    side = math.ceil(max(terrain.cliffs.shape) / _OVERVIEW_SQUARES)
    return CoarseMap(_mean_pool(~terrain.walkable, side), side, _OVERVIEW_PENALTY)


class ExploredMaps:
    """Each world's coarse map of the cliffs that its units have seen. The rest counts as open.

    Args:
        grids: Holds the ``terrains``, their common ``size`` in cells, and ``map_of_world``, which
            is the index of each world's terrain.
    """

    def __init__(self, grids: OccupancyGrids) -> None:
        self._grids = grids
        self._side = math.ceil(grids.size.max() / _EXPLORED_SQUARES)
        pooled = [_mean_pool(terrain.cliffs, self._side) for terrain in grids.terrains]
        self._cliffs = np.stack(pooled)  # [maps, y, x]
        self._seen = np.zeros((len(grids.map_of_world), *self._cliffs.shape[1:]), bool)
        self._cached_maps: dict[int, CoarseMap] = {}

        # The offsets, in squares, from a unit to everything that it can see.
        radius = int(SIGHT // self._side)
        offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T
        self._visible_offsets = offsets[length_of(offsets) * self._side < SIGHT]

    def clear(self, world: int) -> None:
        self._seen[world] = False

    def reveal(self, positions: np.ndarray) -> None:
        """Mark the squares within sight of the units at ``[worlds, agents, 2]`` as seen."""
        n_worlds, n_rows, n_columns = self._seen.shape
        unit_squares = (positions[:, :, None] // self._side).astype(int)
        squares = unit_squares + self._visible_offsets  # [worlds, agents, visible, 2]
        rows = squares[..., 1].clip(0, n_rows - 1)
        columns = squares[..., 0].clip(0, n_columns - 1)
        self._seen[np.arange(n_worlds)[:, None, None], rows, columns] = True

    def of(self, world: int) -> CoarseMap:
        """Return a world's map. It is built again only when the known cliffs have changed."""
        known = self._cliffs[self._grids.map_of_world[world]] * self._seen[world]
        cached = self._cached_maps.get(world)
        if cached is None or (cached.blocked != known).any():
            self._cached_maps[world] = CoarseMap(known, self._side, _EXPLORED_PENALTY)
        return self._cached_maps[world]


def _mean_pool(cells: np.ndarray, side: int) -> np.ndarray:
    """Return the fraction of true cells in each ``side`` × ``side`` square of a grid."""
    # Pad each axis up to a multiple of the side.
    padding = [(0, -length % side) for length in cells.shape]
    padded = np.pad(cells, padding, mode="edge")
    n_rows = len(padded) // side
    return padded.reshape(n_rows, side, -1, side).mean(axis=(1, 3))
