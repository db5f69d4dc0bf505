"""The figures of one evaluation: ``result.json``, and what ``eval --json`` prints."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, quote

FORMAT = 1
RESULT = "result.json"
COUNTS = ("calls", "cache_hits", "rejected", "fallbacks")


@dataclass(frozen=True)
class Result:
    """Success and return come from the underlying task alone.

    Args:
        env_steps: Every step of every world used for training, pre-training included.
        planner: A hierarchy's ``report()``.
        details: Further keys for the top level, such as scores by task.
    """

    success_rate: float
    mean_return: float
    episodes: int
    planner: dict[str, Any]
    env_steps: int = 0
    seconds: float = 0.0
    score: float | None = None
    protocol: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def to_table(self) -> dict[str, Any]:
        table = dataclasses.asdict(self)
        return {"format": FORMAT, **table.pop("details"), **table}


def stored_result(folder: Path) -> Result | None:
    """Return the result of a run, if it has finished."""
    if not (path := folder / RESULT).exists():
        return None
    try:
        table = dict(json.loads(path.read_bytes()))
        if (version := table.pop("format")) != FORMAT:
            raise ValueError(f"its format is {quote(version)}, not {FORMAT}")
        known = {f.name: table.pop(f.name) for f in dataclasses.fields(Result) if f.name in table}
        return Result(**known, details=table)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Upgrade hierwrap, or remove the file and use --resume."
        ) from None


def add_counts(report: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """Return a planner's report with the counts of other reports added to its own."""
    reports = report, *others
    keys = [*COUNTS, "tokens"] if any("tokens" in r for r in reports) else COUNTS
    return report | {key: sum(r.get(key, 0) for r in reports) for key in keys}
