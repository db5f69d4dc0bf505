"""Stacks the infos of many agents into arrays, and takes them apart again."""

import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array
from hierwrap.core.scene import Info
from hierwrap.core.trees import objects

_PLAIN_NUMBERS = ({int}, {float}, {bool})


def stack_infos(infos: Sequence[Info], shape: tuple[int, ...]) -> Info:
    """Return an array for each key, whose first axes are ``shape``.

    If some infos lack a key, ``_KEY`` is the mask of the infos that have it, as in Gymnasium.

    >>> stacked = stack_infos([{"lives": 3, "note": "hit"}, {"lives": 2}], (2,))
    >>> stacked["lives"], stacked["note"], stacked["_note"]
    (array([3, 2]), array(['hit', None], dtype=object), array([ True, False]))
    """
    stacked: Info = {}
    keys_in_order_met = dict.fromkeys(itertools.chain(*infos))
    for key in keys_in_order_met:
        values = [info[key] for info in infos if key in info]
        if len(values) == len(infos) and set(map(type, values)) in _PLAIN_NUMBERS:
            column = np.array(values)  # the usual case, which needs no check of each value
            if column.dtype != object:  # as it is for a huge integer
                stacked[key] = column.reshape(shape)
                continue
        if all(isinstance(value, dict) for value in values):
            stacked[key] = stack_infos([info.get(key, {}) for info in infos], shape)
        elif _are_numbers_of_one_shape(values):
            zero = np.zeros_like(values[0])
            column = np.array([info.get(key, zero) for info in infos])
            stacked[key] = column.reshape(*shape, *zero.shape)
        else:
            stacked[key] = objects([info.get(key) for info in infos]).reshape(shape)
        if len(values) < len(infos):
            stacked[f"_{key}"] = np.reshape([key in info for info in infos], shape)
    return stacked


def stack_masks(masks: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Return action masks as ``[*shape, width]``. Padding, and a missing mask, allow every action.

    >>> stack_masks([[0, 1, 0], [0, 1], None], (3,)).tolist()
    [[0, 1, 0], [0, 1, 1], [1, 1, 1]]
    """
    # hstack joins the tuple of masks that a MultiDiscrete space has.
    rows = {index: np.hstack(mask) for index, mask in enumerate(masks) if mask is not None}
    width = max(map(len, rows.values()), default=0)
    padded = np.ones((len(masks), width), np.int8)
    for index, row in rows.items():
        padded[index, : len(row)] = row
    return padded.reshape(*shape, -1)


def unstack_infos(info: Info, count: int, by_row: Callable[[Array], Any]) -> list[Info]:
    """Return the infos that ``stack_infos`` was given.

    Args:
        info: The stacked infos.
        count: The number of infos to return.
        by_row: Arranges a stacked array so that it has a row for each of those infos.

    >>> unstack_infos({"note": ["hit", None], "_note": [True, False]}, 2, list)
    [{'note': 'hit'}, {}]
    """
    rows: list[Info] = [{} for _ in range(count)]
    mask_keys = {f"_{key}" for key in info}
    for key, values in info.items():
        if key in mask_keys:
            continue
        is_nested = isinstance(values, dict)
        column = unstack_infos(values, count, by_row) if is_nested else by_row(values)
        has_key = by_row(info[f"_{key}"]) if f"_{key}" in info else None
        for index, row in enumerate(rows):
            if has_key is None or np.any(has_key[index]):
                row[key] = column[index]
    return rows


def _are_numbers_of_one_shape(values: Sequence[Any]) -> bool:
    if not all(isinstance(value, numbers.Real | np.generic | np.ndarray) for value in values):
        return False
    shapes = {np.shape(value) for value in values}
    return len(shapes) == 1 and np.array(values).dtype.kind in "biuf"  # bool, integer or float
