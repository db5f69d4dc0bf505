"""ScienceWorld as a `TextTask` under the prepared view, whose prompts are written by fixed code.

`raw_task` has the task for models that read only the game's words.

A *variation* is one numbered instance of a task, and a `Job` is the pair of the two. A *gold path*
is the simulator's own solution of a variation. `hierwrap.envs.text.task` documents the methods that
the classes here override.
"""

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
from hierwrap.envs.scienceworld.cutting import cut_by_llm, cut_by_rule
from hierwrap.envs.scienceworld.demonstrations import demonstrate, perturb, tour
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory, memories_of
from hierwrap.envs.scienceworld.options import executor_options
from hierwrap.envs.scienceworld.parsing import read_report, read_subgoal
from hierwrap.envs.scienceworld.planning import PROMPTS
from hierwrap.envs.scienceworld.protocols import PROTOCOLS, ScienceWorldProtocol
from hierwrap.envs.scienceworld.recognition import Recognizer
from hierwrap.envs.scienceworld.reward import holds
from hierwrap.envs.scienceworld.tasks import TASKS, task_names
from hierwrap.envs.text.leaks import Leak
from hierwrap.envs.text.task import (
    Augment,
    EvalProtocol,
    ImportHooks,
    Prompts,
    Reword,
    TextTask,
    TrainingHooks,
)

# In a longer demonstration the solver gives up on its experiment and answers from hidden knowledge.
_LONGEST_DEMONSTRATION = 50
_TOUR_TASK = "find-plant"
# The start of a room's description, as in "This room is called the kitchen."
_ROOM_DESCRIPTION = re.compile(r"This (?:room|outside location) is called ")


class ScienceWorldTask(TextTask):
    """ScienceWorld's 30 tasks, with demonstrations from the simulator's gold paths.

    Args:
        prompt: The name of the planner's prompt, ``"short"`` or ``"full"``.
        prompts: Replaces the prepared prompts of that name.
    """

    training: "ScienceWorldTraining"

    def __init__(self, prompt: str = "short", prompts: Prompts | None = None) -> None:
        protocols = list(PROTOCOLS.values())
        super().__init__(TASKS, protocols, prompt, prompts or PreparedPrompts(prompt))
        self.training = ScienceWorldTraining()
        self.imports = _ScienceWorldImports(self)
        self.adapters = {"executor": "scienceworld-executor-v1"}
        if prompt == "short":
            self.adapters["planner"] = "scienceworld-v1"

    def variations(self, task: str, split: str) -> range:
        return shared_world().variations(task, split)

    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        task, variation = job
        # The seed follows the job, so that neither resuming nor the batch's size changes it.
        return {"seed": seed + variation, "options": {"task": task, "variation": variation}}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        task, variation = job
        world = shared_world()
        # The world refuses any variation outside its split, so no test variation is demonstrated.
        if variation in world.variations(task, "dev"):
            world.split = "dev"
        try:
            demo = self._demonstration(job, llm)
            if demo is None:
                return []
            return [demo, *(perturb(world, demo, kind, rng) for kind in kinds)]
        finally:
            world.split = "train"

    def task_names(self, names: str | Sequence[str]) -> tuple[str, ...]:
        """Also take the simulator's task ids, such as ``"4-3"``."""
        return task_names(names)

    def env_arguments(self, protocol: EvalProtocol, split: str) -> dict[str, Any]:
        arguments = super().env_arguments(protocol, split)
        if isinstance(protocol, ScienceWorldProtocol):
            arguments["simplifications"] = protocol.simplifications
            arguments["max_moves"] = protocol.max_moves
        arguments["split"] = split
        return arguments

    def is_invalid(self, before: Step, step: Step) -> bool:
        return step.observation.startswith("No known action")

    def close(self) -> None:
        if shared_world.cache_info().currsize:  # Making a world just to close it would need Java.
            shared_world().close()

    def _demonstration(self, job: Job, llm: LLM | None) -> Episode | None:
        """Return the gold path cut into subgoals, or ``None`` if it does not solve the task."""
        demo = demonstrate(shared_world(), *job)
        return None if demo is None else self.imports.cut(demo, llm)


class PreparedPrompts:
    """The `Prompts` of the prepared view, which are written from a `Memory`."""

    def __init__(self, name: str) -> None:
        check_choice("prompt", name, PROMPTS)
        self._write_planner_prompt = PROMPTS[name]

    def memories(self, episode: Episode) -> list[Memory]:
        return memories_of(episode)

    def planner(self, memory: Memory, subgoals: Sequence[str]) -> str:
        # The second argument is the subgoal that was just given up, and none is named here.
        return self._write_planner_prompt(memory, "")

    def executor(self, memory: Memory, subgoal: str, steps: int) -> str:
        return prompts.executor_prompt(memory, subgoal)

    def scene(self, memory: Memory) -> str:
        return prompts.surroundings(memory)

    def options(self, memory: Memory, subgoal: str) -> list[str]:
        return executor_options(memory, subgoal)

    def repeated(self, memory: Memory, subgoal: str) -> set[str]:
        """Return the recent actions that gave the same observation more than once.

        Waiting and measuring are meant to recur, and so are left out.
        """
        actions = set()
        for (action, observation), count in Counter(memory.recent).items():
            if count == 1:
                continue
            effect = read_report(action, observation)
            if effect is None or effect.verb not in ("wait", "measure"):
                actions.add(action)
        return actions


