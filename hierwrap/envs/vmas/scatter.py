"""Random layouts for many worlds at once, each from its own seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Span = tuple[float, float]

_FIRST_DRAWS = 32


class Scatter:
    """Gives every world the points that VMAS would draw for it alone, from the same seed.

    VMAS can lay out a batch only from one shared random stream, and a world at a time is slow.

    >>> points = Scatter(seeds=[7, 8, 7]).points(count=4, spacing=0.3, x=(-1, 1), y=(0, 1))
    >>> points.shape, bool((points[0] == points[2]).all())
    ((3, 4, 2), True)
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds, self._used = seeds, np.zeros(len(seeds), int)
        self._pairs = _uniform_pairs(seeds, _FIRST_DRAWS)

    def points(self, count: int, spacing: float, x: Span, y: Span) -> np.ndarray:
        """Return ``[worlds, count, 2]``: points in a rectangle, at least ``spacing`` apart."""
        points = np.zeros((len(self._seeds), count, 2), np.float32)
        for index in range(count):
            worlds, redrawn = np.arange(len(points)), np.zeros(len(points), bool)
            while len(worlds):
                points[worlds, index] = drawn = self._draw(worlds, x, y)
                gaps = points[worlds, :index] - drawn[:, None]
                worlds = worlds[(np.hypot(gaps[..., 0], gaps[..., 1]) < spacing).any(axis=1)]
                redrawn[worlds] = True
            self._used += redrawn  # after a clash, VMAS draws one point more than it uses
        return points

    def _draw(self, worlds: np.ndarray, x: Span, y: Span) -> np.ndarray:
        if self._used.max() >= self._pairs.shape[1]:
            self._pairs = _uniform_pairs(self._seeds, 4 * self._pairs.shape[1])
        shares = self._pairs[worlds, self._used[worlds]]
        self._used[worlds] += 1
        low, high = np.array([x, y], np.float32).T
        # Rounded once, as torch's fused multiply-add does.
        return (shares.astype(float) * (high - low) + low).astype(np.float32)


def place(entities: Sequence[Any], worlds: np.ndarray, points: np.ndarray) -> None:
    """Put VMAS entities at ``[worlds, entities, 2]``, in the worlds with these indices."""
    rows = torch.as_tensor(points, device=entities[0].state.pos.device)
    for entity, positions in zip(entities, rows.unbind(1), strict=True):
        entity.state.pos[worlds] = positions


def _uniform_pairs(seeds: Sequence[int], count: int) -> np.ndarray:
    generator = torch.Generator()
    rows = [torch.rand(count, 2, generator=generator.manual_seed(seed)) for seed in seeds]
    return torch.stack(rows).numpy()
