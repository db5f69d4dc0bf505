"""Demonstrations for models that read only the game's words.

The prepared view lists the room and its doors in every prompt. A raw view does not, so here the
expert looks around before it uses anything that it has not been told about.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from hierwrap.core.episodes import Episode, Recorder, Step
from hierwrap.envs.scienceworld.demonstrations import HOUSE, start_recording
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.parsing import part_of, read_report, read_subgoal, same_thing
from hierwrap.envs.scienceworld.planning import first_door
from hierwrap.envs.scienceworld.prompts import subject

_LOOK = "look around"
# Every house has these in the same place, so a model can learn to use them without a look.
_FIXTURES = re.compile(r"thermometer|metal pot|stopwatch|battery|solar panel|shovel|soil|jug|water")
# An executor could not guess these actions from a wider subgoal.
_UNGUESSABLE = re.compile(r"connect |wait|pour |close |open (?!door to )|focus on .* stage ")
_INTO_VESSEL = re.compile(r"(?:put|pour) .* in (flower pot \d+|jug|bowl|cup containing nothing)")
_CONDITION_AND_BOX = re.compile(r"If (.+?), (?:place it in|focus on) the (\w+ box)")
_BULB_STATE = re.compile(r"bulb, which is (on|off)")
_WIRE = re.compile(r"\w+ wire")
_TOUR_STOPS = 4
_MOVES_IN_A_WAIT = 10
_LONG_PAUSE = 5

_Segment = list[Step]
"""The steps of one subgoal."""


def with_looks(env: ScienceWorld, demo: Episode) -> Episode | None:
    """Play a demonstration again for a raw view. Return ``None`` if it then scores below 100."""
    segments = _segments(demo)
    for attempt in (_with_long_waits(segments), segments):
        replayed = _replay(env, demo, attempt)
        if replayed.score == 100:
            return _with_reason(replayed)
    return None


def tour_with_looks(
    env: ScienceWorld, task: str, variation: int, rng: np.random.Generator
) -> Episode:
    """Walk to a few random rooms, with a subgoal for each room and a look before each walk."""
    recorder = start_recording(env, task, variation)
    for room in rng.choice(list(HOUSE), _TOUR_STOPS).tolist():
        _walk(recorder, room)
    return recorder.episode("tour")


def _segments(demo: Episode) -> list[_Segment]:
    """Group the steps by subgoal. An action that an executor cannot guess becomes a subgoal."""
    segments = []
    pending = []
    for step in demo.steps:
        if _UNGUESSABLE.match(step.action):
            step = replace(step, subgoal=step.action, done=True)
        pending.append(step)
        if step.done:
            segments.append([replace(earlier, subgoal=step.subgoal) for earlier in pending])
            pending = []
    return segments


def _with_long_waits(segments: Iterable[_Segment]) -> list[_Segment]:
    """Replace a long run of readings, or of single ticks, by waits and at most one reading."""
    shortened = []
    for passes_time, group in groupby(segments, _passes_time):
        run = list(group)
        readings = [segment for segment in run if segment[-1].subgoal.startswith("measure")]
        is_long = len(readings) > 2 if readings else len(run) >= _LONG_PAUSE
        if not (passes_time and is_long):
            shortened += run
            continue
        actions = [step.action for segment in run for step in segment]
        moves = sum(_MOVES_IN_A_WAIT if action == "wait" else 1 for action in actions)
        for _ in range(math.ceil(moves / _MOVES_IN_A_WAIT)):
            shortened.append([Step("wait", "", subgoal="wait", done=True)])
        shortened += readings[:1]
    return shortened


def _passes_time(segment: _Segment) -> bool:
    return segment[-1].subgoal.startswith(("measure", "wait"))


def _replay(env: ScienceWorld, demo: Episode, segments: list[_Segment]) -> Episode:
    """Play the subgoals again, with a look before each one that depends on what is in sight."""
    recorder = start_recording(env, demo.task, demo.variation)
    # Every episode opens with a walk, so that the planner need not know the room that it starts in.
    if not segments[0][0].subgoal.startswith("go to "):
        _walk(recorder, recorder.memory.room.name)

    text_so_far = demo.description
    for segment in segments:
        subgoal = segment[0].subgoal
        look = _look_before(subgoal, text_so_far, recorder.memory)
        if look and not recorder.over:
            recorder.act(look, subgoal=look, done=True)
            text_so_far += recorder.memory.observation
        room = subgoal.removeprefix("go to ")
        if room in HOUSE:
            _walk(recorder, room)
            continue
        for step in segment:
            if not recorder.over:
                recorder.act(step.action, subgoal, step.done)
        text_so_far += subgoal + recorder.memory.observation
    return recorder.episode(demo.kind, demo.subgoal_source)


def _look_before(subgoal: str, text_so_far: str, memory: Memory) -> str | None:
    """Return the look that shows what a subgoal depends on, unless the agent has read that."""
    bulbs = [part_of(end) for end in memory.used_terminals if end.endswith("light bulb")]
    if bulbs and subgoal.startswith("put "):  # The bulb tells which box is right.
        return f"look at {bulbs[0]}"
    vessel = _INTO_VESSEL.match(subgoal)
    if vessel and vessel[1] not in text_so_far:
        return _LOOK

    wanted = read_subgoal(subgoal)
    if wanted is None or wanted.verb not in ("focus on", "take", "connect"):
        return None
    wire = _WIRE.search(subgoal)
    name = wire[0] if wire else wanted.thing
    if name in text_so_far or _FIXTURES.fullmatch(name) or same_thing(name, subject(memory.task)):
        return None
    return _LOOK


def _with_reason(demo: Episode) -> Episode:
    """Put the latest finding, and the task's condition, before the subgoal that picks a box.

    A small planner learns each of these short steps. If it is taught the box alone, it guesses.
    """
    choice = demo.steps[-1].subgoal
    branches = _CONDITION_AND_BOX.findall(demo.description)
    conditions = [condition for condition, box in branches if choice.endswith(box)]
    if not conditions:
        return demo

    readings = [step for step in demo.steps if step.action.startswith(("look at ", "use "))]
    finding = _finding(readings[-1]) if readings else ""
    reason = f"seeing {finding}, {conditions[0]}" if finding else conditions[0]
    steps = [
        replace(step, subgoal=f"{reason}, so {choice}") if step.subgoal == choice else step
        for step in demo.steps
    ]
    return replace(demo, steps=tuple(steps))


def _finding(step: Step) -> str:
    """Return the temperature or the bulb's state that a step shows, or "" if it shows neither."""
    effect = read_report(step.action, step.observation)
    if effect and effect.verb == "measure":
        return effect.note
    state = _BULB_STATE.search(step.observation)
    return state[1] if state else ""


def _walk(recorder: Recorder, room: str) -> None:
    """Look which room this is, and then open each door on the way, whether it is open or not."""
    actions = [_LOOK]
    door = first_door(HOUSE, recorder.memory.room.name, [room])
    if door is None:  # Only after the first look can the executor know that it has arrived.
        actions.append(_LOOK)
    while door is not None:
        actions += [f"open door to {door}", f"go to {door}"]
        door = first_door(HOUSE, door, [room])

    for number, action in enumerate(actions, 1):
        if not recorder.over:
            recorder.act(action, f"go to {room}", done=number == len(actions))
