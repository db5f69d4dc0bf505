"""The record of one episode, for text and numeric environments alike.

Evaluations, datasets and reports all work on an ``Episode``. A text environment's steps are kept
in full, so that every prompt can be rebuilt from them.

A text benchmark has several *tasks*, and each task has numbered instances, its *variations*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import gymnasium as gym

from hierwrap.core.abilities import implements
from hierwrap.core.decisions import Decision

DONE = " [done]"
"""The suffix with which an executor marks an action as the last of its subgoal."""

Job = tuple[str, int]
"""A task and one of its variations."""

UNKNOWN_VARIATION = -1
"""The variation of an imported episode whose file does not name one."""

Cut = tuple[int, str]
"""The number of steps taken when a subgoal ends, and that subgoal."""

STORED_EXTRAS = ("look", "inventory")
"""The keys of an info that an episode file has a column for. A missing one is stored as ""."""


class ListsValidActions(Protocol):
    """A record of what the agent has observed, which may hold the actions that are valid now."""

    @property
    def valid_actions(self) -> tuple[str, ...] | None: ...


def verb_of(text: str) -> str:
    """Return the first word of an action or a subgoal."""
    return text.partition(" ")[0]


def memory_of(info: Mapping[str, Any]) -> Any:
    """Return what the agent has observed: a record with ``task``, ``action``, ``observation``.

    A ``"transcript"`` keeps the game's words unparsed. A ``"memory"`` is a benchmark's own record.
    """
    return info["transcript"] if "transcript" in info else info["memory"]


@dataclass(frozen=True)
class Step:
    """An action and what followed.

    Attributes:
        score: The episode's score after the action, up to 100.
        done: Whether this is the last step of its subgoal.
        expert: Whether an expert chose the action, and not noise or a learner.
        extras: Further texts that the environment showed, by their key in its info.
        valid_actions: The actions that are valid after this one, if the environment lists them.
    """

    action: str
    observation: str
    score: int = 0
    subgoal: str = ""
    done: bool = False
    expert: bool = True
    extras: Mapping[str, str] = field(default_factory=dict, hash=False)
    valid_actions: tuple[str, ...] | None = None

    @classmethod
    def from_info(
        cls, info: Mapping[str, Any], subgoal: str = "", done: bool = False, expert: bool = True
    ) -> Self:
        """Return the step that led to an environment's info."""
        memory = memory_of(info)
        texts = {key: str(info.get(key, "")) for key in STORED_EXTRAS}
        extras = {key: text for key, text in texts.items() if text}
        score = int(info["score"])
        valid = memory.valid_actions if implements(memory, ListsValidActions) else None
        return cls(memory.action, memory.observation, score, subgoal, done, expert, extras, valid)

    def to_record(self) -> dict[str, Any]:
        """Return the step as an episode file stores it, with a column for each extra."""
        record = {
            "action": self.action,
            "observation": self.observation,
            "score": self.score,
            **{key: self.extras.get(key, "") for key in STORED_EXTRAS},
            "subgoal": self.subgoal,
            "done": self.done,
            "expert": self.expert,
        }
        if self.valid_actions is not None:
            record["valid_actions"] = list(self.valid_actions)
        return record


class NumericStep(NamedTuple):
    """One step of a numeric environment. Each field holds JSON values, with one for each agent."""

    subgoal: list[str]
    action: Any
    env_reward: list[float]
    subgoal_reward: list[float]


class TimedDecision(NamedTuple):
    """A decision, with the number of steps that its episode had taken before it."""

    step: int
    decision: Decision


