"""Finds the numbers that would silently spoil learning and its figures: NaN and infinity."""

from collections.abc import Mapping

import numpy as np

from hierwrap.core.arrays import Tree, is_tensor, to_numpy


def first_bad_world(values: Tree, worlds: np.ndarray, allow_infinity: bool) -> int | None:
    """Return the first world in a mask whose values hold NaN, or infinity unless it is allowed.

    Args:
        values: Nested arrays with a first axis of worlds. They may hold Python objects.

    >>> rewards = np.array([[0.0], [np.inf], [np.nan]])
    >>> first_bad_world(rewards, np.ones(3, bool), allow_infinity=True)
    2
    """
    if not _is_bad(values, allow_infinity):
        return None
    for world in np.flatnonzero(worlds).tolist():
        if _is_bad(values, allow_infinity, world):
            return world
    return None


def _is_bad(value: Tree, allow_infinity: bool, world: int | None = None) -> bool:
    if isinstance(value, np.ndarray | np.floating | float) or is_tensor(value):
        numbers = to_numpy(value if world is None else value[world, ...])
        if numbers.dtype.kind == "O":
            return any(_is_bad(item, allow_infinity) for item in numbers.flat)
        if numbers.dtype.kind != "f" or np.isfinite(numbers).all():
            return False
        return not allow_infinity or bool(np.isnan(numbers).any())
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(_is_bad(part, allow_infinity, world) for part in value)
    return False
