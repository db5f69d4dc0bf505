"""Subgoals about the objects that an agent has seen, as the functions that a wrapper takes.

They read only ``info["memory"]`` and ``info["mission"]``. The shipped weights were trained on the
exact text of ``describe`` and on the layout of ``channel``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.envs.minigrid.memory import PORTABLE, Memory, Thing

_VERBS = ("explore", "go to", "pick up", "open", "put it next to", "put it down")
_ONE_HOT_OFFSETS = np.arange(-3, 4)
# The verb, one-hot; a one-hot offset for each axis; and the two scaled offsets.
CHANNEL_SIZE = len(_VERBS) + 2 * len(_ONE_HOT_OFFSETS) + 2

# Offsets from the agent, as (ahead, to the right).
_UNDERFOOT = (0, 0)
_IN_FRONT = (1, 0)
_NEAR_DISTANCE = 5

# What counts as one unit of progress.
_CELLS_SEEN_PER_UNIT = 25
_CELLS_MOVED_PER_UNIT = 5


@dataclass(frozen=True, eq=False)
class Subgoal:
    """A verb and its object.

    Subgoals with the same text are equal, so "explore" earns one bonus in an episode.

    >>> str(Subgoal("pick up", Thing("key", "red", state="", cell=(3, 4))))
    'pick up red key'
    """

    verb: str
    thing: Thing | None = None
    held: str = ""
    """What the agent held when the subgoal was offered."""
    known: int = 0
    """For exploring: how many objects the agent knew when the subgoal was offered."""

    def __str__(self) -> str:
        return f"{self.verb} {self.thing.name}" if self.thing else self.verb

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subgoal) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def describe(obs: object, info: dict[str, Any]) -> str:
    """Return the mission, what the agent holds, and the objects that it has seen."""
    memory: Memory = info["memory"]
    phrases = []
    for thing in _things_by_name(memory):
        phrases.append(f"{thing.state} {thing.name} {_whereabouts(thing, memory)}".strip())
    held = memory.held or "nothing"
    seen = ", ".join(phrases) or "nothing"
    return f"Mission: {info['mission']}.\nYou hold: {held}. Seen: {seen}."


def options(obs: object, info: dict[str, Any]) -> list[Subgoal]:
    """Return every possible subgoal, useful or not. A name stands for its nearest object."""
    memory: Memory = info["memory"]
    offered = [Subgoal("explore", known=memory.things_known)]
    for thing in _things_by_name(memory):
        verbs = ["go to"]
        if thing.kind in PORTABLE and not memory.held:
            verbs.append("pick up")
        if thing.kind == "box" or thing.state in ("closed", "locked"):
            verbs.append("open")
        if memory.held:
            verbs.append("put it next to")
        offered += [Subgoal(verb, thing, memory.held) for verb in verbs]
    if memory.held:
        offered.append(Subgoal("put it down"))
    return offered


def progress(subgoal: Subgoal, obs: object, info: dict[str, Any], slip_cost: float = 0) -> float:
    """Return a number that rises with the cells seen, or as the subgoal's object comes in front.

    Args:
        slip_cost: Subtracted for as long as the agent has taken, dropped or destroyed an object
            that the subgoal did not ask for.
    """
    memory: Memory = info["memory"]
    if subgoal.verb == "explore":
        return memory.cells_seen / _CELLS_SEEN_PER_UNIT
    thing = subgoal.thing
    if thing is None:  # "put it down"
        return 0.0

    ahead, right = memory.offset(thing.cell)
    distance = abs(ahead - 1) + abs(right)  # from the cell in front of the agent
    has_changed = memory.held != subgoal.held or memory.at(thing.cell).kind != thing.kind
    has_slipped = has_changed and not reached(subgoal, obs, info)
    return -distance / _CELLS_MOVED_PER_UNIT - (slip_cost if has_slipped else 0)


def reached(subgoal: Subgoal, obs: object, info: dict[str, Any]) -> bool:
    """Return whether a subgoal is done. Exploring is done when a new object comes into view."""
    memory: Memory = info["memory"]
    if subgoal.verb == "explore":
        return memory.things_known > subgoal.known
    thing = subgoal.thing
    if thing is None:  # "put it down"
        return not memory.held

    if subgoal.verb == "go to":
        can_enter = thing.kind == "goal" or thing.state == "open"
        return memory.offset(thing.cell) == (_UNDERFOOT if can_enter else _IN_FRONT)
    if subgoal.verb == "pick up":
        return memory.held == thing.name
    if subgoal.verb == "open":
        current = memory.at(thing.cell)
        # A box vanishes when it is opened, but also when it is picked up.
        has_vanished = current.kind != thing.kind and memory.held != thing.name
        return current.state == "open" or has_vanished

    # "put it next to"
    x, y = thing.cell
    neighbours = [(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)]
    return not memory.held and any(memory.at(cell).name == subgoal.held for cell in neighbours)


def channel(subgoal: Subgoal, obs: object, info: dict[str, Any]) -> np.ndarray:
    """Return ``[CHANNEL_SIZE]``: the verb, and the offset to its object or to an unseen cell.

    The verb is one-hot. The offset is given twice: clipped and one-hot, and then scaled.
    """
    memory: Memory = info["memory"]
    if subgoal.verb == "explore":
        cell = memory.nearest_unseen() or memory.position
    elif subgoal.thing is not None:
        cell = subgoal.thing.cell
    else:
        cell = memory.position

    verb = np.array(_VERBS) == subgoal.verb
    offset = np.array(memory.offset(cell))
    clipped = offset.clip(_ONE_HOT_OFFSETS[0], _ONE_HOT_OFFSETS[-1])
    one_hot_offset = clipped[:, None] == _ONE_HOT_OFFSETS  # [2, 7]
    return np.concatenate([verb, one_hot_offset, offset / 10], axis=None)


def _things_by_name(memory: Memory) -> list[Thing]:
    """Return the nearest object of each name, in alphabetical order."""
    nearest = memory.nearest_by_name
    return [nearest[name] for name in sorted(nearest)]


def _whereabouts(thing: Thing, memory: Memory) -> str:
    if memory.offset(thing.cell) in (_UNDERFOOT, _IN_FRONT):
        return "here"
    return "near" if memory.distance(thing.cell) <= _NEAR_DISTANCE else "far"
