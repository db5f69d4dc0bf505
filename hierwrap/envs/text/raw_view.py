"""The raw view of a text environment: its own words, cut to length by a rule that knows no task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import gymnasium as gym

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import read_sentences
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Plan

_LOOP_WINDOW = 8


@dataclass(frozen=True)
class Transcript:
    """An episode so far. ``recent`` holds every action and observation; the first has no action."""

    task: str
    recent: tuple[tuple[str, str], ...]

    @property
    def action(self) -> str:
        return self.recent[-1][0]

    @property
    def observation(self) -> str:
        return self.recent[-1][1]

    def after(self, action: str, observation: str) -> Self:
        return replace(self, recent=(*self.recent, (action, observation)))


class RecordTranscript(gym.Wrapper):
    """Adds ``info["transcript"]``.

    An observation is a string, of which the first is the task, or a dict with the strings
    ``task`` and ``observation``.
    """

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        text = _text(obs)
        task = obs.get("task") if isinstance(obs, Mapping) else None
        self._transcript = Transcript(task or text, (("", text if task else ""),))
        return obs, {**info, "transcript": self._transcript}

    def step(self, action: str) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._transcript = self._transcript.after(action, _text(obs))
        return obs, reward, terminated, truncated, {**info, "transcript": self._transcript}


@dataclass(frozen=True)
class Window:
    """How much of a transcript a role reads: the latest steps, and the start of each observation.

    Args:
        steps: The most steps.
        characters: The most characters of their observations together, spent on the latest first.
    """

    steps: int
    characters: int

    def read(self, steps: Sequence[tuple[str, str]]) -> list[str]:
        lines, left = list[str](), self.characters
        for action, observation in steps[::-1][: self.steps]:
            if left > 0:
                lines[:0] = _fields(Did=action, Seen=observation[:left].strip())
            left -= len(observation)
        return lines


@dataclass(frozen=True)
class RawPrompts:
    """Prompts that hold the environment's words and the models' own, and nothing else.

    The planner reads the task, its latest subgoals and the latest steps. The executor reads its
    subgoal, the observation at which that began, and the steps since.

    Args:
        task, opening: The most characters of the task, and of the observation before any action.
        subgoals: How many of its latest subgoals the planner reads.
        flat_window: What an agent without subgoals reads, if not what the planner does.

    >>> memory = Transcript("Make tea.", (("", "A kitchen."),)).after("boil water", "It boils.")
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
        first = Transcript(episode.description, (("", episode.start.observation),))
        steps = episode.steps
        return list(accumulate(steps, lambda t, s: t.after(s.action, s.observation), initial=first))

    def planner(self, memory: Transcript, subgoals: Sequence[str]) -> str:
        return self._overview(memory, subgoals, self.planner_window, "Plan:")

    def executor(self, memory: Transcript, subgoal: str, steps: int) -> str:
        if not subgoal:  # A flat agent's actions stand in for subgoals.
            window = self.flat_window or self.planner_window
            earlier = [action for action, _ in memory.recent[1 : -window.steps]]
            return self._overview(memory, earlier, window, "Action:")
        (_, start), *own = self._steps(memory)[-steps - 1 :]
        lines = self.executor_window.read([("", start), *own])
        return "\n".join([f"Goal: {subgoal}", *lines, "Action:"])

    def scene(self, memory: Transcript) -> str:
        return ""

    def options(self, memory: Transcript, subgoal: str) -> list[str]:
        return []

    def repeated(self, memory: Transcript) -> set[str]:
        counts = Counter(memory.recent[-_LOOP_WINDOW:])
        return {action for (action, _), count in counts.items() if count > 1}

    def _overview(
        self, memory: Transcript, done: Sequence[str], window: Window, question: str
    ) -> str:
        earlier = _fields(Done="; ".join(done[max(len(done) - self.subgoals, 0) :]))
        lines = window.read(self._steps(memory))
        return "\n".join([memory.task[: self.task], *earlier, *lines, question])

    def _steps(self, memory: Transcript) -> list[tuple[str, str]]:
        return [("", memory.recent[0][1][: self.opening]), *memory.recent[1:]]


RAW_PROMPTS = {
    "raw-short": RawPrompts(600, 50, 5, Window(1, 800), Window(1, 50)),
    "raw": RawPrompts(600, 600, 5, Window(3, 600), Window(4, 900)),
    "raw-task": RawPrompts(4000, 600, 0, Window(0, 0), Window(2, 200), Window(12, 600)),
    "raw-task-short": RawPrompts(4000, 600, 0, Window(0, 0), Window(2, 200), Window(4, 300)),
    "raw-long": RawPrompts(4000, 4000, 100, Window(100, 10_000), Window(100, 10_000)),
}


def find_raw_prompts(name: str) -> RawPrompts:
    check_choice("prompt", name, RAW_PROMPTS)
    return RAW_PROMPTS[name]


class RawTranslator:
    """Asks for subgoals with `RawPrompts`, and takes the reply as it is written.

    Args:
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
    """

    def __init__(self, prompts: RawPrompts, queue: bool = False) -> None:
        self._prompts, self._queue = prompts, queue
        self.template = f"{prompts} {queue}"

    def prompt(self, situation: Situation) -> str:
        subgoals = [str(attempt.subgoal) for attempt in situation.history]
        return self._prompts.planner(situation.info["transcript"], subgoals)

    def choices(self, situation: Situation) -> None:
        return None

    def read(self, reply: str, situation: Situation) -> Plan:
        parts = (part.strip() for line in read_sentences(reply) for part in line.split(";"))
        if not (subgoals := list(filter(None, parts))):
            raise Rejection("It was empty.")
        return subgoals if self._queue else subgoals[0]

    def whole_part(self, reply: str) -> str:
        """Return a reply that was cut off, without its unfinished subgoal."""
        return reply[: max(reply.rfind(";"), reply.rfind("\n"), 0)]


def _fields(**texts: str) -> list[str]:
    return [f"{name}: {text}" for name, text in texts.items() if text]


def _text(obs: Any) -> str:
    if not isinstance(text := obs.get("observation") if isinstance(obs, Mapping) else obs, str):
        raise InputError(
            f"A text environment returned the observation {quote(obs)}. Return a string, or a "
            "dict with the strings 'task' and 'observation'."
        )
    return text
