"""Shortest ways over a grid. They lay out waypoints, and read the optional coarse map."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra


class Paths:
    """The cheapest ways between cells, moving to any of eight neighbours.

    Args:
        costs: ``[y, x]``: the cost of one unit of distance in each cell; infinite where blocked.

    >>> paths = Paths(np.array([[1, np.inf, 1], [1, 1, 1]]))
    >>> paths.way((0, 0), (0, 2)).tolist()
    [[0, 0], [1, 0], [1, 1], [1, 2], [0, 2]]
    """

    def __init__(self, costs: np.ndarray) -> None:
        self._shape, self._graph = costs.shape, _graph(costs)

    def lengths(self, cell: tuple[int, int]) -> np.ndarray:
        """Return ``[y, x]``: the cost of the way from every cell to this one."""
        return dijkstra(self._graph, False, self._node(cell)).reshape(self._shape)

    def way(self, start: tuple[int, int], end: tuple[int, int]) -> np.ndarray:
        """Return the cells from one to another that is connected to it, as ``[n, (y, x)]``."""
        _, onward = dijkstra(self._graph, False, self._node(end), return_predecessors=True)
        nodes = [self._node(start)]
        while onward[nodes[-1]] >= 0:
            nodes.append(onward[nodes[-1]])
        return np.stack(np.unravel_index(nodes, self._shape), axis=1)

    def _node(self, cell: tuple[int, int]) -> int:
        return cell[0] * self._shape[1] + cell[1]


def _graph(costs: np.ndarray) -> sparse.csr_array:
    padded, edges = np.pad(costs, 1, constant_values=np.inf), []
    y, x = np.indices(costs.shape).reshape(2, -1) + 1
    for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
        # All four corners count, so that no diagonal squeezes between blocked cells.
        corners = padded[y, x] + padded[y + dy, x] + padded[y, x + dx] + padded[y + dy, x + dx]
        nodes = np.flatnonzero(np.isfinite(corners))
        edges.append((corners[nodes] / 4 * np.hypot(dy, dx), nodes, nodes + dy * len(costs.T) + dx))
    weights, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    return sparse.csr_array((weights, (starts, ends)), shape=(costs.size, costs.size))
