"""The subgoals and the actions that an agent can form from what it has observed.

The simulator's list of valid actions is slow to make, and names things that the agent has not seen.

A `Memory` holds what the agent has observed. Its ``effects`` are what the latest actions achieved,
and print as subgoals. The things ``in_reach`` are those in the inventory and in the room. Its
``choices`` are the readings of an ambiguous action, while the simulator waits for one's number.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.parsing import ROOMS, ActionEffect, Thing, read_subgoal

# These four sort things by their names. A vessel is what things can be put in ("metal pot"). A
# switched thing can be activated ("stove"). A polarized part has an anode and a cathode ("red light
# bulb"). A readable thing holds a text ("recipe").
_VESSEL = re.compile(r"\b(?:box|pot|cup|bowl|jug|sink|stove|oven|freezer|fridge|furnace|plane)\b")
_SWITCHED = re.compile(r"\b(?:stove|oven|sink|furnace|stopwatch|generator|switch)$")
_POLARIZED = re.compile(r"\b(?:battery|bulb|motor|buzzer|generator|panel)$")
_READABLE = re.compile(r"\b(?:recipe|instructions)\b")
_CONNECTION = re.compile(r"connect (.+) to (.+)")  # "connect battery anode to red wire terminal 1"
_VESSELS_PER_THING = 2


def subgoal_options(memory: Memory, limit: int = 32) -> list[str]:
    """Return up to ``limit`` subgoals, without those that the memory's effects show as done.

    Those about rooms come first, then those about things that the task mentions, and then the rest.
    """
    known_rooms = {door for room in memory.visited.values() for door in room.doors}
    options = [
        f"go to {room}"
        for room in ROOMS
        if room != memory.room.name and (room in known_rooms or room in memory.task)
    ]

    held = _names(memory, memory.held)
    vessels = [name for name in _names(memory, memory.room.things) if _VESSEL.search(name)]
    for name in _names(memory, memory.in_reach):
        options.append(f"focus on {name}")
        if _SWITCHED.search(name):
            options.append(f"activate {name}")
        if _READABLE.search(name):
            options.append(f"read {name}")
        if "thermometer" in held and name in memory.task:
            options.append(f"measure {name}")
        if name in held:
            options += [f"put {name} in {vessel}" for vessel in vessels[:_VESSELS_PER_THING]]
        elif not _SWITCHED.search(name):
            options.append(f"take {name}")

    done = {str(effect) for effect in memory.effects}
    return [option for option in options if option not in done][:limit]


def action_options(memory: Memory) -> list[str | None]:
    """Return the actions that can be formed now. ``None`` marks an index that is not available.

    Waiting, looking and each door have fixed indices at the start, so that a policy can learn them
    by index. After an ambiguous action, only the numbers of its choices are offered.
    """
    if memory.choices:
        return [str(number) for number in range(len(memory.choices))]
    room = memory.room
    closed_doors = set(room.doors) - set(room.open_doors)
    opening = [f"open door to {name}" if name in closed_doors else None for name in ROOMS]
    walking = [f"go to {name}" if name in room.open_doors else None for name in ROOMS]
    with_things = dict.fromkeys([*_handling(memory), *_wiring(memory), *_moving(memory)])
    return ["wait1", "look around", *opening, *walking, *with_things]


def candidates(obs: object, info: dict[str, Any]) -> list[str | None]:
    """Return `action_options` for a step, as the wrapper for discrete actions asks for them."""
    return action_options(info["memory"])


def executor_options(memory: Memory, subgoal: str) -> list[str]:
    """Return every action that a language model may write, in each of its wordings.

    A wrong ``focus on`` fails the task, so under a subgoal only the one asked for is offered.
    """
    actions = [action for action in action_options(memory) if action]
    if memory.choices:
        return actions

    names = _names(memory, memory.in_reach)
    containers = {thing.inside for thing in memory.in_reach}
    vessels = [name for name in names if _VESSEL.search(name)]
    for name in names:
        if name in subgoal or name in containers:
            actions += [f"move {name} to {vessel}" for vessel in vessels if vessel != name]
    # A connection may name its two ends in either order.
    actions += [_CONNECTION.sub(r"connect \2 to \1", action) for action in actions]
    actions = list(dict.fromkeys(actions))

    wanted = read_subgoal(subgoal)
    if wanted is None:
        return actions
    return [action for action in actions if not _is_wrong_focus(action, wanted)]


def _is_wrong_focus(action: str, wanted: ActionEffect) -> bool:
    if not action.startswith("focus on"):
        return False
    effect = read_subgoal(action)
    return effect is not None and not effect.fulfils(wanted)


def _names(memory: Memory, things: Iterable[Thing]) -> list[str]:
    """Return the distinct names of things, those that the task mentions first."""
    names = dict.fromkeys(thing.name for thing in things)
    return sorted(names, key=lambda name: name not in memory.task)


def _handling(memory: Memory) -> Iterator[str]:
    """Offer the actions that have one object."""
    held = _names(memory, memory.held)
    states = {thing.name: thing.state for thing in memory.in_reach}
    for name in _names(memory, memory.in_reach):
        yield f"focus on {name}"
        yield f"drop {name}" if name in held else f"pick up {name}"
        if states[name] == "closed":
            yield f"open {name}"
        if _SWITCHED.search(name):
            yield f"deactivate {name}" if states[name] == "on" else f"activate {name}"
        if _READABLE.search(name):
            yield f"read {name}"
        if "thermometer" in held and name != "thermometer":
            yield f"use thermometer on {name}"


def _wiring(memory: Memory) -> Iterator[str]:
    """Offer to connect each wire's first free end to each free terminal of a part."""
    used = set(memory.used_terminals)
    names = _names(memory, memory.room.things)
    wires = [name for name in names if name.endswith(" wire")]
    parts = [name for name in names if _POLARIZED.search(name) or name in memory.task]
    for wire in wires:
        wire_ends = _free_terminals(wire, used)
        if not wire_ends:
            continue
        for part in parts:
            for terminal in _free_terminals(part, used):
                yield f"connect {wire_ends[0]} to {terminal}"


def _free_terminals(name: str, used: set[str]) -> list[str]:
    """Return a part's unconnected terminals, named as in an action: "battery anode".

    ``used`` names them as the simulator's reports do: "anode on battery".
    """
    terminals = ("anode", "cathode") if _POLARIZED.search(name) else ("terminal 1", "terminal 2")
    return [f"{name} {terminal}" for terminal in terminals if f"{terminal} on {name}" not in used]


def _moving(memory: Memory) -> Iterator[str]:
    """Offer to move what is held, or was last focused on, into each vessel, and to mix vessels."""
    names = _names(memory, memory.in_reach)
    vessels = [name for name in names if _VESSEL.search(name)]
    movable = _names(memory, memory.held)
    if memory.focused and memory.focused[-1] in names:
        movable.insert(0, memory.focused[-1])

    for name in movable:
        for vessel in vessels:
            if vessel == name:
                continue
            yield f"move {name} to {vessel}"
            if name in vessels:
                yield f"pour {name} into {vessel}"

    containers = {thing.inside for thing in memory.in_reach}
    for vessel in vessels:
        if vessel in containers:
            yield f"mix {vessel}"
