"""The state of a Hierarchy: the subgoal, the queue and the history of each agent in N worlds.

An agent's *queue* holds the later subgoals of a plan that names several. A mutable subgoal, such as
an array, may be one that the environment writes over. It is therefore held in a *guard*, a
``GuardedSubgoal``, which keeps a copy of it.
"""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hierwrap.core.arrays import Array, namespace, to_numpy
from hierwrap.core.values import GuardedSubgoal, is_constant, text_of, value_of

Subgoal: TypeAlias = Any
"""A sentence, a position or any object of the user's. Its text form is ``str(subgoal)``."""

Plan: TypeAlias = Any
"""A subgoal, a ``list`` of subgoals to pursue in order, or ``None`` for no answer."""

Places: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Some agents, as an array of world indices and an equally long array of agent indices."""

MAX_SUBGOAL_LENGTH = 1000
"""The most characters of a subgoal that an observation shows."""

HISTORY_LENGTH = 256
"""The most past subgoals that are kept for an agent."""


class Ending(IntEnum):
    """Why a subgoal ended.

    numpy takes several microseconds over an enum, so code that runs at each step uses ``.value``.
    """

    NOT_YET = 0
    EXPIRED = 1
    """It ran out of steps, or a teammate's subgoal ended."""
    STUCK = 2
    DECLARED = 3
    """The executor said that it was done."""
    REACHED = 4


_ENDINGS = tuple(Ending)


class Attempt(NamedTuple):
    """A past subgoal, and how it ended."""

    subgoal: Subgoal
    ending: Ending


