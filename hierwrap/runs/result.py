"""The figures of one evaluation, which ``result.json`` stores and ``eval --json`` prints."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import write_text

FORMAT = 2
"""The version of the layout of ``result.json``."""
RESULT = "result.json"
COUNTS = ("calls", "cache_hits", "rejected", "fallbacks", "decisions")
"""The counts in a planner's *report*, which is the dict that ``Hierarchy.report`` returns."""


@dataclass(frozen=True)
class Result:
    """An evaluation's figures. Success and return are the task's, without any subgoal reward.

    Args:
        success_rate: The share of the episodes that succeeded, or ``None`` if the environment
            never tells success from failure.
        mean_return: The mean over the episodes, and over the agents.
        episodes: How many episodes were evaluated.
        planner: The planner's names and counts, as ``Hierarchy.report`` gives them.
        env_steps: Every step of every world that the run trained on.
        seconds: The time that the training and the evaluation took.
        score: A text environment's mean score, from 0 to 100, or what the function ``score`` of a
            numeric environment's wrapper makes of its metrics.
        protocol: The name of the protocol that gave a text environment's score.
        details: Further keys of ``result.json``, such as the figures by task.
    """

    success_rate: float | None
    mean_return: float
    episodes: int
    planner: dict[str, Any]
    env_steps: int = 0
    seconds: float = 0.0
    score: float | None = None
    protocol: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def fallback_rate(self) -> float | None:
        """The share of the evaluated decisions that the fallback made; ``None`` if unrecorded."""
        if "fallback_rate" in self.details:
            return self.details["fallback_rate"]
        return fallback_rate(self.planner)

    @property
    def is_unfinished(self) -> bool:
        """Whether it is the evaluation of a run whose training had not ended."""
        return not self.details.get("evaluated", {}).get("finished", True)

    def with_details(self, **details: Any) -> Self:
        """Return a copy with further keys."""
        return dataclasses.replace(self, details={**self.details, **details})

    def to_table(self) -> dict[str, Any]:
        """Return the dict that ``result.json`` holds."""
        fields = dataclasses.asdict(self)
        details = fields.pop("details")
        return {"format": FORMAT, **details, **fields, "fallback_rate": self.fallback_rate}


def write_result(folder: Path, result: Result) -> None:
    """Write ``result.json``, which marks a run or an evaluation as finished."""
    write_text(folder / RESULT, json.dumps(result.to_table(), indent=2, allow_nan=False) + "\n")


def stored_result(folder: Path) -> Result | None:
    """Return the result of a run, if it has finished."""
    path = folder / RESULT
    if not path.exists():
        return None
    try:
        table = dict(json.loads(path.read_bytes()))
        version = table.pop("format")
        if version not in (1, FORMAT):
            raise ValueError(f"its format is {quote(version)}, not {FORMAT}")
        names = [known.name for known in dataclasses.fields(Result)]
        fields = {name: table.pop(name) for name in names if name in table}
        return Result(**fields, details=table)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Upgrade hierwrap, or remove the file and use --resume."
        ) from None


def fallback_rate(report: dict[str, Any]) -> float | None:
    """Return the share of a planner's decisions that the fallback made.

    The result is ``None`` if the report counts fallbacks, but too few decisions to hold them.
    """
    fallbacks = report.get("fallbacks", 0)
    if not fallbacks:
        return 0.0
    decisions = report.get("decisions", 0)
    return fallbacks / decisions if decisions >= fallbacks else None


def add_counts(report: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """Return a planner's report with the counts of other reports added to its own."""
    reports = [report, *others]
    keys = list(COUNTS)
    if any("tokens" in each for each in reports):
        keys.append("tokens")
    totals = {key: sum(each.get(key, 0) for each in reports) for key in keys}
    return {**report, **totals}
