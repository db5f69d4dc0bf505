"""Raw episodes, from which every prompt can be rebuilt without the simulator."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from hierwrap.core.errors import InputError, quote
from hierwrap.envs.scienceworld import Memory, ScienceWorld
from hierwrap.runs.records import check_format, read_records

MAX_STEPS = 10_000

Job = tuple[str, int]
"""A task and one of its variations."""


@dataclass(frozen=True)
class Step:
    """An action and what followed. ``done`` says that it was the last under its subgoal."""

    action: str
    observation: str
    score: int = 0
    look: str = ""
    inventory: str = ""
    subgoal: str = ""
    done: bool = False
    expert: bool = True


@dataclass(frozen=True)
class Episode:
    """One play of a variation. ``start`` holds the first view, and ``kind`` says who played."""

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

    def memories(self) -> list[Memory]:
        """Return what had been observed before each step, and after the last."""
        memories = [Memory(self.description)]
        for step in (self.start, *self.steps):
            seen = step.observation, step.look, step.inventory
            memories.append(memories[-1].after(step.action, *seen))
        return memories[1:]

    def to_record(self) -> dict[str, Any]:
        return {"score": self.score, **asdict(self), "steps": list(map(asdict, self.steps))}

    @classmethod
    def from_record(cls, record: Any, place: str) -> Self:
        check_format(record, place)
        steps = record.get("steps")
        if not isinstance(steps, list) or len(steps) > MAX_STEPS:
            raise InputError(f"{place}: 'steps' must be a list of at most {MAX_STEPS} steps.")
        start, *rest = (
            Step(**_plain_fields(Step, s, place)) for s in [record.get("start"), *steps]
        )
        return cls(start=start, steps=tuple(rest), **_plain_fields(cls, record, place))


class Recorder:
    """Resets an environment, and keeps what is played in it."""

    def __init__(self, env: ScienceWorld, task: str, variation: int) -> None:
        self._env, self._task, self._variation = env, task, variation
        _, info = env.reset(options={"task": task, "variation": variation})
        self.memory: Memory = info["memory"]
        self.over = False
        self.steps: list[Step] = []
        self._start = step_from(info)

    def act(self, action: str, subgoal: str = "", done: bool = False, expert: bool = True) -> None:
        _, _, terminated, truncated, info = self._env.step(action)
        self.memory, self.over = info["memory"], terminated or truncated
        self.steps.append(step_from(info, subgoal, done, expert))

    def episode(self, kind: str) -> Episode:
        steps = tuple(self.steps)
        return Episode(self._task, self._variation, kind, self.memory.task, self._start, steps)


def step_from(
    info: dict[str, Any], subgoal: str = "", done: bool = False, expert: bool = True
) -> Step:
    """Return the step that led to an environment's info."""
    memory, views = info["memory"], (str(info["look"]), str(info["inventory"]))
    return Step(
        memory.action, memory.observation, int(info["score"]), *views, subgoal, done, expert
    )


def read_episodes(path: Path) -> Iterator[Episode]:
    """Yield the episodes of an ``episodes.jsonl``."""
    return (Episode.from_record(record, place) for place, record in read_records(path))


def _plain_fields(kind: type, record: Any, place: str) -> dict[str, Any]:
    """Return a record's values for the string, number and truth fields of a dataclass."""
    if not isinstance(record, dict):
        raise InputError(f"{place}: a step must be an object, not {quote(record)}.")
    wanted: dict[str, Any] = {f.name: f.type for f in fields(kind) if f.type in (str, int, bool)}
    for name, type_ in wanted.items():
        if type(record.get(name)) is not type_:
            found = quote(record[name]) if name in record else "missing"
            raise InputError(f"{place}: {name!r} must be of type {type_.__name__}, but is {found}.")
    return {name: record[name] for name in wanted}
