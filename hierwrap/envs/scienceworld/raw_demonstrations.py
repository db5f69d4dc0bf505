"""ScienceWorld demonstrations for models whose prompts hold only the game's unprocessed text.

A *view* is a format of the prompt (see ``docs/methods/multi2.md``). The *prepared* view lists the
room and its doors in every prompt. A *raw* view does not, so here the expert looks around before it
uses anything that it has not been told about.

``HOUSE`` maps each room to its neighbours. A step is ``done`` if it is the last of its subgoal. A
``Recorder`` plays actions and keeps them as steps, and is ``over`` once its episode has ended.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from hierwrap.core.episodes import Episode, Recorder, Step
from hierwrap.envs.scienceworld import melting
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
# Captures the container that a subgoal puts or pours something into.
_INTO_VESSEL = re.compile(r"(?:put|pour) .* in (flower pot \d+|jug|bowl|cup containing nothing)")
# A task of measuring or testing is answered by choosing a box: "If ..., place it in the red box".
_CONDITION_AND_BOX = re.compile(r"If (.+?), (?:place it in|focus on) the (\w+ box)")
_BULB_STATE = re.compile(r"bulb, which is (on|off)")
_WIRE = re.compile(r"\w+ wire")
_TOUR_STOPS = 4
# The action "wait" lets this many of the simulator's time steps pass.
_TICKS_IN_A_WAIT = 10
# This many waiting subgoals in a row are merged, and so are this many measurements.
_MIN_WAITS_TO_MERGE = 5
_MIN_READINGS_TO_MERGE = 3

_Segment = list[Step]
"""The steps of one subgoal."""


def with_looks(env: ScienceWorld, demo: Episode) -> Episode | None:
    """Replay a demonstration, adding the "look" actions that an agent with a raw view needs.

    Return the new episode, or ``None`` if it does not reach the full score of 100. A task about a
    melting point also gives ``None`` if its answer does not follow from the last reading.
    """
    segments = _segments(demo)
    if melting.asks_for_melting_point(demo):
        return _with_melting_experiment(env, demo, segments)

    # Merging waits changes the timing, which may fail the task. The original timing is tried next.
    for attempt in (_with_long_waits(segments), segments):
        replayed = _replay(env, demo, attempt).episode(demo.kind, demo.subgoal_source)
        if replayed.score == 100:
            return _with_reason(replayed)
    return None


def tour_with_looks(
    env: ScienceWorld, task: str, variation: int, rng: np.random.Generator
) -> Episode:
    """Walk to a few random rooms, with a subgoal for each room and a look before each walk.

    The episode demonstrates navigation alone, and does not try to solve the task.

    Args:
        task: The name of the ScienceWorld task to reset to.
        variation: The number of that task's instance.
    """
    recorder = start_recording(env, task, variation)
    for room in rng.choice(list(HOUSE), _TOUR_STOPS).tolist():
        _walk(recorder, room)
    return recorder.episode("tour")


def _segments(demo: Episode) -> list[_Segment]:
    """Group the steps by subgoal. An action that an executor cannot guess becomes a subgoal.

    Such an action ends its segment, and the earlier steps of the segment get that subgoal too.
    """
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
    """Shorten the stretches in which the expert only lets time pass.

    A long run of waiting or measuring subgoals is replaced by enough "wait" actions to pass the
    same time. If the run has measurements (*readings*), the last is kept, after the waits. The
    earlier ones may name a substance in a state that it has left by then.
    """
    shortened = []
    for passes_time, group in groupby(segments, _passes_time):
        run = list(group)
        readings = [segment for segment in run if segment[-1].subgoal.startswith("measure")]
        if readings:
            is_long = len(readings) >= _MIN_READINGS_TO_MERGE
        else:
            is_long = len(run) >= _MIN_WAITS_TO_MERGE
        if not (passes_time and is_long):
            shortened += run
            continue
        actions = [step.action for segment in run for step in segment]
        ticks = sum(_TICKS_IN_A_WAIT if action == "wait" else 1 for action in actions)
        for _ in range(math.ceil(ticks / _TICKS_IN_A_WAIT)):
            shortened.append([Step(action="wait", observation="", subgoal="wait", done=True)])
        shortened += readings[-1:]
    return shortened


def _passes_time(segment: _Segment) -> bool:
    return segment[-1].subgoal.startswith(("measure", "wait"))


def _with_melting_experiment(
    env: ScienceWorld, demo: Episode, segments: list[_Segment]
) -> Episode | None:
    """Play the subgoals again, with `melting.run_experiment` in place of the last readings."""
    end = len(segments)
    while end and not _passes_time(segments[end - 1]):
        end -= 1
    start = end
    while start and _passes_time(segments[start - 1]):
        start -= 1
    last_steps = [segment[-1] for segment in segments[start:end]]
    readings = [step for step in last_steps if step.subgoal.startswith("measure")]
    if not readings:
        return None

    recorder = _replay(env, demo, _with_long_waits(segments[:start]))
    if not melting.run_experiment(recorder, readings[0], readings[-1], answer=demo.steps[-1]):
        return None
    _play(recorder, segments[end:])
    replayed = recorder.episode(demo.kind, demo.subgoal_source)
    return _with_reason(replayed) if replayed.score == 100 else None


def _replay(env: ScienceWorld, demo: Episode, segments: list[_Segment]) -> Recorder:
    """Start the demonstration's variation, and play these of its subgoals."""
    recorder = start_recording(env, demo.task, demo.variation)
    # Every episode opens with a walk, so that the planner need not know the room that it starts in.
    if not segments[0][0].subgoal.startswith("go to "):
        _walk(recorder, recorder.memory.room.name)
    _play(recorder, segments)
    return recorder


