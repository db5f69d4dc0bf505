"""Looks up the ground under many worlds at once."""

from collections.abc import Sequence

import numpy as np

from hierwrap.envs.starcraft.maps import Terrain

_PROBE_SPACING = 0.5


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
        width, height = self.size
        x = np.clip(points[..., 0] + 1, 0, width + 1).astype(np.intp)
        y = np.clip(points[..., 1] + 1, 0, height + 1).astype(np.intp)
        return self._open[self.chosen[worlds].reshape(-1, *[1] * (x.ndim - 1)), y, x]

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether nothing lies between each start and each of its k ends."""
        return self.clear_share(worlds, starts, ends) == 1

    def clear_share(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: how much of each line comes before its first obstacle."""
        offsets = ends - starts[:, None]
        lengths = np.maximum(np.hypot(offsets[..., 0], offsets[..., 1]), 1e-6)[..., None]
        # Probes lie at fixed distances, so that no answer depends on the rest of the batch.
        probes = np.arange(0, lengths.max(initial=0) + _PROBE_SPACING, _PROBE_SPACING, np.float32)
        shares = np.minimum(probes / lengths, 1)
        points = starts[:, None, None] + shares[..., None] * offsets[:, :, None]
        blocked = ~self.is_open(worlds, points)
        before_first = probes[blocked.argmax(axis=-1)] - _PROBE_SPACING
        return np.where(blocked.any(axis=-1), np.maximum(before_first, 0) / lengths[..., 0], 1)
