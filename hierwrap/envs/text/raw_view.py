"""The raw view of a text environment: prompts that hold only its words, cut to a fixed length.

A *view* is a way to write the planner's and the executor's prompts from an episode so far. A raw
view knows nothing about any task, so it works for every text environment. Its opposite is a
*prepared* view, in which a benchmark's code parses and summarises the observations.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError
from hierwrap.core.parts import Rejection, TriedInVain
from hierwrap.core.replies import read_sentences
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Plan
from hierwrap.envs.text.lookup import relevant_lines
from hierwrap.envs.text.scores import SETBACKS
from hierwrap.envs.text.transcript import Transcript

LOOP_WINDOW = 8
"""How many of the latest steps are searched for an action that the agent repeats in vain."""

_KEPT_CHARACTERS = 2000


# Stored fingerprints hold the repr of `Window` and `RawPrompts`, and so their fields' names. A
# field that is left out of the repr counts in `RawTranslator.template` only where it is set.
@dataclass(frozen=True)
class Window:
    """How much of a transcript a prompt shows: the latest steps, and each observation's start.

    Args:
        steps: The most steps.
        characters: The most characters of all their observations together. The latest observation
            takes its share first, so older ones are the first to be cut or left out.
        each: The most characters of one observation. 0 sets no such limit.
    """

    steps: int
    characters: int
    each: int = field(default=0, repr=False)

    def cut(self, steps: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return the steps that fit, oldest first, with their observations cut."""
        shown: list[tuple[str, str]] = []
        characters_left = self.characters
        newest_first = steps[::-1]
        for action, whole in newest_first[: self.steps]:
            if characters_left <= 0:
                break
            observation = whole[: self.each or None]
            shown.insert(0, (action, observation[:characters_left].strip()))
            characters_left -= len(observation)
        return shown

    def read(self, steps: Sequence[tuple[str, str]]) -> list[str]:
        """Return the lines of the steps that fit, oldest first."""
        return lines_of(self.cut(steps))


@dataclass(frozen=True)
class RawPrompts:
    """The `Prompts` of a raw view, which are written from a `Transcript`.

    The planner reads the task, its latest subgoals and the latest steps. The executor reads its
    subgoal, the observation at which that subgoal began, and the steps since.

    Args:
        task: The most characters of the task.
        opening: The most characters of the observation before the first action.
        subgoals: How many of its latest subgoals the planner reads.
        planner_window, executor_window: The steps that each role reads.
        flat_window: The steps that an agent without subgoals reads, if not the planner's.
        keep: The starts of some actions, between commas. The latest observation that each such
            action gave, such as a recipe, stays beside the task.
        task_lines: If not 0, the task is cut to its first and last line, and this many others that
            best match the latest step.

    >>> view = RawPrompts(600, 600, 5, Window(1, 800), Window(1, 50))
    >>> memory = Transcript.begin("Make tea.", "A kitchen.").after("boil water", "It boils.")
    >>> print(view.planner(memory, ["get hot water"]))
    Make tea.
    Done: get hot water
    Did: boil water
    Seen: It boils.
    Plan:
    """

    allows_queue: ClassVar[bool] = True

    task: int
    opening: int
    subgoals: int
    planner_window: Window
    executor_window: Window
    flat_window: Window | None = None
    keep: str = field(default="", repr=False)
    task_lines: int = field(default=0, repr=False)

    def memories(self, episode: Episode) -> list[Transcript]:
        """Return the transcript before each step of an episode, and after the last."""
        start = episode.start
        memories = [Transcript.begin(episode.description, start.observation, start.valid_actions)]
        for step in episode.steps:
            memories.append(memories[-1].after(step.action, step.observation, step.valid_actions))
        return memories

    def planner(self, memory: Transcript, subgoals: Sequence[str]) -> str:
        return self._overview(memory, subgoals, self.planner_window, "Plan:")

    def executor(self, memory: Transcript, subgoal: str, steps: int) -> str:
        """Return the prompt for an action, ``steps`` steps into a subgoal.

        For a flat agent, which has no planner, ``subgoal`` is empty.
        """
        if not subgoal:
            # A flat agent's actions from before its window stand in for subgoals.
            window = self.flat_window or self.planner_window
            earlier_actions = [action for action, _ in memory.recent[1 : -window.steps]]
            return self._overview(memory, earlier_actions, window, "Action:")
        step_before, *steps_since = self._steps(memory)[-steps - 1 :]
        _, first_observation = step_before
        lines = self.executor_window.read([("", first_observation), *steps_since])
        return "\n".join([f"Goal: {subgoal}", *lines, "Action:"])

    def subgoal_for(self, reply: str, earlier: Sequence[str]) -> str:
        """Return the subgoal that a planner's reply gives, after an episode's earlier subgoals."""
        return split_subgoals(reply)[0]

    def reply_for(self, subgoal: str, earlier: Sequence[str]) -> str:
        """Return the reply with which a planner gives a subgoal, after the earlier ones."""
        return subgoal

    def scene(self, memory: Transcript) -> str:
        """Return what a prompted baseline is told beside the observations: any valid actions."""
        if not memory.valid_actions:
            return ""
        return f"Actions: {'; '.join(memory.valid_actions)}"

    def options(self, memory: Transcript, subgoal: str) -> list[str]:
        """Return the valid actions, or none if the environment does not list them."""
        return list(memory.valid_actions or ())

    def repeated(self, memory: Transcript, subgoal: str) -> set[str]:
        counts = Counter(memory.recent[-LOOP_WINDOW:])
        return {action for (action, _), count in counts.items() if count > 1}

    def _overview(
        self, memory: Transcript, done: Sequence[str], window: Window, question: str
    ) -> str:
        """Return a prompt of the task, what is ``done``, the latest steps and the question."""
        latest_done = done[-self.subgoals :] if self.subgoals else []
        lines = [
            self._task(memory),
            *self._kept(memory),
            *fields(Done="; ".join(latest_done)),
            *window.read(self._steps(memory)),
            question,
        ]
        return "\n".join(lines)

    def _task(self, memory: Transcript) -> str:
        """Return as much of the task as a prompt shows."""
        task = memory.task
        if self.task_lines:
            task = relevant_lines(task, f"{memory.action} {memory.observation}", self.task_lines)
        return task[: self.task]

    def _kept(self, memory: Transcript) -> list[str]:
        """Return a line for each observation that ``keep`` holds in view."""
        starts = tuple(start.strip() for start in self.keep.split(",") if start.strip())
        latest = {action: seen for action, seen in memory.recent[1:] if action.startswith(starts)}
        return [f"Kept: {seen[:_KEPT_CHARACTERS].strip()}" for seen in latest.values()]

    def _steps(self, memory: Transcript) -> list[tuple[str, str]]:
        """Return the transcript's steps, with the first observation cut to ``opening``."""
        _, first_observation = memory.recent[0]
        return [("", first_observation[: self.opening]), *memory.recent[1:]]


