"""The raw view of a text environment: prompts that hold only its words, cut to a fixed length.

A *view* is a way to write the planner's and the executor's prompts from an episode so far. A raw
view knows nothing about any task, so it works for every text environment. Its opposite is a
*prepared* view, in which a benchmark's code parses and summarises the observations.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, SupportsFloat

import gymnasium as gym

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import read_sentences
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Plan

# How many of the latest steps are searched for an action that the agent repeats in vain.
_LOOP_WINDOW = 8


@dataclass(frozen=True)
class Transcript:
    """An episode so far, found in ``info["transcript"]``.

    Attributes:
        task: The task's description.
        recent: Every step as ``(action, observation)``. The first has the action "".
    """

    task: str
    recent: tuple[tuple[str, str], ...]

    @classmethod
    def begin(cls, task: str, observation: str) -> Self:
        """Return the transcript of an episode before its first action."""
        return cls(task, (("", observation),))

    @property
    def action(self) -> str:
        """The last action."""
        return self.recent[-1][0]

    @property
    def observation(self) -> str:
        """The last observation."""
        return self.recent[-1][1]

    def after(self, action: str, observation: str) -> Self:
        """Return the transcript with one more step."""
        return replace(self, recent=(*self.recent, (action, observation)))


class RecordTranscript(gym.Wrapper):
    """Adds ``info["transcript"]``.

    An observation is either a string, of which the episode's first is the task, or a dict with the
    strings ``task`` and ``observation``.
    """

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        text = _text_of(obs)
        if isinstance(obs, Mapping) and obs.get("task"):
            self._transcript = Transcript.begin(obs["task"], text)
        else:
            self._transcript = Transcript.begin(text, "")
        return obs, {**info, "transcript": self._transcript}

    def step(self, action: str) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._transcript = self._transcript.after(action, _text_of(obs))
        return obs, reward, terminated, truncated, {**info, "transcript": self._transcript}


# Stored fingerprints hold the repr of `Window` and `RawPrompts`, and so their fields' names.
@dataclass(frozen=True)
class Window:
    """How much of a transcript a prompt shows: the latest steps, and each observation's start.

    Args:
        steps: The most steps.
        characters: The most characters of all their observations together. The latest observation
            takes its share first, so older ones are the first to be cut or left out.
    """

    steps: int
    characters: int

    def read(self, steps: Sequence[tuple[str, str]]) -> list[str]:
        """Return the lines of the steps that fit, oldest first."""
        lines: list[str] = []
        characters_left = self.characters
        newest_first = steps[::-1]
        for action, observation in newest_first[: self.steps]:
            if characters_left <= 0:
                break
            shown = observation[:characters_left].strip()
            lines = _fields(Did=action, Seen=shown) + lines
            characters_left -= len(observation)
        return lines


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

    >>> memory = Transcript.begin("Make tea.", "A kitchen.").after("boil water", "It boils.")
    >>> print(RAW_PROMPTS["raw-short"].planner(memory, ["get hot water"]))
    Make tea.
    Done: get hot water
    Did: boil water
    Seen: It boils.
    Plan:
    """

    task: int
    opening: int
    subgoals: int
    planner_window: Window
    executor_window: Window
    flat_window: Window | None = None

    def memories(self, episode: Episode) -> list[Transcript]:
        """Return the transcript before each step of an episode, and after the last."""
        memories = [Transcript.begin(episode.description, episode.start.observation)]
        for step in episode.steps:
            memories.append(memories[-1].after(step.action, step.observation))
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

    def scene(self, memory: Transcript) -> str:
        """Return what a prompted baseline is told beside the observations, which is nothing."""
        return ""

    def options(self, memory: Transcript, subgoal: str) -> list[str]:
        """Return the actions that the executor could choose from. A raw view knows none."""
        return []

    def repeated(self, memory: Transcript) -> set[str]:
        counts = Counter(memory.recent[-_LOOP_WINDOW:])
        return {action for (action, _), count in counts.items() if count > 1}

    def _overview(
        self, memory: Transcript, done: Sequence[str], window: Window, question: str
    ) -> str:
        """Return a prompt of the task, what is ``done``, the latest steps and the question."""
        latest_done = done[-self.subgoals :] if self.subgoals else []
        lines = [
            memory.task[: self.task],
            *_fields(Done="; ".join(latest_done)),
            *window.read(self._steps(memory)),
            question,
        ]
        return "\n".join(lines)

    def _steps(self, memory: Transcript) -> list[tuple[str, str]]:
        """Return the transcript's steps, with the first observation cut to ``opening``."""
        _, first_observation = memory.recent[0]
        return [("", first_observation[: self.opening]), *memory.recent[1:]]


# For a task that holds all that the planner needs, such as a list of recipes.
_TASK_VIEW = RawPrompts(
    task=4000,
    opening=600,
    subgoals=0,
    planner_window=Window(steps=0, characters=0),
    executor_window=Window(steps=2, characters=200),
    flat_window=Window(steps=12, characters=600),
)

RAW_PROMPTS = {
    # For the smallest models, whose executor needs only the start of an observation.
    "raw-short": RawPrompts(
        task=600,
        opening=50,
        subgoals=5,
        planner_window=Window(steps=1, characters=800),
        executor_window=Window(steps=1, characters=50),
    ),
    "raw": RawPrompts(
        task=600,
        opening=600,
        subgoals=5,
        planner_window=Window(steps=3, characters=600),
        executor_window=Window(steps=4, characters=900),
    ),
    "raw-task": _TASK_VIEW,
    "raw-task-short": replace(_TASK_VIEW, flat_window=Window(steps=4, characters=300)),
    # For models with a long context.
    "raw-long": RawPrompts(
        task=4000,
        opening=4000,
        subgoals=100,
        planner_window=Window(steps=100, characters=10_000),
        executor_window=Window(steps=100, characters=10_000),
    ),
}
"""The raw views that every text environment takes as ``prompt=``."""


def find_raw_prompts(name: str) -> RawPrompts:
    """Return the raw view of a name."""
    check_choice("prompt", name, RAW_PROMPTS)
    return RAW_PROMPTS[name]


class RawTranslator:
    """Asks for subgoals with `RawPrompts`, and takes the reply as it is written.

    Args:
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
    """

    def __init__(self, prompts: RawPrompts, queue: bool = False) -> None:
        self._prompts = prompts
        self._queue = queue
        # This text is never sent to a model. It stands for the prompts in a fingerprint.
        self.template = f"{prompts} {queue}"

    def prompt(self, situation: Situation) -> str:
        subgoals = [str(attempt.subgoal) for attempt in situation.history]
        return self._prompts.planner(situation.info["transcript"], subgoals)

    def choices(self, situation: Situation) -> None:
        # None says that the reply is free text, and not one of a list.
        return None

    def read(self, reply: str, situation: Situation) -> Plan:
        subgoals = split_subgoals(reply)
        return subgoals if self._queue else subgoals[0]

    def whole_part(self, reply: str) -> str:
        """Return a reply that was cut off, without its unfinished subgoal."""
        last_separator = max(reply.rfind(";"), reply.rfind("\n"), 0)
        return reply[:last_separator]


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


def _fields(**texts: str) -> list[str]:
    """Return a line such as ``Did: boil water`` for each text that is not empty."""
    return [f"{name}: {text}" for name, text in texts.items() if text]


def _text_of(obs: object) -> str:
    text = obs.get("observation") if isinstance(obs, Mapping) else obs
    if not isinstance(text, str):
        raise InputError(
            f"A text environment returned the observation {quote(obs)}. Return a string, or a "
            "dict with the strings 'task' and 'observation'."
        )
    return text