@dataclass(frozen=True)
class Episode:
    """One play of an environment, from a reset to its end.

    The last six fields are known only for an episode that a rollout has played.

    Attributes:
        task: A text benchmark's task. For a numeric environment, it is the id.
        variation: The number of the task's variation. For a numeric environment, it is the seed.
        kind: Who played, such as ``"expert"``, ``"imported"`` or ``"played"`` (by a rollout).
            ``"noisy"`` is an expert's play with injected mistakes, and ``"failing"`` is one with
            mistakes that are meant to fail the task.
        description: The task, in the environment's words.
        start: Holds a text environment's first observation.
        steps: A text environment's steps.
        subgoal_source: Who named the subgoals.
        success: Whether the task was solved, or ``None`` if the environment does not tell.
        total_return: The sum of the environment's rewards, as a mean over the agents.
        length: The number of steps.
        decisions: All planning, oldest first, if the rollout kept it.
        numeric_steps: A numeric environment's steps, if the rollout kept them.
        metrics: What the wrapper's function ``metrics`` gave at the end, as means over the agents.
    """

    __pydantic_config__: ClassVar = {"arbitrary_types_allowed": True}

    task: str
    variation: int
    kind: str
    description: str
    start: Step
    steps: tuple[Step, ...]
    subgoal_source: str = "rule"
    success: bool | None = None
    total_return: float = 0.0
    length: int = 0
    decisions: tuple[TimedDecision, ...] = ()
    numeric_steps: tuple[NumericStep, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict, hash=False)

    @property
    def score(self) -> int:
        """The last score."""
        return self.steps[-1].score if self.steps else self.start.score

    @property
    def is_demonstration(self) -> bool:
        """Whether the episode solved its task without any injected mistake."""
        return self.kind not in ("noisy", "failing") and self.score == 100

    @property
    def has_subgoals(self) -> bool:
        """Whether a text episode's steps are labelled with subgoals."""
        return any(step.subgoal for step in self.steps)

    def labelled(self, cuts: Sequence[Cut], source: str) -> Self:
        """Return the episode with a subgoal on every step.

        Args:
            cuts: Where each subgoal ends, in order. Steps after the last cut are dropped.
            source: Who named the subgoals.
        """
        steps = []
        start = 0
        for end, subgoal in cuts:
            for index in range(start, end):
                steps.append(replace(self.steps[index], subgoal=subgoal, done=index == end - 1))
            start = end
        return replace(self, steps=tuple(steps), subgoal_source=source)

    def to_record(self) -> dict[str, Any]:
        """Return a text episode as one line of ``episodes.jsonl`` stores it."""
        return {
            "score": self.score,
            "task": self.task,
            "variation": self.variation,
            "kind": self.kind,
            "description": self.description,
            "start": self.start.to_record(),
            "steps": [step.to_record() for step in self.steps],
            "subgoal_source": self.subgoal_source,
            **self._metrics_entry(),
        }

    def to_numeric_record(self) -> dict[str, Any]:
        """Return a numeric episode as one line of ``episodes.jsonl`` stores it."""
        record = {
            "seed": self.variation,
            "success": self.success,
            "return": self.total_return,
            "steps": self.length,
            **self._metrics_entry(),
        }
        if not self.numeric_steps:
            return record
        transcript = [step._asdict() for step in self.numeric_steps]
        # Each prompt and reply is stored with the first step of the subgoal that it led to.
        for step, decision in self.decisions:
            for exchange in decision.exchanges:
                exchange_record = exchange._asdict()
                del exchange_record["world"]
                transcript[step].setdefault("exchanges", []).append(exchange_record)
        return {**record, "transcript": transcript}

    def _metrics_entry(self) -> dict[str, Any]:
        return {"metrics": dict(self.metrics)} if self.metrics else {}


class Recorder:
    """Resets a flat environment with the given arguments, and records what is played in it.

    Attributes:
        obs, info: What the environment returned last.
        over: Whether the episode has terminated or was truncated.
    """

    def __init__(self, env: gym.Env, job: Job, **reset_arguments: Any) -> None:
        self._env = env
        self._job = job
        self.obs, self.info = env.reset(**reset_arguments)
        self.over = False
        self.steps: list[Step] = []
        self._start = Step.from_info(self.info)

    @property
    def memory(self) -> Any:
        """What the agent has observed so far."""
        return memory_of(self.info)

    def act(self, action: str, subgoal: str = "", done: bool = False, expert: bool = True) -> None:
        """Take an action, and record its step with these labels."""
        self.obs, _, terminated, truncated, self.info = self._env.step(action)
        self.over = terminated or truncated
        self.steps.append(Step.from_info(self.info, subgoal=subgoal, done=done, expert=expert))

    def end_subgoal(self) -> None:
        """Mark the latest step as the last of its subgoal."""
        self.steps[-1] = replace(self.steps[-1], done=True)

    def episode(self, kind: str, subgoal_source: str = "rule") -> Episode:
        """Return what has been played so far. The arguments are fields of ``Episode``."""
        task, variation = self._job
        return Episode(
            task=task,
            variation=variation,
            kind=kind,
            description=self.memory.task,
            start=self._start,
            steps=tuple(self.steps),
            subgoal_source=subgoal_source,
        )