class RawTranslator:
    """Asks for subgoals with `RawPrompts`, and takes the reply as it is written.

    Args:
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
        break_loops: Whether to reject a subgoal that has lowered the score in this episode, or that
            would be given for the third time in a row.
    """

    def __init__(self, prompts: RawPrompts, queue: bool = False, break_loops: bool = False) -> None:
        if queue and not prompts.allows_queue:
            raise InputError("Under this view, subgoals wait on a stack. Leave out the queue.")
        self._break_loops = break_loops
        self._prompts = prompts
        self._queue = queue
        # This text is never sent to a model. It stands for the prompts in a fingerprint.
        self.template = f"{prompts} {queue}"
        if prompts.keep or prompts.planner_window.each:
            self.template += f" {prompts.keep} {prompts.planner_window.each}"
        if prompts.task_lines:
            self.template += f" {prompts.task_lines} lines"

    def prompt(self, situation: Situation) -> str:
        return self._prompts.planner(situation.info["transcript"], _earlier_subgoals(situation))

    def choices(self, situation: Situation) -> None:
        # None says that the reply is free text, and not one of a list.
        return None

    def read(self, reply: str, situation: Situation) -> Plan:
        subgoal = self._prompts.subgoal_for(reply, _earlier_subgoals(situation))
        if self._break_loops:
            _reject_if_tried_in_vain(subgoal, situation)
        return split_subgoals(reply) if self._queue else subgoal

    def whole_part(self, reply: str) -> str:
        """Return a reply that was cut off, without its unfinished subgoal."""
        last_separator = max(reply.rfind(";"), reply.rfind("\n"), 0)
        return reply[:last_separator]


def _earlier_subgoals(situation: Situation) -> list[str]:
    return [str(attempt.subgoal) for attempt in situation.history]


def _reject_if_tried_in_vain(subgoal: str, situation: Situation) -> None:
    if subgoal in situation.info.get(SETBACKS, ()):
        raise TriedInVain("It has lost points before.")
    if _earlier_subgoals(situation)[-2:] == [subgoal, subgoal]:
        raise TriedInVain("It has just been tried twice.")


def split_subgoals(reply: str) -> list[str]:
    """Return the subgoals in a planner's reply, and reject a reply that has none.

    >>> split_subgoals("find pot; boil water")
    ['find pot', 'boil water']
    """
    parts = [part.strip() for line in read_sentences(reply) for part in line.split(";")]
    subgoals = [part for part in parts if part]
    if not subgoals:
        raise Rejection("It was empty.")
    return subgoals


def lines_of(steps: Sequence[tuple[str, str]]) -> list[str]:
    """Return a prompt's lines for some steps, each given as ``(action, observation)``."""
    return [line for action, seen in steps for line in fields(Did=action, Seen=seen)]


def fields(**texts: str) -> list[str]:
    """Return a line such as ``Did: boil water`` for each text that is not empty."""
    return [f"{name}: {text}" for name, text in texts.items() if text]
