"""Random layouts for many VMAS worlds at once, each from a seed of its own.

VMAS lays out a batch from one shared random stream, so a world's layout would depend on the rest of
the batch. Resetting one world at a time avoids that, but is slow.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from vmas.simulator.core import Entity

from hierwrap.envs.spatial.survey import length_of

Span = tuple[float, float]
"""The lowest and the highest value of a coordinate."""

_INITIAL_STREAM_LENGTH = 32


class Scatter:
    """Draws, for every world, the points that VMAS would draw for it alone from the same seed.

    >>> points = Scatter(seeds=[7, 8, 7]).points(count=4, spacing=0.3, x=(-1, 1), y=(0, 1))
    >>> points.shape, bool((points[0] == points[2]).all())
    ((3, 4, 2), True)
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = seeds
        self._streams = _uniform_streams(seeds, _INITIAL_STREAM_LENGTH)
        """``[worlds, length, 2]``: each world's uniform random numbers, a pair for each point."""
        self._cursors = np.zeros(len(seeds), int)
        """``[worlds]``: how many pairs of its stream each world has used."""

    def points(self, count: int, spacing: float, x: Span, y: Span) -> np.ndarray:
        """Return ``[worlds, count, 2]``: points in a rectangle, at least ``spacing`` apart."""
        n_worlds = len(self._seeds)
        points = np.zeros((n_worlds, count, 2), np.float32)
        for index in range(count):
            # Rejection sampling: a world draws again while its point is too near an earlier one.
            pending = np.arange(n_worlds)
            was_rejected = np.zeros(n_worlds, bool)
            while len(pending):
                drawn = self._draw(pending, x, y)
                points[pending, index] = drawn
                distances = length_of(points[pending, :index] - drawn[:, None])
                pending = pending[(distances < spacing).any(axis=1)]
                was_rejected[pending] = True
            # After a rejection, VMAS draws one point more than it uses.
            self._cursors += was_rejected
        return points

    def _draw(self, worlds: np.ndarray, x: Span, y: Span) -> np.ndarray:
        """Return ``[n, 2]``: the next point of each of the worlds with these indices."""
        stream_length = self._streams.shape[1]
        if self._cursors.max() >= stream_length:
            # A longer stream from the same seed begins with the same numbers.
            self._streams = _uniform_streams(self._seeds, 4 * stream_length)
        fractions = self._streams[worlds, self._cursors[worlds]]
        self._cursors[worlds] += 1
        low, high = np.array([x, y], np.float32).T
        # Computed in float64 and rounded once, to match torch's fused multiply-add.
        return (fractions.astype(float) * (high - low) + low).astype(np.float32)


@runtime_checkable
class HasBatchedLayout(Protocol):
    """A scenario that can reset many worlds in one call."""

    def lay_out(self, worlds: np.ndarray, scatter: Scatter) -> None:
        """Place the entities of the worlds with these indices. ``scatter`` has a seed for each."""


def place(entities: Sequence[Entity], worlds: np.ndarray, points: np.ndarray) -> None:
    """Put entities at ``[n, entities, 2]`` points, in the n worlds with these indices."""
    tensor = torch.as_tensor(points, device=entities[0].state.pos.device)
    for entity, positions in zip(entities, tensor.unbind(1), strict=True):
        entity.state.pos[worlds] = positions


def _uniform_streams(seeds: Sequence[int], length: int) -> np.ndarray:
    """Return ``[worlds, length, 2]``: the first uniform numbers that torch draws from each seed."""
    generator = torch.Generator()
    streams = []
    for seed in seeds:
        generator.manual_seed(seed)
        streams.append(torch.rand(length, 2, generator=generator))
    return torch.stack(streams).numpy()
