"""A planner without a model: it follows the task's wording, and explores for what it lacks."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from hierwrap.core.scene import Situations
from hierwrap.envs.scienceworld.action_parser import ROOMS, same_thing
from hierwrap.envs.scienceworld.memory import Memory

_FOCUS = re.compile(r"(?:First|Next|Then), focus on (?:the |an? )?([^.]+)\.")
_DELIVER = re.compile(r"move it to the (\w+ box) in the ([\w ]+)\.")
_UNNAMED = ("thing", "substance", "seed", "animal")
_FINISH = "finish the task"


class RulePlanner:
    """Leads an executor one room at a time, from the task's text and the doors seen so far.

    It knows no science and no floor plan. A step that needs either is passed on as free text.
    """

    source = "rule"

    def plan(self, situations: Situations) -> list[str]:
        return [_next_subgoal(situation.info["memory"]) for situation in situations]


def first_door(doors: Mapping[str, Sequence[str]], start: str, goals: Sequence[str]) -> str | None:
    """Return the first room on a shortest way from ``start`` to any of the other rooms."""
    queue = deque((door, door) for door in doors.get(start, ()))
    seen = {start}
    while queue:
        first, room = queue.popleft()
        if room not in seen:
            if room in goals:
                return first
            seen.add(room)
            queue.extend((first, door) for door in doors.get(room, ()))
    return None


def _next_subgoal(memory: Memory) -> str:
    focused = [deed.thing for deed in memory.deeds if deed.verb == "focus on"]
    if pending := _FOCUS.findall(memory.task)[len(focused) :]:
        return _approach(memory, pending[0]) or f"focus on {pending[0]}"
    if focused and (delivery := _DELIVER.search(memory.task)):
        box, room = delivery.groups()
        if memory.room.name == room:
            return f"put {focused[-1]} in {box}"
        if any(same_thing(thing.name, focused[-1]) for thing in memory.held):
            return _walk(memory, [room])
        return f"take {focused[-1]}"
    return _FINISH


def _approach(memory: Memory, name: str) -> str | None:
    """Return the way toward a thing, or ``None`` when it is time to focus on it."""
    named_rooms = [room for room in ROOMS if room in memory.task]
    if name.split()[0] in _UNNAMED:
        arrived = not named_rooms or memory.room.name in named_rooms
        return None if arrived else _walk(memory, named_rooms)
    if any(same_thing(thing.name, name) for thing in memory.in_reach):
        return None
    seen_in = [
        room.name
        for room in memory.visited.values()
        if any(same_thing(thing.name, name) for thing in room.things)
    ]
    return _walk(memory, seen_in or [room for room in named_rooms if room not in memory.visited])


def _walk(memory: Memory, rooms: Sequence[str]) -> str:
    doors = {name: room.doors for name, room in memory.visited.items()}
    unvisited = [room for room in ROOMS if room not in memory.visited]
    here = memory.room.name
    door = first_door(doors, here, rooms) or first_door(doors, here, unvisited)
    return f"go to {door}" if door else _FINISH
