"""ScienceWorld for models that read only the game's words, and demonstrations that suit them.

The prepared view shows the room and its doors for free. Here the expert must look for itself.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from hierwrap.core.episodes import Episode, Job, Recorder, Step
from hierwrap.core.llm import LLM
from hierwrap.core.text_task import Augment
from hierwrap.envs.scienceworld.action_parser import read_subgoal, same_thing
from hierwrap.envs.scienceworld.demonstrations import HOUSE, record, spoil
from hierwrap.envs.scienceworld.memory import Memory, owner
from hierwrap.envs.scienceworld.prompts import subject
from hierwrap.envs.scienceworld.rule import first_door
from hierwrap.envs.scienceworld.task import ScienceWorldTask, shared_world
from hierwrap.wrappers.raw_text import RAW_PROMPTS, find_raw_prompts

_LOOK = "look around"
_FIXTURES = re.compile(r"thermometer|metal pot|stopwatch|battery|solar panel|shovel|soil|jug|water")
_COLOURS = ("red", "green", "blue", "orange", "yellow", "black", "purple", "violet")
_COLOURED = re.compile(rf"\b({'|'.join(_COLOURS)}) (box|wire|light bulb)")
_LONGEST_PLAN = 14
_TOUR_STOPS = 4
_MOVES_IN_A_WAIT = 10


def text_task(prompt: str = "short") -> ScienceWorldTask:
    return (RawScienceWorldTask if prompt in RAW_PROMPTS else ScienceWorldTask)(prompt)


class RawScienceWorldTask(ScienceWorldTask):
    def __init__(self, prompt: str) -> None:
        self.prompt, self.prompts = prompt, find_raw_prompts(prompt)
        shipped = {"planner": "scienceworld-raw-v1", "executor": "scienceworld-raw-executor-v1"}
        self.adapters = shipped if prompt == "raw-short" else {}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        for demo in super().demonstrate(job, [], rng, llm):
            for subgoals in (_with_long_waits(_subgoals(demo)), _subgoals(demo)):
                if (shown := _replay(demo, list(subgoals))).score == 100:
                    return [shown, *(spoil(shared_world(), shown, kind, rng) for kind in kinds)]
        return []

    def plans(self, subgoals: Sequence[str]) -> list[range]:
        """A plan runs up to a subgoal whose outcome has to be read."""
        ends = [0]
        for end, subgoal in enumerate(subgoals, 1):
            is_full = end == len(subgoals) or end - ends[-1] == _LONGEST_PLAN
            if is_full or subgoal.startswith(("look ", "measure ", "read ")):
                ends.append(end)
        return [range(*span) for span in pairwise(ends)]

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        return episode.is_demonstration

    def drills(self, count: int, seed: int) -> list[Episode]:
        rng, tours = np.random.default_rng(seed), []
        for variation in rng.choice(self.variations("find-plant", "train"), count).tolist():
            recorder = record(shared_world(), "find-plant", variation)
            for room in rng.choice(list(HOUSE), _TOUR_STOPS).tolist():
                _walk(recorder, room)
            tours.append(recorder.episode("tour"))
        return tours

    def skill(self, subgoal: str) -> str:
        return "go" if subgoal.startswith("go to ") else "other"

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        rename = super().augment(demonstrations)
        return rename and partial(_rename_and_recolour, rename)


def _rename_and_recolour(
    rename: Augment, episode: Episode, prompt: str, rng: np.random.Generator
) -> Callable[[str], str]:
    colours = dict(zip(_COLOURS, rng.permutation(_COLOURS), strict=True))
    renamed = rename(episode, prompt, rng)
    return lambda text: _COLOURED.sub(lambda m: f"{colours[m[1]]} {m[2]}", renamed(text))


def _subgoals(demo: Episode) -> Iterator[list[Step]]:
    """Group the steps. An executor cannot guess a wire or count waits, so each is a subgoal."""
    steps: list[Step] = []
    for step in demo.steps:
        if step.action.startswith(("connect ", "wait", "pour ")):
            step = replace(step, subgoal=step.action, done=True)
        steps.append(step)
        if step.done:
            yield [replace(own, subgoal=step.subgoal) for own in steps]
            steps = []


def _with_long_waits(subgoals: Iterator[list[Step]]) -> Iterator[list[Step]]:
    """Replace a long run of thermometer readings by waits and one reading."""
    for passes_time, group in groupby(
        subgoals, lambda s: s[-1].subgoal.startswith(("measure", "wait"))
    ):
        run = list(group)
        readings = [steps for steps in run if steps[-1].subgoal.startswith("measure")]
        if passes_time and len(readings) > 2:
            moves = sum(_MOVES_IN_A_WAIT if s.action == "wait" else 1 for own in run for s in own)
            wait = [Step("wait", "", subgoal="wait", done=True)]
            run = [wait] * math.ceil(moves / _MOVES_IN_A_WAIT) + readings[:1]
        yield from run


def _replay(demo: Episode, subgoals: list[list[Step]]) -> Episode:
    """Play the subgoals again, with a look before each one that depends on what is in sight."""
    recorder = record(shared_world(), demo.task, demo.variation)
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
    if not (deed := read_subgoal(subgoal)) or deed.verb not in ("focus on", "take", "connect"):
        return None
    name = wire[0] if (wire := re.search(r"\w+ wire", subgoal)) else deed.thing
    is_known = name in told or _FIXTURES.fullmatch(name) or same_thing(name, subject(memory.task))
    return None if is_known else _LOOK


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
