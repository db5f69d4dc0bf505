"""Arrays that may be numpy's or torch's, handled without importing torch."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A numpy array or a torch tensor."""

Tree: TypeAlias = Any
"""An array, or nested dicts of arrays."""


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def namespace(array: Array) -> Any:
    """Return the module, numpy or torch, that the array belongs to."""
    return sys.modules["torch"] if is_tensor(array) else np


def to_numpy(array: Array) -> np.ndarray:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def like(values: Array, other: Array) -> Array:
    """Return the values in the library, and on the device, of another array."""
    return namespace(other).asarray(values, device=other.device)


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to the matching leaves of nested dicts."""
    if isinstance(tree, Mapping):
        return {key: map_tree(function, tree[key], *(o[key] for o in others)) for key in tree}
    return function(tree, *others)


def pick(tree: Tree, *index: Any) -> Tree:
    """Index every leaf.

    >>> pick({"x": np.array([[1, 2], [3, 4]])}, 1, 0)
    {'x': np.int64(3)}
    """
    return map_tree(lambda leaf: leaf[index], tree)
