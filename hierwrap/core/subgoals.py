"""The subgoals that the agents of N worlds hold."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hierwrap.core.arrays import Array, namespace, to_numpy
from hierwrap.core.values import Kept, is_constant, text_of, value_of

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
        self.values = np.full(shape, None, object)
        """A key that equal subgoals share, which their texts need not show."""
        self.sources = np.full(shape, "none", object)
        self.active = np.zeros(shape, bool)
        self.targets: Array = None
        """The numeric form, ``[world, agent, features]``, where subgoals have one."""
        self.queued = np.zeros(shape, bool)
        self.queues = np.full(shape, None, object)
        """The list of subgoals that wait, wherever ``queued``."""
        self._kept: dict[tuple[int, int], Kept] = {}
        """The current subgoals that their environment might write over, by world and agent."""
        self._has_kept_any = False
        self._closed = np.zeros(shape, int)
        self._past_items = np.full((*shape, HISTORY_LENGTH), None, object)
        self._past_endings = np.zeros((*shape, HISTORY_LENGTH), np.int8)

    def clear(self, agents: np.ndarray) -> None:
        """Forget everything about the agents in a ``[world, agent]`` mask."""
        self.items[agents] = None
        self.values[agents] = None
        self.texts[agents] = ""
        self.sources[agents] = "none"
        self.active[agents] = False
        self.queued[agents] = False
        self._closed[agents] = 0
        self._kept = {place: kept for place, kept in self._kept.items() if self.active[place]}

    def follow(self, places: Places, plans: Sequence[Plan], source: Any) -> None:
        """Give each of some agents the first subgoal of its plan, and queue the others."""
        self.queued[places] = False
        self.sources[places] = source
        if are_texts(plans) and not self._kept:
            texts = np.fromiter(plans, object, len(plans))
            self.items[places] = texts
            self.texts[places] = texts
            self.values[places] = texts
            self.active[places] = True
            return
        for world, agent, plan in zip(places[0].tolist(), places[1].tolist(), plans, strict=True):
            first, *queue = map(_keep, plan if isinstance(plan, list) else [plan])
            self._give((world, agent), first)
            if queue:
                self.queues[world, agent] = queue
                self.queued[world, agent] = True

    def _give(self, place: tuple[int, int], subgoal: Subgoal | Kept) -> None:
        self.active[place] = subgoal is not None
        if isinstance(subgoal, Kept):
            self._kept[place] = subgoal
            self._has_kept_any = True
            self.items[place] = subgoal.get()
            self.texts[place] = subgoal.text
            self.values[place] = subgoal.value
        else:
            self._kept.pop(place, None)
            self.items[place] = subgoal
            self.texts[place] = "" if subgoal is None else text_of(subgoal)
            self.values[place] = value_of(subgoal)

    def restore(self) -> None:
        """Replace each subgoal that has been written over with a copy of what it was."""
        for place, kept in self._kept.items():
            self.items[place] = kept.get()

    def close(self, agents: np.ndarray, endings: np.ndarray) -> None:
        """End the subgoals of the agents in a mask, and add them to their histories."""
        places = (agents & self.active).nonzero()
        slots = (*places, self._closed[places] % HISTORY_LENGTH)
        self._past_items[slots], self._past_endings[slots] = self.items[places], endings[places]
        for place, kept in self._kept.items():
            if agents[place] and self.active[place]:
                self._past_items[*place, self._closed[place] % HISTORY_LENGTH] = kept
        self._closed[places] += 1
        self.active[places] = False

    def history(self, world: int, agent: int) -> list[Attempt]:
        """Return an agent's latest attempts in this episode, oldest first."""
        if not (count := self._closed.item(world, agent)):
            return []
        slots = world, agent, slice(count)
        endings = map(_ENDINGS.__getitem__, self._past_endings[slots].tolist())
        items = self._past_items[slots].tolist()
        if self._has_kept_any:
            items = [item.get() if isinstance(item, Kept) else item for item in items]
        attempts = list(map(Attempt, items, endings))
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


def _keep(subgoal: Subgoal | Kept) -> Subgoal | Kept:
    """Guard a subgoal against later changes, unless it is guarded already or cannot change."""
    return subgoal if is_constant(subgoal) or isinstance(subgoal, Kept) else Kept(subgoal)