class ScienceWorldTraining(TrainingHooks):
    """How the prepared view's episodes become samples for a small model."""

    # A training sample that occurs many times is drawn no more often than if it occurred once. The
    # shipped adapters were trained in this way.
    count_repeats = False

    def reached(self, episode: Episode) -> list[bool]:
        """Return, for each step, whether it ended a subgoal that was achieved.

        ``step.done`` marks a subgoal's last step, and a negative score means that the task failed.
        """
        memories_after = memories_of(episode)[1:]
        by_default = super().reached(episode)
        return [
            step.done and step.score >= 0 and _is_achieved(step.subgoal, after, default)
            for step, after, default in zip(episode.steps, memories_after, by_default, strict=True)
        ]

    def is_terminal(self, episode: Episode) -> bool:
        return episode.score < 0 or episode.score >= 100

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Return whether to clone an episode. ``review`` marks the planner's second cloning.

        Until the review, episodes that focus on a thing that no prompt shows are left out, because
        the planner must first learn to copy names from its prompt.
        """
        if not episode.is_demonstration:
            return False
        if episode.kind == "imported":  # The rules below are about the simulator's solver.
            return True
        if len(episode.steps) > _LONGEST_DEMONSTRATION:
            return False
        return review or _focuses_on_shown_things(episode)

    def skill(self, subgoal: str) -> str:
        """Return a subgoal's family: "go", "connect" or "other".

        Routes and circuits take practice. Most other subgoals only need rewording into an action.
        """
        verb = super().skill(subgoal)
        return verb if verb in ("go", "connect") else "other"

    def auxiliary_episodes(self, count: int, seed: int) -> list[Episode]:
        """Return tours, which are walks between random rooms. Demonstrations miss most routes."""
        rng = np.random.default_rng(seed)
        variations = rng.choice(shared_world().variations(_TOUR_TASK, "train"), count).tolist()
        return [self._tour((_TOUR_TASK, variation), rng) for variation in variations]

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        """Return an `Augment` that renames the task's subject, or ``None`` if no name is known.

        The new name is that of a thing that some demonstration starts or ends beside.
        """
        names: set[str] = set()
        for demo in demonstrations:
            memories = memories_of(demo)
            for memory in (memories[0], memories[-1]):
                names.update(thing.name for thing in memory.in_reach)
        if not names:
            return None
        return partial(rename_subject, sorted(names), self.subject)

    def subject(self, episode: Episode) -> str:
        """Return the thing that the task is about, or "" if it is a riddle ("living thing")."""
        # The state of matter is left out, as it changes during an episode.
        name = re.sub(r"^(?:solid|liquid) ", "", prompts.subject(episode.description))
        is_acted_on = any(step.action.endswith(f" {name}") for step in episode.steps)
        return name if is_acted_on else ""

    def _tour(self, job: Job, rng: np.random.Generator) -> Episode:
        return tour(shared_world(), *job, rng)


class _ScienceWorldImports(ImportHooks):
    def adapt(self, episode: Episode) -> Episode:
        """Separate the first view of the room from the task, where a chat has both in one turn."""
        room = _ROOM_DESCRIPTION.search(episode.description)
        if room is None or episode.start.observation:
            return episode
        description = episode.description[: room.start()].strip()
        start = Step("look around", episode.description[room.start() :])
        return replace(episode, description=description, start=start)

    def cut(self, episode: Episode, llm: LLM | None) -> Episode:
        return cut_by_rule(episode) if llm is None else cut_by_llm(episode, llm)

    def leak_in_text(self, episode: Episode) -> Leak | None:
        return _shared_recognizer().leak(episode)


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
) -> Reword:
    """Draw one of the names, and return a function that puts it in place of the task's subject.

    The function changes nothing if the prompt does not mention the subject.
    """
    new_name = str(rng.choice(names))
    subject = subject_of(episode)
    mention = re.compile(rf"\b{re.escape(subject)}\b")
    if not subject or not mention.search(prompt):
        return lambda text: text
    return lambda text: mention.sub(lambda _: new_name, text)


def _is_achieved(subgoal: str, after: Memory, default: bool) -> bool:
    """Return whether a subgoal came true, given the memory after its last step.

    A subgoal that cannot be parsed counts if it is the text of the last effect, or by ``default``.
    """
    if read_subgoal(subgoal):
        return holds(subgoal, after)
    return default or subgoal == str(after.effect)


def _focuses_on_shown_things(episode: Episode) -> bool:
    """Return whether the planner's prompt shows the thing of each "focus on" subgoal."""
    memories = memories_of(episode)
    listed = {thing.name for memory in memories for thing in memory.in_reach}
    starts_subgoal = True
    for step, memory in zip(episode.steps, memories[:-1], strict=True):
        name = step.subgoal.partition("focus on ")[2]
        if starts_subgoal and name:
            is_shown = name in listed and f" {name}" in prompts.planner_prompt(memory)
            if not is_shown:
                return False
        starts_subgoal = step.done
    return True
