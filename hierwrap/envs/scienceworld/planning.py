"""The two ways to plan in ScienceWorld: a translator for a language model, and a rule."""

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from hierwrap.core.errors import check_choice, quote
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Rejection
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Ending, Plan
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.options import subgoal_options
from hierwrap.envs.scienceworld.parsing import ROOMS, read_subgoal, same_thing
from hierwrap.envs.scienceworld.prompts import full_planner_prompt, planner_prompt
from hierwrap.envs.text.raw_view import split_subgoals

PromptWriter = Callable[[Memory, str], str]
"""Returns the planner's prompt, given the memory and the subgoal just given up, which may be ""."""

PROMPTS: dict[str, PromptWriter] = {"short": planner_prompt, "full": full_planner_prompt}

_PROMPT_VERSION = 1
# The "thing" in "First, focus on the thing."
_FOCUS = re.compile(r"(?:First|Next|Then), focus on (?:the |an? )?([^.]+)\.")
# The box and the room in "move it to the red box in the kitchen."
_DELIVERY = re.compile(r"move it to the (\w+ box) in the ([\w ]+)\.")
# A name that starts with one of these words stands for a kind of thing, and not for one object.
_CATEGORIES = ("thing", "substance", "seed", "animal")
_FINISH = "finish the task"


class ScienceWorldTranslator:
    """Asks a model for the next subgoal, and puts subgoals of a known kind in their standard form.

    Args:
        prompt: ``"short"`` for small or fine-tuned models, ``"full"``, which explains the game,
            or a `PromptWriter`.
        constrain: Whether a model that can score options picks one of `subgoal_options`.
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
    """

    def __init__(
        self, prompt: str | PromptWriter = "full", *, constrain: bool = False, queue: bool = False
    ) -> None:
        if not callable(prompt):
            check_choice("prompt", prompt, PROMPTS)
            prompt = PROMPTS[prompt]
        self._write_prompt = prompt
        self._constrain = constrain
        self._queue = queue
        # The template is never sent to a model. It goes into a run's fingerprint.
        self.template = f"scienceworld {name_of(prompt)} {_PROMPT_VERSION} {constrain} {queue}"

    def prompt(self, situation: Situation) -> str:
        return self._write_prompt(situation.info["memory"], _given_up(situation))

    def choices(self, situation: Situation) -> list[str] | None:
        if not self._constrain:
            return None
        options = subgoal_options(situation.info["memory"])
        return [option for option in options if option != _given_up(situation)]

    def read(self, reply: str, situation: Situation) -> Plan:
        """Return a reply's subgoal, or with ``queue`` a list of them. It may raise `Rejection`."""
        # "Move the orange to the red box." becomes "put orange in red box". Free text is kept.
        subgoals = [str(read_subgoal(text) or text) for text in split_subgoals(reply)]
        if not self._queue and len(set(subgoals)) > 1:
            raise Rejection("It had several subgoals, where one was asked for.")
        if subgoals[0] == f"go to {situation.info['memory'].room.name}":
            raise Rejection(f"{quote(subgoals[0])} leads to the room that the agent is in.")
        return subgoals if self._queue else subgoals[0]


def _given_up(situation: Situation) -> str:
    """Return the previous subgoal if it ran out of steps or got stuck, and otherwise ""."""
    if situation.history and situation.history[-1].ending in (Ending.EXPIRED, Ending.STUCK):
        return str(situation.previous)
    return ""


class RulePlanner:
    """Leads an executor one room at a time, from the task's text and the doors seen so far.

    It knows no science and no floor plan. A step that needs either is passed on as free text.
    """

    source = "rule"

    def plan(self, situations: Situations) -> list[str]:
        return [_next_subgoal(situation.info["memory"]) for situation in situations]


def first_door(doors: Mapping[str, Sequence[str]], start: str, goals: Sequence[str]) -> str | None:
    """Return the first room on a shortest way from ``start`` to any goal other than itself.

    The result is ``None`` if no such goal can be reached.

    Args:
        doors: The neighbours of each room.

    >>> first_door({"a": ["b", "c"], "c": ["d"]}, "a", ["d"])
    'c'
    """
    # A breadth-first search, in which each entry is a way's first room and its last.
    queue = deque((door, door) for door in doors.get(start, ()))
    seen = {start}
    while queue:
        first, room = queue.popleft()
        if room in seen:
            continue
        if room in goals:
            return first
        seen.add(room)
        queue.extend((first, door) for door in doors.get(room, ()))
    return None


def _next_subgoal(memory: Memory) -> str:
    """Focus on each thing that the task names, and then carry the last one to its box."""
    focused = memory.focused
    still_to_focus = _FOCUS.findall(memory.task)[len(focused) :]
    if still_to_focus:
        name = still_to_focus[0]
        return _approach(memory, name) or f"focus on {name}"

    delivery = _DELIVERY.search(memory.task)
    if not focused or delivery is None:
        return _FINISH
    box, room = delivery.groups()
    if memory.room.name == room:
        return f"put {focused[-1]} in {box}"
    if any(same_thing(thing.name, focused[-1]) for thing in memory.held):
        return _walk_towards(memory, [room])
    return f"take {focused[-1]}"


def _approach(memory: Memory, name: str) -> str | None:
    """Return a subgoal that leads towards a thing, or ``None`` when it is time to focus on it."""
    named_rooms = [room for room in ROOMS if room in memory.task]
    if name.split()[0] in _CATEGORIES:  # The executor has to tell which thing is meant.
        has_arrived = not named_rooms or memory.room.name in named_rooms
        return None if has_arrived else _walk_towards(memory, named_rooms)
    if memory.can_reach(name):
        return None
    seen_in = [
        room.name
        for room in memory.visited.values()
        if any(same_thing(thing.name, name) for thing in room.things)
    ]
    unexplored = [room for room in named_rooms if room not in memory.visited]
    return _walk_towards(memory, seen_in or unexplored)


def _walk_towards(memory: Memory, rooms: Sequence[str]) -> str:
    """Return the next room on the way to any of the rooms. If no way is known, explore."""
    doors = {name: room.doors for name, room in memory.visited.items()}
    unvisited = [room for room in ROOMS if room not in memory.visited]
    here = memory.room.name
    door = first_door(doors, here, rooms) or first_door(doors, here, unvisited)
    return f"go to {door}" if door else _FINISH
