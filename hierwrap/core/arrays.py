"""Arrays that may be numpy's or torch's, handled without importing torch."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A numpy array or a torch tensor."""

Tree: TypeAlias = Any
"""An array, or nested dicts and tuples of arrays."""


_OBJECT = np.dtype(object)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def namespace(array: Array) -> Any:
    """Return the module, numpy or torch, that the array belongs to."""
    return sys.modules["torch"] if is_tensor(array) else np


def to_numpy(array: Array) -> np.ndarray:
    if type(array) is np.ndarray:
        return array
    return array.numpy(force=True) if is_tensor(array) else np.asarray(array)


def like(values: Array, other: Array, copy: bool | None = None) -> Array:
    """Return the values in the library, and on the device, of another array."""
    if isinstance(values, np.ndarray) and not copy:  # each step does this a dozen times
        if isinstance(other, np.ndarray):
            return values
        if other.is_cpu:
            return sys.modules["torch"].from_numpy(values)
    return namespace(other).asarray(values, device=other.device, copy=copy)


def numbers_like(tree: Tree, other: Array) -> Tree:
    """Apply ``like`` to every leaf, except to text and other objects, which stay in numpy."""
    return map_tree(lambda leaf: leaf if leaf.dtype == _OBJECT else like(leaf, other), tree)


def per_world(value: Any, count: int) -> Array:
    """Return an info's value as an array. One that is no array is repeated for each world."""
    if getattr(value, "ndim", 0):
        return value
    if isinstance(value, list) and len(value) == count:
        return np.fromiter(value, object, count)
    return np.fromiter([value] * count, type(value) if isinstance(value, int | float) else object)


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to the matching leaves of nested dicts and tuples."""
    if isinstance(tree, np.ndarray):  # the usual case, and much quicker to tell than a Mapping
        return function(tree, *others)
    if isinstance(tree, Mapping):
        return {key: map_tree(function, tree[key], *[o[key] for o in others]) for key in tree}
    if isinstance(tree, tuple):
        return tuple(map_tree(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def pick(tree: Tree, *index: Any) -> Tree:
    """Index every leaf.

    >>> pick({"x": np.array([[1, 2], [3, 4]])}, 1, 0)
    {'x': np.int64(3)}
    """
    return tree[index] if type(tree) is np.ndarray else map_tree(lambda leaf: leaf[index], tree)
