"""The subgoals that the agents of N worlds hold."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hierwrap.core.arrays import Array, is_tensor, namespace, to_numpy

Subgoal: TypeAlias = Any
"""A sentence, a position or a user's own type. Its text form is ``str(subgoal)``."""

Plan: TypeAlias = Any
"""A subgoal, a ``list`` of subgoals to pursue in turn, or ``None`` for no answer."""

Places: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The indices of some agents' worlds, and of the agents in them."""

MAX_SUBGOAL_LENGTH = 1000
HISTORY_LENGTH = 256


class Ending(IntEnum):
    """Why a subgoal ended."""

    NOT_YET = 0
    EXPIRED = 1
    STUCK = 2
    DECLARED = 3
    REACHED = 4


_ENDINGS = tuple(Ending)


class Attempt(NamedTuple):
    subgoal: Subgoal
    ending: Ending


class Subgoals:
    """Each agent's subgoal, queue and history. Arrays are indexed ``[world, agent]``."""

    def __init__(self, worlds: int, names: Sequence[Hashable]) -> None:
        shape = worlds, len(names)
        self.names = list(names)
        self.items = np.full(shape, None, object)
        self.texts = np.full(shape, "", object)
        self.sources = np.full(shape, "none", object)
        self.active = np.zeros(shape, bool)
        self.targets: Array = None
        """The numeric form, ``[world, agent, features]``, where subgoals have one."""
        self.queued = np.zeros(shape, bool)
        self.queues = np.full(shape, None, object)
        """The list of subgoals that wait, wherever ``queued``."""
        self._closed = np.zeros(shape, int)
        self._past_items = np.full((*shape, HISTORY_LENGTH), None, object)
        self._past_endings = np.zeros((*shape, HISTORY_LENGTH), np.int8)

    def clear(self, agents: np.ndarray) -> None:
        """Forget everything about the agents in a ``[world, agent]`` mask."""
        self.items[agents], self.texts[agents], self.sources[agents] = None, "", "none"
        self.active[agents], self.queued[agents], self._closed[agents] = False, False, 0

    def follow(self, places: Places, plans: Sequence[Plan], source: Any) -> None:
        """Give each of some agents the first subgoal of its plan, and queue the others."""
        items = np.fromiter(plans, object, len(plans))
        self.queued[places], self.sources[places] = False, source
        if are_texts(plans):
            self.items[places], self.texts[places], self.active[places] = items, items, True
            return
        for index in [i for i, plan in enumerate(plans) if isinstance(plan, list)]:
            place = places[0][index], places[1][index]
            items[index], *self.queues[place] = plans[index]
            self.queued[place] = bool(self.queues[place])
        self.items[places] = items
        self.texts[places] = np.array(["" if item is None else str(item) for item in items], object)
        self.active[places] = [item is not None for item in items]

    def close(self, agents: np.ndarray, endings: np.ndarray) -> None:
        """End the subgoals of the agents in a mask, and add them to their histories."""
        places = (agents & self.active).nonzero()
        slots = (*places, self._closed[places] % HISTORY_LENGTH)
        self._past_items[slots], self._past_endings[slots] = self.items[places], endings[places]
        self._closed[places] += 1
        self.active[places] = False

    def history(self, world: int, agent: int) -> list[Attempt]:
        """Return an agent's latest attempts in this episode, oldest first."""
        if not (count := self._closed.item(world, agent)):
            return []
        slots = world, agent, slice(count)
        endings = map(_ENDINGS.__getitem__, self._past_endings[slots].tolist())
        attempts = list(map(Attempt, self._past_items[slots].tolist(), endings))
        oldest = count % HISTORY_LENGTH  # once the ring is full
        return attempts[oldest:] + attempts[:oldest]

    def aim(self, places: Places, targets: Array) -> np.ndarray:
        """Store the numeric form of these agents' subgoals. Return which of them differ."""
        if self.targets is None:
            shape, zeros = (*self.active.shape, targets.shape[-1]), namespace(targets).zeros
            self.targets = zeros(shape, dtype=targets.dtype, device=targets.device)
        moved = (self.targets[places] != targets).any(-1)
        self.targets[places] = targets
        return to_numpy(moved)


def are_texts(plans: Sequence[Plan]) -> bool:
    """Return whether every plan is one plain string, the usual case, which needs no loop."""
    return set(map(type, plans)) == {str}


def value_of(subgoal: Subgoal, depth: int = 8) -> Any:
    """Return what two subgoals share if they are equal, which their texts need not show.

    A long array's text leaves out its middle, and an object's default text is its address.

    >>> class Door:
    ...     def __init__(self, cell):
    ...         self.cell = cell
    >>> value_of(Door(np.arange(2000))) == value_of(Door(np.arange(2000))) != value_of(Door(7))
    True
    """
    if isinstance(subgoal, str) or not depth:
        return str(subgoal)
    if isinstance(subgoal, np.ndarray) or is_tensor(subgoal):
        return repr(to_numpy(subgoal).tolist())
    if isinstance(subgoal, Mapping):
        return frozenset((str(key), value_of(part, depth - 1)) for key, part in subgoal.items())
    if isinstance(subgoal, set | frozenset):
        return frozenset(value_of(part, depth - 1) for part in subgoal)
    if isinstance(subgoal, tuple | list):
        return type(subgoal), *(value_of(part, depth - 1) for part in subgoal)
    kind = type(subgoal)
    has_own_repr = kind.__repr__ is not object.__repr__ and not dataclasses.is_dataclass(kind)
    if kind.__str__ is not object.__str__ or has_own_repr:
        return str(subgoal)
    return kind, value_of(object.__getstate__(subgoal), depth - 1)
