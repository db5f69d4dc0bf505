"""The symbolic observation: the agent's own 9 × 7 view and its state, as one vector.

A *kind* is what a cell shows, such as grass or a cow. Distances are numbers of moves.
"""

import itertools
import math

import gymnasium as gym
import numpy as np
from crafter import constants

from hierwrap.envs.crafter.game import KINDS, VIEW, Game

_REACH = (VIEW[0] // 2, VIEW[1] // 2)
_DIRECTIONS = ((-1, 0), (1, 0), (0, -1), (0, 1))  # left, right, up and down, as in the actions
_LARGEST_AMOUNT = 9

_ALL_OFFSETS = itertools.product(range(-_REACH[0], _REACH[0] + 1), range(-_REACH[1], _REACH[1] + 1))
# The agent's own cell comes last, as the nearest grass should be grass that it can face.
_OFFSETS = sorted(_ALL_OFFSETS, key=lambda offset: abs(offset[0]) + abs(offset[1]) or math.inf)
"""Each cell's offset from the agent, nearest first."""
_NEAREST_FIRST = np.ravel_multi_index(tuple(np.add(_OFFSETS, _REACH).T), VIEW)
"""The index of each of those cells in the flattened view."""
_CLOSE_CELLS = np.array([-1, *range(12)])
"""The indices in ``_OFFSETS`` of the agent's cell and of the 12 cells within two moves of it."""

_SHAPES = {
    "cells": (len(_CLOSE_CELLS), len(KINDS)),
    "faced": (len(KINDS),),
    "facing": (len(_DIRECTIONS),),
    "nearest": (len(KINDS), 3),
    "inventory": (len(constants.items),),
    "daylight": (1,),
    "sleeping": (1,),
    "unlocked": (len(constants.achievements),),
}
SIZE = sum(math.prod(shape) for shape in _SHAPES.values())

_ONE_HOT_KINDS = np.eye(len(KINDS), dtype=np.float32)
_ONE_HOT_DIRECTIONS = dict(zip(_DIRECTIONS, np.eye(4, dtype=np.float32), strict=True))
# A row for each of _OFFSETS. The index -1, which stands for a kind that is not in view, has zeros.
_NEAREST_ROWS = np.array(
    [*([1, x / _REACH[0], y / _REACH[1]] for x, y in _OFFSETS), [0, 0, 0]], np.float32
)
_NAMED_KINDS = sorted((kind, index) for index, kind in enumerate(KINDS) if kind != "edge")


def space() -> gym.spaces.Box:
    """Return the space of the symbolic observation."""
    return gym.spaces.Box(-1, 1, (SIZE,), np.float32)


def encode(game: Game, view: np.ndarray) -> np.ndarray:
    """Return the symbolic observation, ``[SIZE]``, given a game and its ``view()``."""
    player = game.player
    cells = view.take(_NEAREST_FIRST)
    cell_bytes = cells.tobytes()
    first_cells = [cell_bytes.find(kind) for kind in range(len(KINDS))]
    faced = view[_REACH[0] + player.facing[0], _REACH[1] + player.facing[1]]

    state = [amount / _LARGEST_AMOUNT for amount in player.inventory.values()]
    state += [game.daylight, player.sleeping]
    state += [count > 0 for count in player.achievements.values()]
    parts = [
        _ONE_HOT_KINDS.take(cells.take(_CLOSE_CELLS), axis=0),
        _ONE_HOT_KINDS[faced],
        _ONE_HOT_DIRECTIONS[player.facing],
        _NEAREST_ROWS.take(first_cells, axis=0),
        np.array(state, np.float32),
    ]
    return np.concatenate(parts, axis=None)


def split(obs: np.ndarray) -> dict[str, np.ndarray]:
    """Return the parts of a symbolic observation by name, in the order in which it holds them.

    Returns:
        cells: The one-hot kinds of the agent's cell and of the 12 nearest, ``[13, kinds]``.
        faced: The one-hot kind of the cell that the agent faces.
        facing: The one-hot direction: left, right, up or down.
        nearest: For each kind, whether it is in view, and the offset to its nearest cell as shares
            of the view's reach to the right and downward, ``[kinds, 3]``.
        inventory: The four vitals and the twelve items, each divided by 9.
        daylight, sleeping: One number each.
        unlocked: 1 for each achievement that the episode has unlocked.

    >>> split(np.zeros(SIZE))["nearest"].shape
    (19, 3)
    """
    parts = {}
    start = 0
    for name, shape in _SHAPES.items():
        end = start + math.prod(shape)
        parts[name] = obs[start:end].reshape(shape)
        start = end
    return parts


def kinds_in(view: np.ndarray) -> tuple[str, ...]:
    """Return the sorted names of the materials and the creatures in a game's ``view()``."""
    cell_bytes = view.tobytes()
    return tuple(kind for kind, index in _NAMED_KINDS if index in cell_bytes)
