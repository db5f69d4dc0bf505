"""When a subgoal counts as reached, and when an executor counts as stuck.

`reached`, `meaning` and `stuck` are the functions that the hierarchy takes. They read only the
agent's `Memory`, and never the simulator's hidden state.

The memory is what has been parsed from the episode's observations. An *effect* is a verb with its
direct object, ``thing``, and its indirect object, ``target``. It stands both for what an action
achieved and for what a subgoal asks for. *Free text* is a subgoal that cannot be read as an effect.

An electrical *part*, such as "battery", has *terminals*, such as "anode on battery". A *link* is a
pair of terminals that the agent has connected.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hierwrap.envs.scienceworld.memory import Link, Memory
from hierwrap.envs.scienceworld.parsing import (
    CIRCUIT,
    ActionEffect,
    part_of,
    read_subgoal,
    same_thing,
)


def reached(subgoal: str, obs: object, info: dict[str, Any]) -> bool:
    """Return whether the agent has seen a subgoal come true, without failing the task."""
    return info["score"] >= 0 and holds(str(subgoal), info["memory"])


def meaning(subgoal: str, obs: object, info: dict[str, Any]) -> str:
    """Return what a subgoal has achieved, so that a new wording of it earns no second reward.

    A subgoal that only a user's ``reached`` can check stands for itself.
    """
    return str(achievement(str(subgoal), info["memory"]) or subgoal)


def stuck(obs: object, info: dict[str, Any]) -> bool:
    """Return whether the last step revealed a loop that was not known already.

    A loop is an action, other than waiting or measuring, that keeps giving the same observation.
    """
    return info["memory"].in_new_loop


def holds(subgoal: str, memory: Memory) -> bool:
    """Return whether a subgoal is true now, or was done by the last action. Free text never is.

    >>> holds("Go kitchen", Memory("").after("go to kitchen", "You move to the kitchen."))
    True
    """
    return achievement(subgoal, memory) is not None


def achievement(subgoal: str, memory: Memory) -> ActionEffect | None:
    """Return the effect that makes a subgoal hold, with things named as the simulator names them.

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
        return _connection(wanted, memory)
    if wanted.verb == "take":
        for thing in memory.held:
            if same_thing(thing.name, wanted.thing):
                return ActionEffect("take", thing.name)
    if memory.effect and memory.effect.fulfils(wanted):
        # The note is what the action revealed, such as a temperature, and not what it achieved.
        return replace(memory.effect, note="")
    return None


def _connection(wanted: ActionEffect, memory: Memory) -> ActionEffect | None:
    """Return the connection of the wanted parts, or ``None`` if they are not joined.

    A circuit must also be closed, so that every part in it has two terminals in use.
    """
    wants_circuit = wanted.target == CIRCUIT
    names = wanted.thing.replace(" and ", ", ").split(", ")
    if not wants_circuit:
        names.append(wanted.target)
    terminals_in_use = Counter(part_of(terminal) for terminal in set(memory.used_terminals))

    for component in _connected_components(memory.links):
        parts_by_name = [{part for part in component if _means(name, part)} for name in names]
        if not all(parts_by_name):  # Some name means no part of this component.
            continue
        if not wants_circuit:
            return ActionEffect("connect", ", ".join(sorted(set.union(*parts_by_name))))
        if all(terminals_in_use[part] > 1 for part in component):
            return ActionEffect("connect", ", ".join(sorted(component)), CIRCUIT)
    return None


def _connected_components(links: Sequence[Link]) -> list[set[str]]:
    """Return the sets of parts that the links join, directly or through other parts."""
    components: list[set[str]] = []
    for link in links:
        parts = {part_of(terminal) for terminal in link}
        touching = [component for component in components if component & parts]
        components = [component for component in components if not component & parts]
        components.append(parts.union(*touching))
    return components


def _means(name: str, part: str) -> bool:
    """Return whether a name means a part, or one of its terminals."""
    return same_thing(part, name) or set(part.lower().split()) <= set(name.lower().split())
