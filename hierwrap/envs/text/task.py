"""`TextTask`, the interface between a text benchmark and the code that trains and evaluates on it.

A benchmark implements three methods, and names its tasks, evaluation protocols and prompts. It may
also tune training with `TrainingHooks`, and the reading of imported episodes with `ImportHooks`.

A *task* is a kind of problem in a benchmark, such as boiling something. A *variation* is a numbered
instance of a task, and a *job* is a task's name with one variation. A *demonstration* is an
expert's episode. To *clone* it is to fine-tune a model on its replies (behaviour cloning).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from hierwrap.core.episodes import UNKNOWN_VARIATION, Episode, Job, Step, verb_of
from hierwrap.core.errors import check_choice
from hierwrap.core.llm import LLM
from hierwrap.envs.text.leaks import Leak
from hierwrap.envs.text.llm_cutter import cut_with_model

SPLITS = ("train", "dev", "test")

Reword = Callable[[str], str]
"""Changes one text of a training sample, such as its prompt or its reply."""

Augment = Callable[[Episode, str, np.random.Generator], Reword]
"""Given a sample's episode and prompt, draws one rewording for all of the sample's texts."""


@dataclass(frozen=True)
class EvalProtocol:
    """Which episodes an evaluation plays, and how it scores them. Success is a score of 100.

    Args:
        topics: The tasks that are played, each with the topic under which it is reported.
        max_steps: The most actions in an episode.
        variations: How many of each task's variations in the split are played.
        failure_keeps_score: Whether a failed episode keeps its last score, instead of counting 0.
        mean_of_topics: Whether the total is a mean over topics, instead of over tasks.
        mean_of_episodes: Whether every episode counts alike, in a topic and in the total.
        at_random: Whether the variations are a fixed random draw, instead of the first ones.

    >>> EvalProtocol("strict", {"boil": "Matter"}, max_steps=50).score([0, 25, -100])
    0
    """

    name: str
    topics: Mapping[str, str]
    max_steps: int
    variations: int = 10
    failure_keeps_score: bool = False
    mean_of_topics: bool = False
    mean_of_episodes: bool = False
    at_random: bool = False

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks that are played."""
        return tuple(self.topics)

    def score(self, scores: Sequence[int]) -> int:
        """Return an episode's score, given the environment's score at each step."""
        if self.failure_keeps_score:
            scores = [score for score in scores if score >= 0]
        if not scores:
            return 0
        return max(0, scores[-1])


class Prompts(Protocol):
    """Writes the planner's and the executor's prompts, in the same way for training and for play.

    A *memory* is the environment's record of all that the agent has observed in an episode. Its
    type is the benchmark's choice.
    """

    def memories(self, episode: Episode) -> Sequence[Any]:
        """Return the memory before each step, and after the last."""

    def planner(self, memory: Any, subgoals: Sequence[str]) -> str:
        """Return the question for the next subgoal, given the episode's earlier subgoals."""

    def executor(self, memory: Any, subgoal: str, steps: int) -> str:
        """Return the question for an action, ``steps`` steps into a subgoal.

        For a flat agent, which has no planner, ``subgoal`` is empty.
        """

    def scene(self, memory: Any) -> str:
        """Return what a prompted baseline is told beside the observations."""

    def options(self, memory: Any, subgoal: str) -> Sequence[str]:
        """Return the actions that can be formed from what was observed, if they are known."""

    def repeated(self, memory: Any, subgoal: str) -> Collection[str]:
        """Return the recent actions that gave the same observation more than once, in vain."""


class HasReplyFormat(Protocol):
    """`Prompts` under which a planner's reply may differ from the subgoal that it gives."""

    def reply_for(self, subgoal: str, earlier: Sequence[str]) -> str:
        """Return the reply that gives a subgoal, after the episode's earlier subgoals."""


class TrainingHooks:
    """How a benchmark's episodes become training samples. Every method has a default.

    Attributes:
        count_repeats: Whether training draws a sample in proportion to how often it occurs, instead
            of counting equal samples once. Without it, a decision that opens every episode with the
            same prompt is seldom drawn.

    >>> hooks = TrainingHooks()
    >>> hooks.skill("go to kitchen"), hooks.plans(["find pot", "boil water"])
    ('go', [range(0, 2), range(1, 2)])
    """

    count_repeats = True

    def reached(self, episode: Episode) -> list[bool]:
        """Return whether each step achieved its subgoal, which earns the executor a reward.

        By default a subgoal's last step counts if an expert took it in a solved episode.
        ``step.done`` marks the last step of a subgoal, and not that of the episode.
        """
        is_solved = episode.score == 100
        return [step.done and step.expert and is_solved for step in episode.steps]

    def is_terminal(self, episode: Episode) -> bool:
        """Return whether no reward could have followed the episode's last step."""
        return True

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Return whether to clone an episode.

        Args:
            review: Whether the episode is for the review, a later round of cloning the planner.
        """
        return episode.is_demonstration

    def plans(self, subgoals: Sequence[str]) -> Sequence[range]:
        """Return, for each reply of the planner, the indices of the subgoals that it lists.

        This applies under the setting ``whole_plan``, with which a reply lists several subgoals.
        By default there is a reply at each subgoal, which lists all the remaining ones.
        """
        return [range(start, len(subgoals)) for start in range(len(subgoals))]

    def skill(self, subgoal: str) -> str:
        """Return a subgoal's family. Each family gets an equal share of the executor's samples."""
        return verb_of(subgoal)

    def kind_of_reply(self, reply: str) -> Hashable:
        """Return what a planner's reply is grouped by. Rare kinds get more than their share."""
        return verb_of(reply)

    def kind_of_subgoal(self, subgoal: str) -> Hashable:
        """Return what an executor's subgoal is grouped by within its family."""
        return verb_of(subgoal)

    def auxiliary_episodes(self, count: int, seed: int) -> list[Episode]:
        """Return further episodes, from which only the executor learns."""
        return []

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        """Return a way to reword samples, so that a model copies names and cannot memorise them."""
        return None


