"""The figures of one evaluation: ``result.json``, and what ``eval --json`` prints."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, quote

FORMAT = 2
RESULT = "result.json"
COUNTS = ("calls", "cache_hits", "rejected", "fallbacks", "decisions")


@dataclass(frozen=True)
class Result:
    """Success and return come from the underlying task alone.

    Args:
        success_rate: ``None`` if the environment never tells success from failure.
        env_steps: Every step of every world used for training, pre-training included.
        planner: A hierarchy's ``report()``.
        details: Further keys for the top level, such as scores by task.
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

    def to_table(self) -> dict[str, Any]:
        table = dataclasses.asdict(self)
        return {
            "format": FORMAT,
            **table.pop("details"),
            **table,
            "fallback_rate": self.fallback_rate,
        }


def stored_result(folder: Path) -> Result | None:
    """Return the result of a run, if it has finished."""
    if not (path := folder / RESULT).exists():
        return None
    try:
        table = dict(json.loads(path.read_bytes()))
        if (version := table.pop("format")) not in (1, FORMAT):
            raise ValueError(f"its format is {quote(version)}, not {FORMAT}")
        known = {f.name: table.pop(f.name) for f in dataclasses.fields(Result) if f.name in table}
        return Result(**known, details=table)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Upgrade hierwrap, or remove the file and use --resume."
        ) from None


def fallback_rate(report: dict[str, Any]) -> float | None:
    """Return the share of fallbacks in a planner's report, if it has counted its decisions."""
    fallbacks = report.get("fallbacks", 0)
    if not fallbacks:
        return 0.0
    decisions = report.get("decisions", 0)
    return fallbacks / decisions if decisions >= fallbacks else None


def add_counts(report: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """Return a planner's report with the counts of other reports added to its own."""
    reports = report, *others
    keys = [*COUNTS, "tokens"] if any("tokens" in r for r in reports) else COUNTS
    return report | {key: sum(r.get(key, 0) for r in reports) for key in keys}
