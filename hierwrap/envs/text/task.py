"""What Multi² needs from a text environment: splits, a score, protocols, prompts and an expert."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.episodes import UNKNOWN_VARIATION, Episode, Job, Recorder
from hierwrap.core.llm import LLM
from hierwrap.envs.text.leaks import HeldOutStarts, Leak, Start

Augment = Callable[[Episode, str, np.random.Generator], Callable[[str], str]]
"""Given a sample's episode and prompt, returns a rewording to apply to all of its texts."""


@dataclass(frozen=True)
class Protocol:
    """Which episodes are played, and how they are scored. Success is always a score of 100.

    Args:
        topics: The topic of each task.
        variations: How many of a task's first variations in the split are played.
        max_steps: The most actions in an episode.
        max_moves, simplifications: Further arguments of the environment, if set.
        failure_keeps_score: Whether a failed task keeps its last score, instead of counting 0.
        mean_of_topics: Whether the total is a mean over topics, instead of over tasks.
        mean_of_episodes: Whether every episode counts alike, in a topic and in the total.
        at_random: Whether the variations are a fixed random draw, instead of the first.

    >>> Protocol("strict", {"boil": "Matter"}, max_steps=50).score([0, 25, -100])
    0
    """

    name: str
    topics: Mapping[str, str]
    max_steps: int
    max_moves: int | None = None
    variations: int = 10
    simplifications: str = ""
    failure_keeps_score: bool = False
    mean_of_topics: bool = False
    mean_of_episodes: bool = False
    at_random: bool = False

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.topics)

    def score(self, scores: list[int]) -> int:
        """Return an episode's score from the environment's scores, first to last."""
        counted = [score for score in scores if score >= 0] if self.failure_keeps_score else scores
        return max(0, counted[-1]) if counted else 0


class Prompts(typing.Protocol):
    """Writes both roles' prompts from a memory, in the same way for training and for play."""

    def memories(self, episode: Episode) -> Sequence[Any]:
        """Return the memory before each step, and after the last."""

    def planner(self, memory: Any, subgoals: Sequence[str]) -> str:
        """Return the question for the next subgoal, given the episode's earlier ones."""

    def executor(self, memory: Any, subgoal: str, steps: int) -> str:
        """Return the question for an action, after ``steps`` under a subgoal, which may be ""."""

    def scene(self, memory: Any) -> str:
        """Return what a prompted baseline is told beside the observations."""

    def options(self, memory: Any, subgoal: str) -> Sequence[str]:
        """Return the actions that can be formed from what was observed, if they are known."""

    def repeated(self, memory: Any) -> Collection[str]:
        """Return the actions that lately gave the same observation again."""


class TextTask(ABC):
    """A text environment as the pipeline sees it. Scores run to 100; below 0 is a failure.

    The methods with a body are optional. Most tune what a small model is shown in training.

    Attributes:
        tasks: The names of the environment's tasks, each with numbered variations.
        prompt: The name of the prompts, which the environment takes as ``prompt=``.
        adapters: The shipped adapter of each role, if there is one for these prompts.
        takes_cutter: Whether `demonstrate` can let a model name the subgoals.
    """

    tasks: Sequence[str]
    protocols: Mapping[str, Protocol]
    prompt: str
    prompts: Prompts
    adapters: Mapping[str, str] = {}
    takes_cutter = False

    @abstractmethod
    def task_names(self, names: str | Sequence[str], /) -> tuple[str, ...]:
        """Return the tasks meant by ``"all"``, or by names in a list or with commas."""

    @abstractmethod
    def variations(self, task: str, split: str) -> Sequence[int]:
        """Return a task's variations in ``"train"``, ``"dev"`` or ``"test"``."""

    @abstractmethod
    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        """Return the ``seed`` and ``options`` that start a variation."""

    @abstractmethod
    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        """Return the expert's episode and a ``"noisy"`` or ``"failing"`` one for each kind.

        Return none if the expert fails. With ``llm``, that model names the subgoals.
        """

    @abstractmethod
    def cut(self, episode: Episode) -> Episode:
        """Give subgoals to an imported episode that has none."""

    def env_arguments(self, rules: Protocol, split: str) -> dict[str, Any]:
        """Return the arguments of the environment that a protocol sets."""
        return {"max_steps": rules.max_steps}

    def is_test_data(self, episode: Episode) -> bool:
        """Return whether training on an episode would spoil a test, or that cannot be told."""
        return self.leak(episode) is not None

    def leak(self, episode: Episode) -> Leak | None:
        """Return why an episode must not be trained on, or ``None`` if it may be."""
        if episode.task not in self.tasks or episode.variation == UNKNOWN_VARIATION:
            return self.leak_in_text(episode)
        is_test = episode.variation in self.variations(episode.task, "test")
        return Leak.TEST if is_test else None

    def leak_in_text(self, episode: Episode) -> Leak | None:
        """Judge an episode that names no variation by what it shows."""
        if self._held_out_starts is None:
            return Leak.UNREADABLE
        return self._held_out_starts.leak(episode)

    def as_played_here(self, episode: Episode) -> Episode:
        """Return an imported episode with its task named and laid out as in this environment."""
        if len(self.tasks) == 1 and episode.variation != UNKNOWN_VARIATION:
            return replace(episode, task=self.tasks[0])
        return episode

    def reached(self, episode: Episode) -> list[bool]:
        """Return whether each step left its subgoal achieved. Only a success vouches for it."""
        return [step.done and step.expert and episode.score == 100 for step in episode.steps]

    def is_over(self, episode: Episode) -> bool:
        """Return whether no reward could have followed the episode's last step."""
        return True

    def plans(self, subgoals: Sequence[str]) -> Sequence[range]:
        """Return the spans of a demonstration's subgoals that ``whole_plan`` gives in one reply."""
        return [range(start, len(subgoals)) for start in range(len(subgoals))]

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Return whether to clone an episode: at first, or in the planner's review stage."""
        return episode.is_demonstration

    def drills(self, count: int, seed: int) -> list[Episode]:
        """Return further episodes for the executor alone."""
        return []

    def skill(self, subgoal: str) -> str:
        """Return a subgoal's family. Each family gets an equal share of the executor's tokens."""
        return subgoal.partition(" ")[0]

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        """Return a way to reword samples, so that names are copied and not memorised."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free what `variations`, `demonstrate` and `drills` started."""

    def _flat_env(self) -> gym.Env | None:
        """Return a new environment without subgoals, from which `leak_in_text` learns."""
        return None

    @cached_property
    def _held_out_starts(self) -> HeldOutStarts | None:
        env = self._flat_env()
        if env is None:
            return None

        def start_of(job: Job) -> Start:
            memory = Recorder(env, job, **self.reset_arguments(job, 0)).memory
            return Start.of(memory.task, memory.observation)

        played = max(protocol.variations for protocol in self.protocols.values())
        tested = [(task, v) for task in self.tasks for v in self.variations(task, "test")[:played]]
        trained = ((task, v) for task in self.tasks for v in self.variations(task, "train"))
        with closing(env):
            return HeldOutStarts(map(start_of, tested), map(start_of, trained))
