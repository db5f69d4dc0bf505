"""Looks up the ground under many worlds at once."""

import functools
from collections.abc import Sequence

import numpy as np

from hierwrap.envs.spatial.survey import HEADINGS
from hierwrap.envs.starcraft.maps import Terrain

_PROBE_SPACING = 0.5
_STEPS = np.rint(HEADINGS).astype(int)
_STEP_LENGTHS = np.linalg.norm(_STEPS, axis=1).astype(np.float32)
_LONGEST_RUN = 16


class Ground:
    """Maps of one size, and which of them each world is on. Points are ``[n, ..., 2]``."""

    def __init__(self, terrains: Sequence[Terrain], worlds: int) -> None:
        self.terrains, self.chosen = list(terrains), np.zeros(worlds, int)
        self.size = np.array(terrains[0].cliffs.shape[::-1])
        # A blocked border answers for everything outside the map.
        self._open = np.stack([np.pad(~terrain.cliffs, 1) for terrain in terrains])

    def terrain(self, world: int) -> Terrain:
        return self.terrains[self.chosen[world]]

    def is_open(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self._open.take(self._cells(worlds, points))

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether nothing lies between each start and each of its k ends."""
        offsets = ends - starts[:, None]
        lengths = np.maximum(np.hypot(offsets[..., 0], offsets[..., 1]), 1e-6)[..., None]
        # Probes lie at fixed distances, so that no answer depends on the rest of the batch.
        probes = np.arange(0, lengths.max(initial=0) + _PROBE_SPACING, _PROBE_SPACING)
        shares = np.minimum(probes / lengths, 1)[..., None]
        points = starts[:, None, None] + shares * offsets[:, :, None]
        return np.all(self.is_open(worlds, points), axis=-1)

    def free_runs(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, 8]``: how far the way is clear in each direction, up to 16 cells."""
        return self._runs[self._cells(worlds, points)] * _STEP_LENGTHS

    @functools.cached_property
    def _runs(self) -> np.ndarray:
        runs = [_count_steps(self._open, dx, dy) for dx, dy in _STEPS]
        return np.stack(runs, axis=-1).reshape(-1, len(_STEPS))

    def _cells(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        _, rows, columns = self._open.shape
        x = np.maximum(np.minimum(points[..., 0] + 1, columns - 1), 0).astype(np.intp)
        y = np.maximum(np.minimum(points[..., 1] + 1, rows - 1), 0).astype(np.intp)
        return (self.chosen[worlds].reshape(-1, *[1] * (x.ndim - 1)) * rows + y) * columns + x


def _count_steps(is_open: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """Count the steps that can follow each other from every cell. A diagonal cuts no corner."""

    def ahead(grid: np.ndarray, x: int, y: int) -> np.ndarray:
        return np.roll(grid, (-y, -x), axis=(1, 2))

    can_step = ahead(is_open, dx, dy) & ahead(is_open, dx, 0) & ahead(is_open, 0, dy)
    steps = np.zeros(is_open.shape, np.uint8)
    for _ in range(_LONGEST_RUN):
        steps = can_step * (1 + ahead(steps, dx, dy))
    return steps
