"""Demonstrations for models that read only the game's words.

The prepared view shows the room and its doors for free. Here the expert must look for itself.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from hierwrap.core.episodes import Episode, Recorder, Step
from hierwrap.envs.scienceworld.action_parser import read_report, read_subgoal, same_thing
from hierwrap.envs.scienceworld.demonstrations import HOUSE, record
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory, owner
from hierwrap.envs.scienceworld.prompts import subject
from hierwrap.envs.scienceworld.rule import first_door

_LOOK = "look around"
_FIXTURES = re.compile(r"thermometer|metal pot|stopwatch|battery|solar panel|shovel|soil|jug|water")
_OWN_SUBGOAL = re.compile(r"connect |wait|pour |close |open (?!door to )|focus on .* stage ")
_VESSEL = re.compile(r"(?:put|pour) .* in (flower pot \d+|jug|bowl|cup containing nothing)")
_BRANCH = re.compile(r"If (.+?), (?:place it in|focus on) the (\w+ box)")
_BULB_STATE = re.compile(r"bulb, which is (on|off)")
_TOUR_STOPS = 4
_MOVES_IN_A_WAIT = 10
_LONG_PAUSE = 5


def with_looks(env: ScienceWorld, demo: Episode) -> Episode | None:
    """Play a demonstration again for the raw view. ``None`` if it then no longer scores 100."""
    for subgoals in (_with_long_waits(_subgoals(demo)), _subgoals(demo)):
        if (shown := _replay(env, demo, list(subgoals))).score == 100:
            return _with_reason(shown)
    return None


def tour_with_looks(
    env: ScienceWorld, task: str, variation: int, rng: np.random.Generator
) -> Episode:
    """Walk to a few random rooms, with a subgoal for each room and a look before each walk."""
    recorder = record(env, task, variation)
    for room in rng.choice(list(HOUSE), _TOUR_STOPS).tolist():
        _walk(recorder, room)
    return recorder.episode("tour")


def _subgoals(demo: Episode) -> Iterator[list[Step]]:
    """Group the steps. What an executor cannot guess, such as a wire or a lid, is a subgoal."""
    steps: list[Step] = []
    for step in demo.steps:
        if _OWN_SUBGOAL.match(step.action):
            step = replace(step, subgoal=step.action, done=True)
        steps.append(step)
        if step.done:
            yield [replace(own, subgoal=step.subgoal) for own in steps]
            steps = []


def _with_long_waits(subgoals: Iterator[list[Step]]) -> Iterator[list[Step]]:
    """Replace a long run of readings, or of single ticks, by waits and at most one reading."""
    for passes_time, group in groupby(
        subgoals, lambda s: s[-1].subgoal.startswith(("measure", "wait"))
    ):
        run = list(group)
        readings = [steps for steps in run if steps[-1].subgoal.startswith("measure")]
        if passes_time and (len(readings) > 2 or (not readings and len(run) >= _LONG_PAUSE)):
            moves = sum(_MOVES_IN_A_WAIT if s.action == "wait" else 1 for own in run for s in own)
            wait = [Step("wait", "", subgoal="wait", done=True)]
            run = [wait] * math.ceil(moves / _MOVES_IN_A_WAIT) + readings[:1]
        yield from run


def _replay(env: ScienceWorld, demo: Episode, subgoals: list[list[Step]]) -> Episode:
    """Play the subgoals again, with a look before each one that depends on what is in sight."""
    recorder = record(env, demo.task, demo.variation)
    told = demo.description
    if not subgoals[0][0].subgoal.startswith("go to "):
        _walk(recorder, recorder.memory.room.name)
    for steps in subgoals:
        subgoal = steps[0].subgoal
        if not recorder.over and (look := _look_before(subgoal, told, recorder.memory)):
            recorder.act(look, look, done=True)
            told += recorder.memory.observation
        if subgoal.removeprefix("go to ") in HOUSE:
            _walk(recorder, subgoal.removeprefix("go to "))
            continue
        for step in steps:
            if not recorder.over:
                recorder.act(step.action, subgoal, step.done)
        told += subgoal + recorder.memory.observation
    return recorder.episode(demo.kind, demo.subgoal_source)


def _look_before(subgoal: str, told: str, memory: Memory) -> str | None:
    bulbs = [owner(end) for link in memory.links for end in link if end.endswith("light bulb")]
    if bulbs and subgoal.startswith("put "):
        return f"look at {bulbs[0]}"
    if (vessel := _VESSEL.match(subgoal)) and vessel[1] not in told:
        return _LOOK
    if not (deed := read_subgoal(subgoal)) or deed.verb not in ("focus on", "take", "connect"):
        return None
    name = wire[0] if (wire := re.search(r"\w+ wire", subgoal)) else deed.thing
    is_known = name in told or _FIXTURES.fullmatch(name) or same_thing(name, subject(memory.task))
    return None if is_known else _LOOK


def _with_reason(demo: Episode) -> Episode:
    """Put the latest finding, and the task's own condition, before the subgoal that picks a box.

    A small planner learns each of these short steps. Taught the box alone, it guesses.
    """
    verdict = demo.steps[-1].subgoal
    conditions = [c for c, box in _BRANCH.findall(demo.description) if verdict.endswith(box)]
    if not conditions:
        return demo
    readings = [s for s in demo.steps if s.action.startswith(("look at ", "use "))]
    finding = _finding(readings[-1]) if readings else ""
    reason = f"seeing {finding}, {conditions[0]}" if finding else conditions[0]
    reasoned = {verdict: f"{reason}, so {verdict}"}
    steps = (replace(s, subgoal=reasoned.get(s.subgoal, s.subgoal)) for s in demo.steps)
    return replace(demo, steps=tuple(steps))


def _finding(step: Step) -> str:
    """Return the temperature or the bulb's state that a step shows, or "" if neither."""
    if (deed := read_report(step.action, step.observation)) and deed.verb == "measure":
        return deed.note
    return state[1] if (state := _BULB_STATE.search(step.observation)) else ""


def _walk(recorder: Recorder, room: str) -> None:
    """Look where this is, and then open each door on the way, be it open or not."""
    subgoal = f"go to {room}"
    actions, here = [_LOOK], recorder.memory.room.name
    while door := first_door(HOUSE, here, [room]):
        actions, here = [*actions, f"open door to {door}", f"go to {door}"], door
    actions = actions if len(actions) > 1 else [_LOOK, _LOOK]
    for number, action in enumerate(actions, 1):
        if not recorder.over:
            recorder.act(action, subgoal, done=number == len(actions))
