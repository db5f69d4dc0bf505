"""Subgoals about the objects that an agent has seen, as the functions that a wrapper takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.envs.minigrid.memory import PORTABLE, Memory, Thing

_VERBS = ("explore", "go to", "pick up", "open", "put it next to", "put it down")
_SHOWN_OFFSETS = np.arange(-3, 4)
_NEAR = 5
CHANNEL_SIZE = len(_VERBS) + 2 * len(_SHOWN_OFFSETS) + 2


@dataclass(frozen=True, eq=False)
class Subgoal:
    """A verb and its object, with what the agent held and how many objects it knew at the time.

    Subgoals with the same text are equal, so "explore" earns one bonus in an episode.
    """

    verb: str
    thing: Thing | None = None
    held: str = ""
    known: int = 0

    def __str__(self) -> str:
        return f"{self.verb} {self.thing.name}" if self.thing else self.verb

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subgoal) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def describe(obs: Any, info: dict[str, Any]) -> str:
    memory: Memory = info["memory"]
    seen = (f"{t.state} {t.name} {_whereabouts(t, memory)}".strip() for t in _by_name(memory))
    facts = f"You hold: {memory.held or 'nothing'}. Seen: {', '.join(seen) or 'nothing'}."
    return f"Mission: {info['mission']}.\n{facts}"


def options(obs: Any, info: dict[str, Any]) -> list[Subgoal]:
    """Offer all that the hands allow, useful or not. A name stands for its nearest object."""
    memory: Memory = info["memory"]
    offered = [Subgoal("explore", known=memory.things_known)]
    for thing in _by_name(memory):
        applies = {
            "go to": True,
            "pick up": thing.kind in PORTABLE and not memory.held,
            "open": thing.kind == "box" or thing.state in ("closed", "locked"),
            "put it next to": bool(memory.held),
        }
        offered += [Subgoal(verb, thing, memory.held) for verb in applies if applies[verb]]
    return offered + [Subgoal("put it down")] * bool(memory.held)


def progress(subgoal: Subgoal, obs: Any, info: dict[str, Any], slip_cost: float = 0) -> float:
    """Return the cells seen, for exploring, or else the straight line's closeness."""
    memory: Memory = info["memory"]
    if (thing := subgoal.thing) is None:
        return memory.cells_seen / 25 * (subgoal.verb == "explore")
    ahead, right = memory.offset(thing.cell)
    has_changed = memory.held != subgoal.held or memory.at(thing.cell).kind != thing.kind
    has_slipped = has_changed and not reached(subgoal, obs, info)
    return -(abs(ahead - 1) + abs(right)) / 5 - slip_cost * has_slipped


def reached(subgoal: Subgoal, obs: Any, info: dict[str, Any]) -> bool:
    memory: Memory = info["memory"]
    if (thing := subgoal.thing) is None:
        return memory.things_known > subgoal.known if subgoal.verb == "explore" else not memory.held
    if subgoal.verb == "go to":  # what can be walked on is entered, and the rest faced
        can_enter = thing.kind == "goal" or thing.state == "open"
        return memory.offset(thing.cell) == ((0, 0) if can_enter else (1, 0))
    if subgoal.verb == "pick up":
        return memory.held == thing.name
    if subgoal.verb == "open":
        now = memory.at(thing.cell)
        return now.state == "open" or (now.kind != thing.kind and memory.held != thing.name)
    x, y = thing.cell
    beside = (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)
    return not memory.held and any(memory.at(cell).name == subgoal.held for cell in beside)


def channel(subgoal: Subgoal, obs: Any, info: dict[str, Any]) -> np.ndarray:
    """Return the verb, and the straight offset to its object or to the nearest unseen cell."""
    memory: Memory = info["memory"]
    cell = subgoal.thing.cell if subgoal.thing else None
    cell = memory.nearest_unseen() if subgoal.verb == "explore" else cell
    offset = np.array(memory.offset(cell or memory.position))
    rough = offset.clip(_SHOWN_OFFSETS[0], _SHOWN_OFFSETS[-1])[:, None] == _SHOWN_OFFSETS
    return np.concatenate([np.array(_VERBS) == subgoal.verb, rough, offset / 10], axis=None)


def _by_name(memory: Memory) -> list[Thing]:
    nearest = {thing.name: thing for thing in reversed(memory.things)}
    return [nearest[name] for name in sorted(nearest)]


def _whereabouts(thing: Thing, memory: Memory) -> str:
    if memory.offset(thing.cell) in ((0, 0), (1, 0)):
        return "here"
    return "near" if memory.distance(thing.cell) <= _NEAR else "far"
