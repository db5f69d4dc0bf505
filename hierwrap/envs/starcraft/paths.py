"""Shortest ways over a grid. They lay out waypoints, and read the optional maps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
    """Join each cell to half of its neighbours: the graph is undirected."""
    steps = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])
    shifted = sliding_window_view(np.pad(costs, 1, constant_values=np.inf), costs.shape)
    # All four corners count, so that no diagonal squeezes between blocked cells.
    corners = [costs + shifted[y, 1] + shifted[1, x] + shifted[y, x] for y, x in steps + 1]
    weights = np.stack(corners, axis=-1).reshape(-1, 4) / 4 * np.hypot(*steps.T)
    ends, is_edge = np.arange(costs.size)[:, None] + steps @ (len(costs.T), 1), np.isfinite(weights)
    rows = np.append(0, is_edge.cumsum()[3::4])
    return sparse.csr_array((weights[is_edge], ends[is_edge], rows), shape=(costs.size, costs.size))
