"""Batched queries about which parts of a map are open, for the physics and for the planner."""

import functools
from collections.abc import Sequence

import numpy as np

from hierwrap.envs.spatial.survey import HEADINGS, N_DIRECTIONS, length_of
from hierwrap.envs.starcraft.maps import Terrain

_PROBE_SPACING = 0.5  # A line is tested at points, or probes, this many cells apart.
_MAX_FREE_STEPS = 16
_STEPS = np.rint(HEADINGS).astype(int)
"""``[8, 2]``: the ``(dx, dy)`` to the neighbouring cell in each direction."""
_STEP_LENGTHS = np.linalg.norm(_STEPS, axis=1).astype(np.float32)


class OccupancyGrids:
    """Some maps of one size, and which of them each world is on. These are a scene's ``Obstacles``.

    Each query takes ``[n]`` world indices, and points with a row for each. Everything outside a
    map is blocked.

    Attributes:
        map_of_world: ``[worlds]``: the index in ``terrains`` of each world's map.
        size: The width and the height of the maps.

    >>> wall = Terrain(np.array([[False, False, True]]), levels=np.ones((1, 3)))
    >>> points = np.array([[[0.5, 0.5], [2.5, 0.5]]])
    >>> OccupancyGrids([wall], num_envs=1).is_open(np.array([0]), points)
    array([[ True, False]])
    """

    def __init__(self, terrains: Sequence[Terrain], num_envs: int) -> None:
        self.terrains = list(terrains)
        self.map_of_world = np.zeros(num_envs, int)
        height, width = terrains[0].cliffs.shape
        self.size = np.array([width, height])
        # [maps, height + 2, width + 2]. A point outside a map is looked up in the blocked border.
        self._open = np.stack([np.pad(~terrain.cliffs, 1) for terrain in terrains])

    def terrain(self, world: int) -> Terrain:
        return self.terrains[self.map_of_world[world]]

    def is_open(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, ...]``: whether a unit can stand on each of the ``[n, ..., 2]`` points."""
        return self._open.take(self._flat_indices(worlds, points))

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether the line from each start to each of its k ends is open."""
        offsets = ends - starts[:, None]
        lengths = np.maximum(length_of(offsets), 1e-6)[..., None]
        # Probes lie at fixed distances, so that no answer depends on the rest of the batch. Those
        # beyond the end of a shorter line are moved back to its end.
        probe_distances = np.arange(0, lengths.max(initial=0) + _PROBE_SPACING, _PROBE_SPACING)
        fractions = np.minimum(probe_distances / lengths, 1)[..., None]
        probes = starts[:, None, None] + fractions * offsets[:, :, None]  # [n, k, probes, 2]
        return np.all(self.is_open(worlds, probes), axis=-1)

    def free_distances(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, 8]``: how far a unit can go in each direction, up to 16 cells."""
        return self._free_steps[self._flat_indices(worlds, points)] * _STEP_LENGTHS

    @functools.cached_property
    def _free_steps(self) -> np.ndarray:
        """``[cells of all maps, 8]``: the number of steps that are open in each direction."""
        counts = [_count_free_steps(self._open, dx, dy) for dx, dy in _STEPS]
        return np.stack(counts, axis=-1).reshape(-1, N_DIRECTIONS)

    def _flat_indices(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, ...]``: the index of each point's cell in the flattened ``_open``."""
        _, n_rows, n_columns = self._open.shape
        # The 1 skips the border. On small arrays, np.clip is slower than these two calls.
        columns = np.maximum(np.minimum(points[..., 0] + 1, n_columns - 1), 0).astype(np.intp)
        rows = np.maximum(np.minimum(points[..., 1] + 1, n_rows - 1), 0).astype(np.intp)
        broadcast_shape = (-1,) + (1,) * (rows.ndim - 1)
        maps = self.map_of_world[worlds].reshape(broadcast_shape)
        return (maps * n_rows + rows) * n_columns + columns


def _count_free_steps(is_open: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """Return ``[maps, y, x]``: how many steps of ``(dx, dy)`` in a row are open from each cell."""
    # A diagonal step also needs both cells beside it, so that it cuts no corner.
    can_step = _look_ahead(is_open, dx, dy)
    can_step &= _look_ahead(is_open, dx, 0)
    can_step &= _look_ahead(is_open, 0, dy)
    counts = np.zeros(is_open.shape, np.uint8)
    # A cell that can step has one step more than its neighbour. Each round looks one cell further.
    for _ in range(_MAX_FREE_STEPS):
        counts = can_step * (1 + _look_ahead(counts, dx, dy))
    return counts


def _look_ahead(grids: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """Return grids in which each cell holds the value of its neighbour at ``(dx, dy)``."""
    return np.roll(grids, (-dy, -dx), axis=(1, 2))