class Subgoals:
    """Each agent's subgoal, queue and history. All arrays are indexed ``[world, agent]``.

    Args:
        worlds: The number of worlds.
        names: The id of each agent in a world.

    Attributes:
        active: The mask of the agents that hold a subgoal.
        items: The subgoals themselves.
        texts: The subgoals' texts, which are empty for an agent without one.
        values: Hashable keys that two subgoals share exactly if they are equal, unlike texts.
        sources: Who chose each subgoal.
        targets: The numeric form, ``[world, agent, features]``, if the Hierarchy has ``locate``.
            ``locate`` is the function that turns subgoals into numbers, such as coordinates.
        queued: The mask of the agents that have further subgoals waiting.
        queues: The list of those subgoals, wherever ``queued`` is true.

    >>> subgoals = Subgoals(worlds=1, names=["red", "blue"])
    >>> subgoals.follow(places_of(np.array([[True, False]])), [["key", "door"]], "rule")
    >>> subgoals.texts.tolist(), subgoals.queues[0, 0]
    ([['key', '']], ['door'])
    """

    def __init__(self, worlds: int, names: Sequence[Hashable]) -> None:
        shape = worlds, len(names)
        self.names = list(names)
        self.active = np.zeros(shape, bool)
        self.items = np.full(shape, None, object)
        self.texts = np.full(shape, "", object)
        self.values = np.full(shape, None, object)
        self.sources = np.full(shape, "none", object)
        self.targets: Array = None
        self.queued = np.zeros(shape, bool)
        self.queues = np.full(shape, None, object)

        self._guards: dict[tuple[int, int], GuardedSubgoal] = {}
        """The current subgoals that their environment might write over, by world and agent."""
        self._has_ever_guarded = False
        # Each agent's history is a ring buffer.
        self._past_count = np.zeros(shape, int)
        self._past_items = np.full((*shape, HISTORY_LENGTH), None, object)
        self._past_endings = np.zeros((*shape, HISTORY_LENGTH), np.int8)
        self._past_held = np.zeros((*shape, HISTORY_LENGTH), bool)

    def clear(self, agents: np.ndarray) -> None:
        """Forget everything about the agents in a mask of agents or of worlds."""
        self.active[agents] = False
        self.items[agents] = None
        self.texts[agents] = ""
        self.values[agents] = None
        self.sources[agents] = "none"
        self.queued[agents] = False
        self._past_count[agents] = 0
        self._guards = {place: guard for place, guard in self._guards.items() if self.active[place]}

    def follow(self, places: Places, plans: Sequence[Plan], source: str | np.ndarray) -> None:
        """Give each of some agents the first subgoal of its plan, and queue the others.

        Args:
            places: The agents.
            plans: A plan for each. ``None`` leaves the agent without a subgoal.
            source: Who chose all the plans, or who chose each.
        """
        self.queued[places] = False
        self.sources[places] = source
        if are_texts(plans) and not self._guards:  # a string is its own text and its own value
            texts = np.fromiter(plans, object, len(plans))
            self.active[places] = True
            self.items[places] = texts
            self.texts[places] = texts
            self.values[places] = texts
            return
        worlds, agents = places
        for world, agent, plan in zip(worlds.tolist(), agents.tolist(), plans, strict=True):
            subgoals = plan if isinstance(plan, list) else [plan]
            first, *queue = map(_guard, subgoals)
            self._give((world, agent), first)
            if queue:
                self.queued[world, agent] = True
                self.queues[world, agent] = queue

    def restore(self) -> None:
        """Replace each subgoal that has been written over with a copy of what it was."""
        for place, guard in self._guards.items():
            self.items[place] = guard.get()

    def close(self, agents: np.ndarray, endings: np.ndarray, holds: np.ndarray) -> None:
        """End the subgoals of the agents in a mask, and add them to the agents' histories.

        Args:
            endings: Each agent's ``Ending``, ``[world, agent]``.
            holds: The mask of the agents whose subgoals count as reached in the present state.
        """
        places = (agents & self.active).nonzero()
        counts = self._past_count[places]
        slots = (*places, counts % HISTORY_LENGTH)
        self._past_items[slots] = self.items[places]
        self._past_endings[slots] = endings[places]
        self._past_held[slots] = holds[places]
        # A mutable subgoal goes into the history with its guard, as it may yet be written over.
        for place, guard in self._guards.items():
            if agents[place] and self.active[place]:
                self._past_items[*place, self._past_count[place] % HISTORY_LENGTH] = guard
        self._past_count[places] = counts + 1
        self.active[places] = False

    def history(self, world: int, agent: int) -> list[Attempt]:
        """Return an agent's latest attempts in this episode, oldest first."""
        count = self._past_count.item(world, agent)
        if count == 0:
            return []
        items = self._past_items[world, agent, :count].tolist()
        if self._has_ever_guarded:
            items = [item.get() if isinstance(item, GuardedSubgoal) else item for item in items]
        endings = [_ENDINGS[code] for code in self._past_endings[world, agent, :count].tolist()]
        attempts = list(map(Attempt, items, endings))
        oldest = count % HISTORY_LENGTH  # until the ring is full, this rotates nothing
        return attempts[oldest:] + attempts[:oldest]

    def held_at_end(self, world: int, agent: int) -> list[bool]:
        """Return whether each attempt of ``history`` counted as reached when it ended.

        A subgoal that is given again while it holds lasts until it expires, so its ``Ending`` does
        not tell.
        """
        count = self._past_count.item(world, agent)
        slots = np.arange(max(count - HISTORY_LENGTH, 0), count) % HISTORY_LENGTH
        return self._past_held[world, agent, slots].tolist()

    def set_targets(self, places: Places, targets: Array) -> np.ndarray:
        """Store n agents' targets, ``[n, features]``. Return the ``[n]`` mask of changed ones."""
        if self.targets is None:
            shape = (*self.active.shape, targets.shape[-1])
            library = namespace(targets)
            self.targets = library.zeros(shape, dtype=targets.dtype, device=targets.device)
        moved = (self.targets[places] != targets).any(-1)
        self.targets[places] = targets
        return to_numpy(moved)

    def _give(self, place: tuple[int, int], subgoal: Subgoal | GuardedSubgoal) -> None:
        """Make a subgoal the current one of the agent at ``(world, agent)``."""
        self.active[place] = subgoal is not None
        if isinstance(subgoal, GuardedSubgoal):
            self._guards[place] = subgoal
            self._has_ever_guarded = True
            self.items[place] = subgoal.get()
            self.texts[place] = subgoal.text
            self.values[place] = subgoal.value
        else:
            self._guards.pop(place, None)
            self.items[place] = subgoal
            self.texts[place] = "" if subgoal is None else text_of(subgoal)
            self.values[place] = value_of(subgoal)


def places_of(agents: np.ndarray) -> Places:
    """Return the indices of the agents in a ``[world, agent]`` mask."""
    world_indices, agent_indices = agents.nonzero()
    return world_indices, agent_indices


def first_subgoal(plan: Plan) -> Subgoal:
    """Return the subgoal that a plan starts with.

    >>> first_subgoal(["key", "door"]), first_subgoal("key")
    ('key', 'key')
    """
    return plan[0] if isinstance(plan, list) else plan


def are_texts(plans: Sequence[Plan]) -> bool:
    """Return whether every plan is one plain string. That usual case needs no loop in Python."""
    return set(map(type, plans)) == {str}


def _guard(subgoal: Subgoal | GuardedSubgoal) -> Subgoal | GuardedSubgoal:
    """Guard a subgoal against later changes, unless it is guarded already or cannot change."""
    if is_constant(subgoal) or isinstance(subgoal, GuardedSubgoal):
        return subgoal
    return GuardedSubgoal(subgoal)
