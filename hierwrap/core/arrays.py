"""Helpers for arrays that may be numpy's or torch's, and for nests of them. None imports torch."""

import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A numpy array or a torch tensor."""

Tree: TypeAlias = Any
"""An array, or nested dicts and tuples of arrays. The arrays are its leaves."""

_OBJECT = np.dtype(object)


def is_tensor(value: object) -> bool:
    """Return whether a value is a torch tensor."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def namespace(array: Array) -> ModuleType:
    """Return the module, numpy or torch, that an array belongs to."""
    return sys.modules["torch"] if is_tensor(array) else np


def to_numpy(array: Array) -> np.ndarray:
    """Return an array, a tensor on any device, or a list as a numpy array."""
    if type(array) is np.ndarray:
        return array
    return array.numpy(force=True) if is_tensor(array) else np.asarray(array)


def like(values: Array, other: Array, copy: bool | None = None) -> Array:
    """Return ``values`` as an array in the library, and on the device, of ``other``.

    Unless ``copy`` is true, the result may share its memory with ``values``.
    """
    if isinstance(values, np.ndarray) and not copy:  # each step does this a dozen times
        if isinstance(other, np.ndarray):
            return values
        if other.is_cpu:
            return sys.modules["torch"].from_numpy(values)
    return namespace(other).asarray(values, device=other.device, copy=copy)


def numbers_like(tree: Tree, other: Array) -> Tree:
    """Apply ``like`` to every leaf, except to text and other objects, which stay in numpy."""
    return map_tree(lambda leaf: leaf if leaf.dtype == _OBJECT else like(leaf, other), tree)


def copy_tree(tree: Tree) -> Tree:
    """Return a copy of every leaf."""
    return map_tree(lambda leaf: like(leaf, leaf, copy=True), tree)


def any_true(mask: np.ndarray) -> bool:
    """Return ``mask.any()``, which itself takes several times as long on a small array."""
    return bool(np.count_nonzero(mask))


def all_true(mask: np.ndarray) -> bool:
    """Return ``mask.all()``, which itself takes several times as long on a small array."""
    return int(np.count_nonzero(mask)) == mask.size


def true_indices(mask: np.ndarray) -> list[int]:
    """Return the indices of the true entries of a vector.

    >>> true_indices(np.array([True, False, True]))
    [0, 2]
    """
    return mask.nonzero()[0].tolist()


def per_world(value: Any, count: int) -> Array:
    """Return a value from a batch's info as an array with a first axis of ``count`` worlds.

    An array is returned as it is, and a list of that length has an entry for each world. Any other
    value is repeated.

    >>> per_world(0.5, 2)
    array([0.5, 0.5])
    """
    if getattr(value, "ndim", 0):  # an array of any library
        return value
    if isinstance(value, list) and len(value) == count:
        return np.fromiter(value, object, count)
    dtype = type(value) if isinstance(value, int | float) else object
    return np.fromiter([value] * count, dtype)


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to the matching leaves of one or more trees.

    >>> map_tree(max, {"x": 1, "y": (5, 2)}, {"x": 3, "y": (4, 4)})
    {'x': 3, 'y': (5, 4)}
    """
    if isinstance(tree, np.ndarray):  # the usual case, and much quicker to tell than a Mapping
        return function(tree, *others)
    if isinstance(tree, Mapping):
        return {
            key: map_tree(function, tree[key], *[other[key] for other in others]) for key in tree
        }
    if isinstance(tree, tuple):
        return tuple(map_tree(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def pick(tree: Tree, *index: Any) -> Tree:
    """Return the tree with ``leaf[index]`` in place of every leaf.

    >>> pick({"x": np.array([[1, 2], [3, 4]])}, 1, 0)
    {'x': np.int64(3)}
    """
    if type(tree) is np.ndarray:
        return tree[index]
    return map_tree(lambda leaf: leaf[index], tree)
