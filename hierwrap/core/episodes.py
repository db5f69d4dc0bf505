"""Recorded episodes of a text environment, from which every prompt can be rebuilt."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, Self

import gymnasium as gym

DONE = " [done]"
"""Ends the last action of a subgoal."""

Job = tuple[str, int]
"""A task and one of its variations."""

UNKNOWN_VARIATION = -1
"""The variation of an imported episode whose file does not name one."""

Cut = tuple[int, str]
"""The number of steps taken when a subgoal ends, and that subgoal."""


def memory_of(info: Mapping[str, Any]) -> Any:
    """Return what the agent has observed: a record with ``task``, ``action``, ``observation``."""
    return info["transcript"] if "transcript" in info else info["memory"]


@dataclass(frozen=True)
class Step:
    """An action and what followed. ``done`` marks the last step of its subgoal."""

    action: str
    observation: str
    score: int = 0
    look: str = ""
    inventory: str = ""
    subgoal: str = ""
    done: bool = False
    expert: bool = True

    @classmethod
    def from_info(cls, info: Mapping[str, Any], **labels: Any) -> Self:
        """Return the step that led to an environment's info."""
        memory = memory_of(info)
        look, held = str(info.get("look", "")), str(info.get("inventory", ""))
        return cls(memory.action, memory.observation, int(info["score"]), look, held, **labels)


@dataclass(frozen=True)
class Episode:
    """One play of a variation. ``start`` holds the first observation; ``kind`` says who played."""

    task: str
    variation: int
    kind: str
    description: str
    start: Step
    steps: tuple[Step, ...]
    subgoal_source: str = "rule"

    @property
    def score(self) -> int:
        return self.steps[-1].score if self.steps else self.start.score

    @property
    def is_demonstration(self) -> bool:
        return self.kind not in ("noisy", "failing") and self.score == 100

    def labelled(self, cuts: Sequence[Cut], source: str) -> Self:
        """Return the episode with a subgoal on every step."""
        steps = tuple(
            replace(self.steps[index], subgoal=subgoal, done=index == end - 1)
            for (start, _), (end, subgoal) in pairwise([(0, ""), *cuts])
            for index in range(start, end)
        )
        return replace(self, steps=steps, subgoal_source=source)

    def to_record(self) -> dict[str, Any]:
        return {"score": self.score, **asdict(self), "steps": list(map(asdict, self.steps))}


class Recorder:
    """Resets a flat environment with the given arguments, and records what is played in it."""

    def __init__(self, env: gym.Env, job: Job, **reset_arguments: Any) -> None:
        self._env, self._job = env, job
        self.obs, self.info = env.reset(**reset_arguments)
        self.over = False
        self.steps: list[Step] = []
        self._start = Step.from_info(self.info)

    @property
    def memory(self) -> Any:
        return memory_of(self.info)

    def act(self, action: str, subgoal: str = "", done: bool = False, expert: bool = True) -> None:
        self.obs, _, terminated, truncated, self.info = self._env.step(action)
        self.over = terminated or truncated
        self.steps.append(Step.from_info(self.info, subgoal=subgoal, done=done, expert=expert))

    def end_subgoal(self) -> None:
        self.steps[-1] = replace(self.steps[-1], done=True)

    def episode(self, kind: str, subgoal_source: str = "rule") -> Episode:
        steps = tuple(self.steps)
        return Episode(*self._job, kind, self.memory.task, self._start, steps, subgoal_source)