class ImportHooks:
    """How a benchmark reads other projects' episodes, and keeps its test episodes out of training.

    Every method has a default.
    """

    def __init__(self, task: "TextTask") -> None:
        self._task = task

    def adapt(self, episode: Episode) -> Episode:
        """Return an imported episode with its task named and worded as in the live environment."""
        if len(self._task.tasks) == 1 and episode.variation != UNKNOWN_VARIATION:
            return replace(episode, task=self._task.tasks[0])
        return episode

    def cut(self, episode: Episode, llm: LLM | None) -> Episode:
        """Give subgoals to an episode that has none, by a model if one is given.

        An episode that is returned without subgoals gets found ones, which is the default.
        """
        return episode if llm is None else cut_with_model(episode, llm)

    def leak(self, episode: Episode) -> Leak | None:
        """Return why an episode must not be trained on, or ``None`` if it may be."""
        if episode.task not in self._task.tasks or episode.variation == UNKNOWN_VARIATION:
            return self.leak_in_text(episode)
        if episode.variation in self._task.variations(episode.task, "test"):
            return Leak.TEST
        return None

    def leak_in_text(self, episode: Episode) -> Leak | None:
        """Do as `leak` does, but from the text alone, as the task or the variation is unknown.

        By default every such episode is refused.
        """
        return Leak.UNREADABLE


class TextTask(ABC):
    """A text benchmark. Its scores run to 100, and a score below 0 is a failure.

    Args:
        tasks: The names of the benchmark's tasks, each of which has numbered variations.
        protocols: The ways in which the benchmark is evaluated.
        prompt: The name of the prompts, which the environment takes as ``prompt=``.
        prompts: The writer of those prompts.

    Attributes:
        training, imports: The optional hooks. A subclass may replace either.
        adapters: The shipped adapter of each role, if there is one for these prompts.
        has_expert: Whether `demonstrate` may be called.
        has_rule: Whether the environment has the planner ``"rule"``.
        has_valid_actions: Whether the environment lists its valid actions at each step.
        env_options: The flat environment's arguments, as `configured` has set them.
    """

    has_expert = True
    has_rule = True
    has_valid_actions = False

    def __init__(
        self, tasks: Sequence[str], protocols: Sequence[EvalProtocol], prompt: str, prompts: Prompts
    ) -> None:
        self.tasks = tuple(tasks)
        self.protocols = {protocol.name: protocol for protocol in protocols}
        self.prompt = prompt
        self.prompts = prompts
        self.training = TrainingHooks()
        self.imports = ImportHooks(self)
        self.adapters: Mapping[str, str] = {}
        self.env_options: Mapping[str, Any] = {}

    @abstractmethod
    def variations(self, task: str, split: str) -> Sequence[int]:
        """Return a task's variations in ``"train"``, ``"dev"`` or ``"test"``."""

    @abstractmethod
    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        """Return the ``seed`` and the ``options`` with which ``reset`` starts a variation."""

    @abstractmethod
    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        """Return the expert's episode, and then a perturbed episode for each of ``kinds``.

        The list is empty if the expert fails. Episodes without subgoals get found ones.

        Args:
            kinds: Each is ``"noisy"`` or ``"failing"``.
            llm: The *cutter*: a model that cuts the expert's actions into subgoals, and names them.
        """

    def configured(self, arguments: Mapping[str, Any]) -> Self:
        """Return the benchmark as a config's arguments of the environment define it.

        By default they do not change what is demonstrated, and so apply only to an evaluation.
        """
        return self

    def is_invalid(self, before: Step, step: Step) -> bool | None:
        """Return whether the environment refused a step's action, or ``None`` if nothing tells."""
        if before.valid_actions is None:
            return None
        return step.action not in before.valid_actions

    def task_names(self, names: str | Sequence[str]) -> tuple[str, ...]:
        """Return the tasks meant by ``"all"``, or by names in a list or between commas."""
        if isinstance(names, str):
            names = names.replace(" ", "").split(",")
        for name in names:
            check_choice("task", name, ["all", *self.tasks])
        return self.tasks if "all" in names else tuple(names)

    def env_arguments(self, protocol: EvalProtocol, split: str) -> dict[str, Any]:
        """Return the arguments of the environment that a protocol and a split fix."""
        return {"max_steps": protocol.max_steps}

    def close(self) -> None:  # noqa: B027
        """Free what the task has started, such as a simulator."""
