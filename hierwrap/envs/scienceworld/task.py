"""ScienceWorld as a `TextTask`, with the prompts that fixed code prepares."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from hierwrap.core.episodes import Episode, Job, Step
from hierwrap.core.errors import check_choice
from hierwrap.core.llm import LLM
from hierwrap.envs.scienceworld import prompts
from hierwrap.envs.scienceworld.action_parser import read_report, read_subgoal
from hierwrap.envs.scienceworld.cutting import cut_by_llm, cut_by_rule
from hierwrap.envs.scienceworld.demonstrations import demonstrate, spoil, tour
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory, memories_of
from hierwrap.envs.scienceworld.options import executor_options
from hierwrap.envs.scienceworld.protocols import PROTOCOLS
from hierwrap.envs.scienceworld.recognition import Recognizer
from hierwrap.envs.scienceworld.reward import holds
from hierwrap.envs.scienceworld.tasks import TASKS, task_names
from hierwrap.envs.scienceworld.translator import PROMPTS
from hierwrap.envs.text.leaks import Leak
from hierwrap.envs.text.task import Augment, Prompts, Protocol, TextTask

# In a longer one the solver gives up on its experiment, and answers from hidden knowledge.
_LONGEST_DEMONSTRATION = 50
_ROOM_DESCRIPTION = re.compile(r"This (?:room|outside location) is called ")


class PreparedPrompts:
    memories = staticmethod(memories_of)
    scene = staticmethod(prompts.surroundings)
    options = staticmethod(executor_options)

    def __init__(self, name: str) -> None:
        check_choice("prompt", name, PROMPTS)
        self._write = PROMPTS[name]

    def planner(self, memory: Memory, subgoals: Sequence[str]) -> str:
        return self._write(memory, "")

    def executor(self, memory: Memory, subgoal: str, steps: int) -> str:
        return prompts.executor_prompt(memory, subgoal)

    def repeated(self, memory: Memory) -> set[str]:
        """Waiting and measuring are meant to recur, and so are left out."""
        again = (step for step, count in Counter(memory.recent).items() if count > 1)
        deeds = ((action, read_report(action, seen)) for action, seen in again)
        return {a for a, deed in deeds if not deed or deed.verb not in ("wait", "measure")}


class ScienceWorldTask(TextTask):
    tasks, protocols = TASKS, PROTOCOLS
    task_names = staticmethod(task_names)
    cut = staticmethod(cut_by_rule)
    takes_cutter = True
    _tour = staticmethod(tour)

    def __init__(self, prompt: str = "short") -> None:
        self.prompt = prompt
        self.prompts: Prompts = PreparedPrompts(prompt)
        planner = {"planner": "scienceworld-v1"} if prompt == "short" else {}
        self.adapters = {"executor": "scienceworld-executor-v1", **planner}

    def variations(self, task: str, split: str) -> range:
        return shared_world().variations(task, split)

    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        # The seed follows the job, so that neither resuming nor the batch's size changes it.
        return {"seed": seed + job[1], "options": {"task": job[0], "variation": job[1]}}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        if (demo := demonstrate(shared_world(), *job)) is None:
            return []
        demo = cut_by_rule(demo) if llm is None else cut_by_llm(demo, llm)
        return [demo, *(spoil(shared_world(), demo, kind, rng) for kind in kinds)]

    def env_arguments(self, rules: Protocol, split: str) -> dict[str, Any]:
        own = {"simplifications": rules.simplifications, "max_moves": rules.max_moves}
        return {**super().env_arguments(rules, split), **own, "split": split}

    def leak_in_text(self, episode: Episode) -> Leak | None:
        return _shared_recognizer().leak(episode)

    def as_played_here(self, episode: Episode) -> Episode:
        """Part the first view of the room from the task, where a chat has both in one turn."""
        room = _ROOM_DESCRIPTION.search(episode.description)
        if room is None or episode.start.observation:
            return episode
        task = episode.description[: room.start()].strip()
        start = Step("look around", episode.description[room.start() :])
        return replace(episode, description=task, start=start)

    def reached(self, episode: Episode) -> list[bool]:
        return [
            step.done and step.score >= 0 and _achieved(step.subgoal, after, vouched)
            for step, after, vouched in zip(
                episode.steps, memories_of(episode)[1:], super().reached(episode), strict=True
            )
        ]

    def is_over(self, episode: Episode) -> bool:
        return not 0 <= episode.score < 100

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Until it can copy, the planner is spared a focus on something that no prompt shows."""
        if episode.kind == "imported":  # These rules speak of our own solver.
            return episode.is_demonstration
        is_short = episode.is_demonstration and len(episode.steps) <= _LONGEST_DEMONSTRATION
        return is_short and (review or _focuses_on_shown_things(episode))

    def drills(self, count: int, seed: int) -> list[Episode]:
        """Return walks between random rooms. Demonstrations alone leave most routes out."""
        task, rng = "find-plant", np.random.default_rng(seed)
        variations = rng.choice(self.variations(task, "train"), count).tolist()
        return [self._tour(shared_world(), task, variation, rng) for variation in variations]

    def skill(self, subgoal: str) -> str:
        """Routes and circuits take practice. Most other subgoals only need rewording."""
        return verb if (verb := super().skill(subgoal)) in ("go", "connect") else "other"

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        ends = (m for e in demonstrations for own in [memories_of(e)] for m in (own[0], own[-1]))
        names = sorted({thing.name for memory in ends for thing in memory.in_reach})
        return partial(rename_subject, names, self.subject) if names else None

    def subject(self, episode: Episode) -> str:
        """Return the thing that the task is about, or "" if it is a riddle ("living thing")."""
        # Its state of matter is left out, as that changes during an episode.
        name = re.sub(r"^(?:solid|liquid) ", "", prompts.subject(episode.description))
        return name if any(step.action.endswith(f" {name}") for step in episode.steps) else ""

    def close(self) -> None:
        if shared_world.cache_info().currsize:  # Making one would ask for Java.
            shared_world().close()


@cache
def shared_world() -> ScienceWorld:
    """Return this process's environment, so that a worker starts one JVM for all its jobs."""
    return ScienceWorld("all", "train")


@cache
def _shared_recognizer() -> Recognizer:
    return Recognizer(shared_world())


def rename_subject(
    names: Sequence[str],
    subject_of: Callable[[Episode], str],
    episode: Episode,
    prompt: str,
    rng: np.random.Generator,
) -> Callable[[str], str]:
    """Return a function that gives the task's subject another of the names."""
    name, subject = str(rng.choice(names)), subject_of(episode)
    pattern = re.compile(rf"\b{re.escape(subject)}\b")
    return partial(pattern.sub, lambda _: name) if subject and pattern.search(prompt) else str


def _achieved(subgoal: str, after: Memory, vouched: bool) -> bool:
    if read_subgoal(subgoal):
        return holds(subgoal, after)
    return vouched or subgoal == str(after.deed)


def _focuses_on_shown_things(episode: Episode) -> bool:
    memories = memories_of(episode)
    listed = {thing.name for memory in memories for thing in memory.in_reach}
    starts = [True, *(step.done for step in episode.steps)]
    return all(
        name in listed and f" {name}" in prompts.planner_prompt(memory)
        for step, memory, is_start in zip(episode.steps, memories, starts, strict=False)
        if is_start and (name := step.subgoal.partition("focus on ")[2])
    )
