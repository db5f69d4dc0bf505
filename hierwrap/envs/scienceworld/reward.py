"""When a subgoal counts as reached, and when an executor counts as stuck."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from hierwrap.envs.scienceworld.action_parser import CIRCUIT, Deed, read_subgoal, same_thing
from hierwrap.envs.scienceworld.memory import Memory, owner

Links = Sequence[tuple[str, str]]


def reached(subgoal: str, obs: Any, info: dict[str, Any]) -> bool:
    """Return whether the agent has seen a subgoal come true, without failing the task."""
    return info["score"] >= 0 and holds(str(subgoal), info["memory"])


def stuck(obs: Any, info: dict[str, Any]) -> bool:
    return info["memory"].looping


def holds(subgoal: str, memory: Memory) -> bool:
    """Return whether a subgoal is true now, or was done by the last action. Free text never is.

    >>> holds("Go kitchen", Memory("").after("go to kitchen", "You move to the kitchen."))
    True
    """
    wanted = read_subgoal(subgoal)
    if wanted is None:
        return False
    if wanted.verb == "go to":
        return memory.room.name == wanted.thing
    if wanted.verb == "connect":
        return _wired(wanted, memory.links)
    if wanted.verb == "take" and any(same_thing(t.name, wanted.thing) for t in memory.held):
        return True
    return memory.deed is not None and memory.deed.fulfils(wanted)


def _wired(wanted: Deed, links: Links) -> bool:
    """Return whether the named things are joined; for a circuit, with no loose end."""
    closed = wanted.target == CIRCUIT
    names = wanted.thing.replace(" and ", ", ").split(", ") + ([] if closed else [wanted.target])
    used = Counter(owner(terminal) for terminal in {end for link in links for end in link})
    return any(
        all(any(_names(part, name) for part in group) for name in names)
        and (not closed or all(used[part] > 1 for part in group))
        for group in _groups(links)
    )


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
