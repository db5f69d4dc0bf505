"""When a subgoal counts as reached, and when an executor counts as stuck."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hierwrap.envs.scienceworld.action_parser import CIRCUIT, Deed, read_subgoal, same_thing
from hierwrap.envs.scienceworld.memory import Memory, owner

Links = Sequence[tuple[str, str]]


def reached(subgoal: str, obs: Any, info: dict[str, Any]) -> bool:
    """Return whether the agent has seen a subgoal come true, without failing the task."""
    return info["score"] >= 0 and holds(str(subgoal), info["memory"])


def meaning(subgoal: str, obs: Any, info: dict[str, Any]) -> str:
    """Return what a subgoal has achieved, or its text where only a user's ``reached`` knows."""
    return str(achievement(str(subgoal), info["memory"]) or subgoal)


def stuck(obs: Any, info: dict[str, Any]) -> bool:
    """Return whether the last step revealed a loop."""
    return info["memory"].in_new_loop


def holds(subgoal: str, memory: Memory) -> bool:
    """Return whether a subgoal is true now, or was done by the last action. Free text never is.

    >>> holds("Go kitchen", Memory("").after("go to kitchen", "You move to the kitchen."))
    True
    """
    return achievement(subgoal, memory) is not None


def achievement(subgoal: str, memory: Memory) -> Deed | None:
    """Return what makes a subgoal hold, with things named as the simulator names them.

    >>> memory = Memory("").after("focus on bowl", "You focus on the bowl.")
    >>> str(achievement("focus on small red bowl", memory))
    'focus on bowl'
    """
    wanted = read_subgoal(subgoal)
    if wanted is None:
        return None
    if wanted.verb == "go to":
        return wanted if memory.room.name == wanted.thing else None
    if wanted.verb == "connect":
        return _wiring(wanted, memory.links)
    if wanted.verb == "take":
        for thing in memory.held:
            if same_thing(thing.name, wanted.thing):
                return Deed("take", thing.name)
    return replace(memory.deed, note="") if memory.deed and memory.deed.fulfils(wanted) else None


def _wiring(wanted: Deed, links: Links) -> Deed | None:
    """Return the named parts, if they are joined; for a circuit, with no loose end."""
    closed = wanted.target == CIRCUIT
    names = wanted.thing.replace(" and ", ", ").split(", ") + ([] if closed else [wanted.target])
    used = Counter(owner(terminal) for terminal in {end for link in links for end in link})
    for group in _groups(links):
        meant = [{part for part in group if _names(part, name)} for name in names]
        if all(meant) and (not closed or all(used[part] > 1 for part in group)):
            parts = group if closed else set.union(*meant)
            return Deed("connect", ", ".join(sorted(parts)), CIRCUIT * closed)
    return None


def _groups(links: Links) -> list[set[str]]:
    groups: list[set[str]] = []
    for link in links:
        ends = set(map(owner, link))
        touching = [group for group in groups if group & ends]
        groups = [group for group in groups if not group & ends] + [ends.union(*touching)]
    return groups


def _names(part: str, name: str) -> bool:
    """Return whether a name means a part, or one of its terminals."""
    return same_thing(part, name) or set(part.lower().split()) <= set(name.lower().split())
