"""An action of any fixed-size space as some choices from lists, and some real numbers."""

import math
from collections.abc import Iterator
from typing import Any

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
    """Builds actions that are always inside their space.

    Attributes:
        sizes: The number of alternatives in each choice.
        limits: The bound of each real number: 1, which is scaled to its range, or ``UNBOUNDED``.

    >>> parts = ActionParts(spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 8, (1,))]))
    >>> parts.build(np.array([[2]]), np.array([[0.5]]))
    (array([7]), array([[6.]], dtype=float32))
    """

    def __init__(self, space: gym.Space) -> None:
        self.space, self.sizes, self.limits = space, list[int](), list[float]()
        self._add(space)

    def build(self, choices: np.ndarray, reals: np.ndarray) -> Tree:
        """Return the actions for indices ``[..., choices]`` and numbers ``[..., reals]``."""
        columns = iter(np.moveaxis(choices, -1, 0)), iter(np.moveaxis(reals, -1, 0))
        return _build(self.space, *columns)

    def _add(self, space: gym.Space) -> None:
        for (leaf,) in trees.leaves(space):
            if isinstance(leaf, spaces.OneOf):
                self.sizes.append(len(leaf))
                self._add(spaces.Tuple(leaf.spaces))
            elif leaf.shape is None:
                raise InputError(
                    f"A network cannot write actions in {leaf}. Offer them as a Discrete list, "
                    "or choose an executor that is a language model."
                )
            elif (whole := _whole_range(leaf)) is not None:
                self.sizes += whole[1].ravel().tolist()
            else:
                is_bounded = leaf.bounded_below & leaf.bounded_above
                self.limits += np.where(is_bounded, 1, UNBOUNDED).ravel().tolist()


def _whole_range(leaf: Any) -> tuple[Any, np.ndarray] | None:
    """Return each entry's first value and number of values, if the entries are choices."""
    if isinstance(leaf, spaces.Discrete):
        return leaf.start, np.array(leaf.n, int)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start, leaf.nvec.astype(int)
    if isinstance(leaf, spaces.MultiBinary):
        return 0, np.full(leaf.shape, 2)
    counts = np.asarray(leaf.high.astype(float) - leaf.low.astype(float) + 1)
    is_whole = leaf.dtype.kind != "f" and (counts <= MAX_CHOICES).all()
    return (leaf.low, counts.astype(int)) if is_whole else None


def _build(space: gym.Space, choices: Iterator[Any], reals: Iterator[Any]) -> Tree:
    def build_leaf(leaf: Any) -> np.ndarray:
        if isinstance(leaf, spaces.OneOf):
            which = next(choices)
            options = [trees.unstack(s, _build(s, choices, reals)) for s in leaf.spaces]
            pairs = [(index, options[index][row]) for row, index in enumerate(which.flat)]
            return trees.objects(pairs).reshape(which.shape)
        whole = _whole_range(leaf)
        columns = [next(reals if whole is None else choices) for _ in range(math.prod(leaf.shape))]
        values = np.stack(columns, axis=-1).reshape(*columns[0].shape, *leaf.shape)
        if whole is not None:
            return (values.astype(leaf.dtype) + whole[0]).astype(leaf.dtype)
        is_bounded = leaf.bounded_below & leaf.bounded_above
        low, high = (
            np.where(is_bounded, b, unit) / 2 for b, unit in [(leaf.low, -1), (leaf.high, 1)]
        )
        centre = np.where(is_bounded, low + high, trees.blank(leaf))
        return clip(leaf, centre + values * (high - low))

    return trees.map_space(build_leaf, space)


def clip(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """Return the nearest values in a Box, in its dtype."""
    low, high = np.nan_to_num(box.low), np.nan_to_num(box.high)  # or a narrow float could overflow
    inside = np.clip(values if box.dtype.kind == "f" else values.round(), low, high)
    return inside.astype(box.dtype).clip(low, high)
