"""The subgoals and actions that an agent can form from what it has observed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hierwrap.envs.scienceworld.action_parser import ROOMS, Deed, read_subgoal
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.room_parser import Thing

_VESSEL = re.compile(r"\b(?:box|pot|cup|bowl|jug|sink|stove|oven|freezer|fridge|furnace|plane)\b")
_SWITCHED = re.compile(r"\b(?:stove|oven|sink|furnace|stopwatch|generator|switch)$")
_POLARIZED = re.compile(r"\b(?:battery|bulb|motor|buzzer|generator|panel)$")
_LINK = re.compile(r"connect (.+) to (.+)")
_WRITTEN = re.compile(r"\b(?:recipe|instructions)\b")


def subgoal_options(memory: Memory, limit: int = 32) -> list[str]:
    """Return subgoals that could be pursued next, those that the task mentions first."""
    known = {door for room in memory.visited.values() for door in room.doors}
    rooms = [r for r in ROOMS if r != memory.room.name and (r in known or r in memory.task)]
    here, held = _names(memory, memory.room.things), _names(memory, memory.held)
    options = [f"go to {room}" for room in rooms]
    for name in _names(memory, memory.in_reach):
        options.append(f"focus on {name}")
        options += [f"activate {name}"] if _SWITCHED.search(name) else []
        options += [f"read {name}"] if _WRITTEN.search(name) else []
        options += [f"measure {name}"] if "thermometer" in held and name in memory.task else []
        if name in held:
            options += [f"put {name} in {vessel}" for vessel in here if _VESSEL.search(vessel)][:2]
        elif not _SWITCHED.search(name):
            options.append(f"take {name}")
    done = set(map(str, memory.deeds))
    return [option for option in options if option not in done][:limit]


def action_options(memory: Memory) -> list[str | None]:
    """Return the actions that can be formed now; ``None`` marks a place that is empty for now.

    Waiting, looking and each door have fixed places at the start, so that a policy can learn them
    by index. After an ambiguous action, only the numbers of its choices are offered.
    """
    if memory.choices:
        return [str(number) for number in range(len(memory.choices))]
    room = memory.room
    closed = set(room.doors) - set(room.open_doors)
    return [
        "wait1",
        "look around",
        *(f"open door to {name}" if name in closed else None for name in ROOMS),
        *(f"go to {name}" if name in room.open_doors else None for name in ROOMS),
        *dict.fromkeys([*_handling(memory), *_wiring(memory), *_moving(memory)]),
    ]


def executor_options(memory: Memory, subgoal: str) -> list[str]:
    """Return every action that a language model may write, in each of its wordings.

    A wrong ``focus on`` fails the task, so under a subgoal only the one asked for is offered.
    """
    actions = [action for action in action_options(memory) if action]
    if memory.choices:
        return actions
    names = _names(memory, memory.in_reach)
    carriers = {thing.inside for thing in memory.in_reach}
    loads = [name for name in names if name in subgoal or name in carriers]
    actions += [f"move {a} to {b}" for a in loads for b in names if a != b and _VESSEL.search(b)]
    actions += [_LINK.sub(r"connect \2 to \1", action) for action in actions]
    asked = read_subgoal(subgoal)
    return [a for a in dict.fromkeys(actions) if not (asked and _strays(a, asked))]


def _strays(action: str, asked: Deed) -> bool:
    deed = read_subgoal(action) if action.startswith("focus on") else None
    return deed is not None and not deed.fulfils(asked)


def candidates(obs: Any, info: dict[str, Any]) -> list[str | None]:
    return action_options(info["memory"])


def _names(memory: Memory, things: Iterable[Thing]) -> list[str]:
    names = dict.fromkeys(thing.name for thing in things)
    return sorted(names, key=lambda name: name not in memory.task)


def _handling(memory: Memory) -> Iterator[str]:
    held = _names(memory, memory.held)
    states = {thing.name: thing.state for thing in memory.in_reach}
    for name in _names(memory, memory.in_reach):
        yield f"focus on {name}"
        yield f"drop {name}" if name in held else f"pick up {name}"
        if states[name] == "closed":
            yield f"open {name}"
        if _SWITCHED.search(name):
            yield f"deactivate {name}" if states[name] == "on" else f"activate {name}"
        if _WRITTEN.search(name):
            yield f"read {name}"
        if "thermometer" in held and name != "thermometer":
            yield f"use thermometer on {name}"


def _wiring(memory: Memory) -> Iterator[str]:
    """Offer each wire's first free end to every other free terminal."""
    used = {end for link in memory.links for end in link}
    names = _names(memory, memory.room.things)
    wires = [name for name in names if name.endswith(" wire")]
    parts = [name for name in names if _POLARIZED.search(name) or name in memory.task]
    for wire in wires:
        for own in _free_terminals(wire, used)[:1]:
            for part in parts:
                yield from (f"connect {own} to {end}" for end in _free_terminals(part, used))


def _free_terminals(name: str, used: set[str]) -> list[str]:
    ends = ("anode", "cathode") if _POLARIZED.search(name) else ("terminal 1", "terminal 2")
    return [f"{name} {end}" for end in ends if f"{end} on {name}" not in used]


def _moving(memory: Memory) -> Iterator[str]:
    """Offer to move what is held, or was focused on, into each vessel."""
    names = _names(memory, memory.in_reach)
    focused = [deed.thing for deed in memory.deeds if deed.verb == "focus on"][-1:]
    vessels = [name for name in names if _VESSEL.search(name)]
    for name in [*(n for n in focused if n in names), *_names(memory, memory.held)]:
        for vessel in vessels:
            if vessel != name:
                yield f"move {name} to {vessel}"
                if name in vessels:
                    yield f"pour {name} into {vessel}"
    filled = {thing.inside for thing in memory.in_reach}
    yield from (f"mix {vessel}" for vessel in vessels if vessel in filled)
