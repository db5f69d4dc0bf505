"""The infos of many agents as arrays, and back."""

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.trees import objects
from hierwrap.wrappers.batch import Batch, Info, Outcome


def stack_infos(infos: Sequence[Mapping[str, Any]], shape: tuple[int, ...]) -> Info:
    """Return an array for each key. Where some infos lack it, ``_KEY`` is a mask of the others.

    >>> stack_infos([{"lives": 3, "note": "hit"}, {"lives": 2}], (2,))
    {'lives': array([3, 2]), 'note': array(['hit', None], dtype=object), '_note': array([ True, False])}
    """  # noqa: E501
    stacked: Info = {}
    for key in dict.fromkeys(itertools.chain(*infos)):
        values = [info[key] for info in infos if key in info]
        if all(isinstance(value, dict) for value in values):
            stacked[key] = stack_infos([info.get(key, {}) for info in infos], shape)
        elif _are_like_numbers(values):
            zero = np.zeros_like(values[0])
            column = np.array([info.get(key, zero) for info in infos])
            stacked[key] = column.reshape(*shape, *zero.shape)
        else:
            stacked[key] = objects([info.get(key) for info in infos]).reshape(shape)
        if len(values) < len(infos):
            stacked[f"_{key}"] = np.reshape([key in info for info in infos], shape)
    return stacked


def stack_masks(masks: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Return masks at one width, each as one row. Without a mask, every action is allowed."""
    rows = {index: np.hstack(mask) for index, mask in enumerate(masks) if mask is not None}
    padded = np.ones((len(masks), max(map(len, rows.values()), default=0)), np.int8)
    for index, row in rows.items():
        padded[index, : len(row)] = row
    return padded.reshape(*shape, -1)


def unstack_infos(info: Info, count: int, by_row: Callable[[Array], Any]) -> list[Info]:
    """Return ``count`` infos, given a function that arranges an array with a row for each."""
    rows: list[Info] = [{} for _ in range(count)]
    masks = {f"_{key}": info[f"_{key}"] for key in info if f"_{key}" in info}
    for key, values in info.items():
        if key in masks:
            continue
        is_nested = isinstance(values, dict)
        column = unstack_infos(values, count, by_row) if is_nested else by_row(values)
        given = by_row(masks[f"_{key}"]) if f"_{key}" in masks else None
        for index, row in enumerate(rows):
            if given is None or np.any(given[index]):
                row[key] = column[index]
    return rows


def agent_infos(batch: Batch, outcome: Outcome, places: Sequence[tuple[int, int]]) -> list[Info]:
    """Return some agents' own infos with the hierarchy's keys added, as plain Python values."""
    added = batch.hierarchy.info() | {
        "subgoal_reached": outcome.reached,
        "env_reward": outcome.env_reward,
        "subgoal_reward": to_numpy(outcome.subgoal_reward),
    }
    if batch.hierarchy.success is not None:
        added["is_success"] = batch.success.succeeded
    return [
        {**batch.info[place], **{key: values.item(place) for key, values in added.items()}}
        for place in places
    ]


def _are_like_numbers(values: Sequence[Any]) -> bool:
    if not all(isinstance(value, numbers.Real | np.generic | np.ndarray) for value in values):
        return False
    return len(set(map(np.shape, values))) == 1 and np.array(values).dtype.kind in "biuf"
