"""Describes an action of any fixed-size space as some discrete choices and some real numbers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hierwrap.core import trees
from hierwrap.core.arrays import Tree
from hierwrap.core.errors import InputError

MAX_CHOICES = 10_000
UNBOUNDED = 1e6
"""The bound that learners are shown where a number has none."""


class ActionParts:
    """Splits an action space into choices and real numbers, and builds valid actions from those.

    A choice is one entry with finitely many values, its alternatives. ``Discrete(3)`` is one choice
    of three alternatives, and ``MultiBinary(4)`` is four choices of two.

    Attributes:
        sizes: The number of alternatives in each choice.
        limits: The bound that a learner is shown for each real number. It is 1 for a bounded
            number, for which [-1, 1] is scaled to its range, and else ``UNBOUNDED``.

    >>> parts = ActionParts(spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 8, (1,))]))
    >>> parts.build(np.array([[2]]), np.array([[0.5]]))
    (array([7]), array([[6.]], dtype=float32))
    """

    def __init__(self, space: gym.Space) -> None:
        self.space = space
        self.sizes: list[int] = []
        self.limits: list[float] = []
        self._add(space)

    def build(self, choices: np.ndarray, reals: np.ndarray) -> Tree:
        """Return the actions for indices ``[..., choices]`` and numbers ``[..., reals]``."""
        choice_columns = iter(np.moveaxis(choices, -1, 0))
        real_columns = iter(np.moveaxis(reals, -1, 0))
        return _build(self.space, choice_columns, real_columns)

    def _add(self, space: gym.Space) -> None:
        for (leaf,) in trees.leaves(space):
            if isinstance(leaf, spaces.OneOf):  # one choice among its spaces, and a value for each
                self.sizes.append(len(leaf))
                self._add(spaces.Tuple(leaf.spaces))
                continue
            if leaf.shape is None:
                raise InputError(
                    f"A network cannot write actions in {leaf}. Offer them as a Discrete list, "
                    "or choose an executor that is a language model."
                )
            integers = _integer_range(leaf)
            if integers is None:
                is_bounded = leaf.bounded_below & leaf.bounded_above
                self.limits += np.where(is_bounded, 1, UNBOUNDED).ravel().tolist()
            else:
                self.sizes += integers.counts.ravel().tolist()


def clip(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """Return the nearest values in a Box, in its dtype."""
    # With infinite bounds, a large value could overflow a narrow float.
    low = np.nan_to_num(box.low)
    high = np.nan_to_num(box.high)
    if box.dtype.kind != "f":
        values = values.round()
    inside = np.clip(values, low, high)
    return inside.astype(box.dtype).clip(low, high)


class _IntegerRange(NamedTuple):
    """The lowest value of each entry of a space, and the number of its values."""

    start: np.ndarray | np.integer | int
    counts: np.ndarray


def _integer_range(leaf: Any) -> _IntegerRange | None:
    """Return a space's range if its entries are choices, and ``None`` if they are real numbers."""
    if isinstance(leaf, spaces.Discrete):
        return _IntegerRange(leaf.start, np.array(leaf.n, int))
    if isinstance(leaf, spaces.MultiDiscrete):
        return _IntegerRange(leaf.start, leaf.nvec.astype(int))
    if isinstance(leaf, spaces.MultiBinary):
        return _IntegerRange(0, np.full(leaf.shape, 2))
    counts = np.asarray(leaf.high.astype(float) - leaf.low.astype(float) + 1)
    if leaf.dtype.kind != "f" and (counts <= MAX_CHOICES).all():
        return _IntegerRange(leaf.low, counts.astype(int))
    return None


def _build(space: gym.Space, choices: Iterator[np.ndarray], reals: Iterator[np.ndarray]) -> Tree:
    """Return actions in a space. Each entry takes the next column of choices or of reals."""

    def build_leaf(leaf: Any) -> np.ndarray:
        if isinstance(leaf, spaces.OneOf):
            return _build_one_of(leaf, choices, reals)
        integers = _integer_range(leaf)
        source = reals if integers is None else choices
        columns = [next(source) for _ in range(math.prod(leaf.shape))]
        values = np.stack(columns, axis=-1).reshape(*columns[0].shape, *leaf.shape)
        if integers is None:
            return _scale(leaf, values)
        return (values.astype(leaf.dtype) + integers.start).astype(leaf.dtype)

    return trees.map_space(build_leaf, space)


def _build_one_of(
    space: spaces.OneOf, choices: Iterator[np.ndarray], reals: Iterator[np.ndarray]
) -> np.ndarray:
    """Return an array of Gymnasium's ``(index, value)`` pairs."""
    chosen = next(choices)
    values = [trees.unstack(part, _build(part, choices, reals)) for part in space.spaces]
    pairs = [(index, values[index][row]) for row, index in enumerate(chosen.flat)]
    return trees.objects(pairs).reshape(chosen.shape)


def _scale(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """Map [-1, 1] onto each bounded entry's range. Other entries centre on the value nearest 0."""
    is_bounded = box.bounded_below & box.bounded_above
    # Halved first, so that the width of a very large range does not overflow.
    half_low = np.where(is_bounded, box.low, -1) / 2
    half_high = np.where(is_bounded, box.high, 1) / 2
    centre = np.where(is_bounded, half_low + half_high, trees.blank(box))
    return clip(box, centre + values * (half_high - half_low))