def _play(recorder: Recorder, segments: list[_Segment]) -> None:
    """Play subgoals, with a look before each one that depends on what is in sight."""
    # A name that occurs in this text is known to the agent, and needs no look.
    text_so_far = recorder.memory.task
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


def _look_before(subgoal: str, text_so_far: str, memory: Memory) -> str | None:
    """Return the "look" action to take before a subgoal, or ``None`` if none is needed.

    Args:
        text_so_far: The task's description, and the subgoals and observations read since.
        memory: What the agent has observed, including which terminals it has wired together.
    """
    bulbs = [
        part_of(terminal) for terminal in memory.used_terminals if terminal.endswith("light bulb")
    ]
    # In a test of conductivity, whether the wired bulb is lit tells which box the object goes in.
    if bulbs and subgoal.startswith("put "):
        return f"look at {bulbs[0]}"
    vessel = _INTO_VESSEL.match(subgoal)
    if vessel and vessel[1] not in text_so_far:
        return _LOOK

    wanted = read_subgoal(subgoal)
    if wanted is None or wanted.verb not in ("focus on", "take", "connect"):
        return None
    wire = _WIRE.search(subgoal)
    name = wire[0] if wire else wanted.thing
    if name in text_so_far or _FIXTURES.fullmatch(name):
        return None
    if same_thing(name, subject(memory.task)):  # The task is about this thing, by another name.
        return None
    return _LOOK


def _with_reason(demo: Episode) -> Episode:
    """Prefix the last subgoal with its reasoning, if that subgoal answers by choosing a box.

    For example, "put fork in red box" becomes "seeing off, it is electrically nonconductive, so put
    fork in red box". A small planner can learn each link of this chain of thought, from the finding
    to the task's condition to the box. If it is taught the box alone, it guesses.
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
    """Record the subgoal "go to ROOM": look around, and then follow a shortest route to the room.

    Each door on the route is opened, even if it is open already.
    """
    actions = [_LOOK]
    next_room = first_door(HOUSE, recorder.memory.room.name, [room])
    if next_room is None:
        # The agent is in the room already, which the executor learns only from the first look.
        # A second look is therefore the action with which it declares the subgoal done.
        actions.append(_LOOK)
    while next_room is not None:
        actions += [f"open door to {next_room}", f"go to {next_room}"]
        next_room = first_door(HOUSE, next_room, [room])

    for number, action in enumerate(actions, 1):
        if not recorder.over:
            recorder.act(action, f"go to {room}", done=number == len(actions))
