"""Values of any Gymnasium space, stacked into nested arrays and taken apart again.

A *tree* is an array, or nested dicts and tuples of arrays. The arrays are its *leaves*.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError, quote


def map_space(function: Callable[..., Any], space: gym.Space, *trees: Tree) -> Tree:
    """Return the tree of ``function(leaf_space, *leaves)``, over nested Dict and Tuple spaces."""
    if isinstance(space, spaces.Dict):
        return {
            key: map_space(function, subspace, *[tree[key] for tree in trees])
            for key, subspace in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(map_space(function, *parts) for parts in zip(space, *trees, strict=True))
    return function(space, *trees)


def leaves(space: gym.Space, *trees: Tree) -> list[tuple[Any, ...]]:
    """Return each leaf space with its part of the trees, in the order of the space.

    >>> leaves(spaces.Dict(move=spaces.Discrete(4)), {"move": 3})
    [(Discrete(4), 3)]
    """
    found: list[tuple[Any, ...]] = []
    map_space(lambda *leaf: found.append(leaf), space, *trees)
    return found


def stack(space: gym.Space, values: Sequence[Any], shape: tuple[int, ...]) -> Tree:
    """Return values as arrays whose first axes are ``shape``. Text gives arrays of objects.

    >>> stack(spaces.Tuple([spaces.Discrete(9), spaces.Text(2)]), [(4, "a"), (5, "b")], (2,))
    (array([4, 5]), array(['a', 'b'], dtype=object))
    """
    if isinstance(space, spaces.Dict):
        return {
            key: stack(subspace, [value[key] for value in values], shape)
            for key, subspace in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(
            stack(subspace, [value[index] for value in values], shape)
            for index, subspace in enumerate(space)
        )
    if space.shape is None:  # a space without a fixed shape, such as Text
        return objects(values).reshape(shape)
    try:
        return np.array(values, space.dtype).reshape(*shape, *space.shape)
    except (TypeError, ValueError):
        misfits = (value for value in values if np.asarray(value, object).shape != space.shape)
        misfit = next(misfits, values[0])  # if all shapes are right, the type is wrong
        raise InputError(
            f"The value {quote(misfit)} does not fit its space, {space}. "
            "Correct that space, or the code that returns the value."
        ) from None


def unstack(space: gym.Space, tree: Tree) -> list[Any]:
    """Return the values that ``stack`` was given, as a flat list."""
    if isinstance(space, spaces.Dict):
        columns = [unstack(subspace, tree[key]) for key, subspace in space.items()]
        return [dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        columns = list(map(unstack, space, tree))
        return list(zip(*columns, strict=True))
    if space.shape is None:  # a space without a fixed shape, such as Text
        return np.asarray(tree, object).ravel().tolist()
    values = to_numpy(tree).astype(space.dtype).reshape(-1, *space.shape)
    if isinstance(space, spaces.Box):  # a Box of shape () holds arrays, not scalars
        return list(map(np.asarray, values))
    return list(values)


def blank(space: gym.Space) -> Any:
    """Return the value of a space that stands for nothing: the nearest to zero, or no text.

    >>> blank(spaces.Box(1, 5, (2,)))
    array([1., 1.], dtype=float32)
    """

    def nearest_to_zero(leaf: gym.Space) -> Any:
        if isinstance(leaf, spaces.Box):
            return np.asarray(np.zeros_like(leaf.low).clip(leaf.low, leaf.high))
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return leaf.start
        if isinstance(leaf, spaces.MultiBinary):
            return np.zeros(leaf.shape, leaf.dtype)
        if isinstance(leaf, spaces.Text) and leaf.min_length == 0:
            return ""
        # Any other space has no obvious zero, so it gives a sample that is the same each time.
        seeded = copy.deepcopy(leaf)
        seeded.seed(0)
        return seeded.sample()

    return map_space(nearest_to_zero, space)


def objects(values: Sequence[Any]) -> np.ndarray:
    """Return a vector with one Python object for each value, whatever its type."""
    return np.fromiter(values, object, len(values))
