"""The report's tables: each group's results and costs, and how pairs of groups compare."""

import itertools
from collections.abc import Callable, Collection, Iterator

import numpy as np

from hierwrap.runs.reports.groups import FinishedRun, Groups, by_training
from hierwrap.runs.reports.statistics import (
    Estimate,
    interquartile_mean,
    mean,
    probability_of_improvement,
)
from hierwrap.runs.result import Result

Cell = str | Estimate
Table = list[list[Cell]]
"""A row of headings, and then the rows of cells."""

Figures = dict[str, list[float]]
"""Each measured figure's values, one for each independently trained agent."""

RESULT_COLUMNS = (
    *("seeds", "evaluations", "weights", "success %", "success % IQM", "return", "return IQM"),
    *("summed return", "score", "protocol", "fallbacks %"),
)
"""The columns that go together on the page. The others are costs."""

_ALWAYS_SHOWN = ("success %",)
_MAX_GROUPS_FOR_ALL_PAIRS = 8
_FIGURES: dict[str, Callable[[Result], float | None]] = {
    "success": lambda result: None if result.success_rate is None else 100 * result.success_rate,
    "return": lambda result: result.mean_return,
    "score": lambda result: result.score,
}


def results_table(groups: Groups, without: Collection[str] = ("cache hits",)) -> Table:
    """Give a row for each group. Cache hits depend on which run came first, so few want them."""
    rows = [{"runs": name, **_row(runs)} for name, runs in groups.items()]
    return _table([{key: row[key] for key in row if key not in without} for row in rows])


def improvement_table(groups: Groups) -> Table:
    """Give the probability of improvement for pairs of groups on one id, with several seeds."""
    figures = {name: _figures(runs) for name, runs in groups.items()}
    names_by_id: dict[str, list[str]] = {}
    for name, runs in groups.items():
        if len(figures[name]["return"]) > 1:
            names_by_id.setdefault(str(runs[0].config.get("env_id")), []).append(name)
    rows: list[dict[str, Cell]] = []
    for names in names_by_id.values():
        for ours, theirs in _pairs(names, figures):
            chances = {
                f"P(higher {key})": probability_of_improvement(values, figures[theirs][key])
                for key, values in figures[ours].items()
                if key in figures[theirs]
            }
            rows.append({"runs": ours, "against": theirs, **chances})
    return _table(rows)


def _pairs(names: list[str], figures: dict[str, Figures]) -> Iterator[tuple[str, str]]:
    """Yield every pair of a few groups. Of many, yield the highest return's with each other one."""
    if len(names) <= _MAX_GROUPS_FOR_ALL_PAIRS:
        return itertools.combinations(names, 2)
    best = max(names, key=lambda name: np.mean(figures[name]["return"]))
    return ((best, name) for name in names if name != best)


def _table(rows: list[dict[str, Cell]]) -> Table:
    """Leave out the columns that are empty in every row."""
    keys = dict.fromkeys(key for row in rows for key in row)
    headings = [key for key in keys if key in _ALWAYS_SHOWN or any(row.get(key) for row in rows)]
    body = [[_on_one_line(row.get(key, "")) for key in headings] for row in rows]
    return [[*headings], *body] if rows else []


def _on_one_line(cell: Cell) -> Cell:
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _figures(runs: list[FinishedRun]) -> Figures:
    """Return the figures that every run has. Several evaluations of one agent give their mean."""
    figures = {}
    for key, read in _FIGURES.items():
        values = [[read(run.result) for run in own] for own in by_training(runs)]
        if not any(None in own for own in values):
            figures[key] = [float(np.mean(np.array(own))) for own in values]
    return figures


def _row(runs: list[FinishedRun]) -> dict[str, Cell]:
    figures = _figures(runs)
    first = runs[0].result
    returns = figures["return"]
    agents = first.details.get("agents", 1)
    has_success = "success" in figures
    has_quartiles = len(returns) >= 4
    return {
        "executor": str(runs[0].config.get("executor", "")),
        "planner": str(first.planner.get("spec", "")),
        "seeds": str(len(returns)) if _knows_seeds(runs) else "unknown",
        "evaluations": str(len(runs)) if runs[0].is_evaluation else "",
        "weights": "unfinished" if first.is_unfinished else "",
        "steps": str(first.env_steps),
        "planner's earlier steps": _text(first.details.get("planner_steps")),
        "executor's earlier steps": _executor_steps(runs[0]),
        "success %": mean(figures["success"], digits=1) if has_success else "",
        "success % IQM": (
            interquartile_mean(figures["success"], 1) if has_success and has_quartiles else ""
        ),
        "return": mean(returns),
        "return IQM": interquartile_mean(returns) if has_quartiles else "",
        "summed return": mean([agents * value for value in returns]) if agents > 1 else "",
        "score": mean(figures["score"], digits=1) if "score" in figures else "",
        "protocol": str(first.protocol or ""),
        "fallbacks %": _fallback_percent(runs),
        "actions": _actions(runs),
        **_counts(runs),
    }


def _knows_seeds(runs: list[FinishedRun]) -> bool:
    """An evaluation without the entry ``evaluated`` does not say whose weights it played."""
    is_named = not runs[0].is_evaluation or "evaluated" in runs[0].result.details
    return is_named or len(runs) == 1


def _text(count: int | None) -> str:
    return "" if count is None else str(count)


def _executor_steps(run: FinishedRun) -> str:
    unrecorded = None if run.config.get("frozen_executor") else 0
    steps = run.result.details.get("executor_steps", unrecorded)
    return "unknown" if steps is None else str(steps or "")


def _fallback_percent(runs: list[FinishedRun]) -> str:
    rates = [run.result.fallback_rate for run in runs]
    if None in rates:
        return "unknown"
    # Rounded up, so that a single fallback still shows.
    return f"{np.ceil(round(1000 * np.mean(np.array(rates)), 6)) / 10:.1f}"


def _actions(runs: list[FinishedRun]) -> str:
    """Return whether the executors took their likeliest actions or sampled, or how many did."""
    ways = [run.result.details.get("deterministic") for run in runs]
    if False not in ways:
        return "likeliest" if True in ways else ""
    return "sampled" if True not in ways else f"sampled in {ways.count(False)} of {len(ways)}"


def _counts(runs: list[FinishedRun]) -> dict[str, Cell]:
    keys = ("calls", "cache_hits", "rejected", "fallbacks")
    counts = {key: np.mean([run.result.planner.get(key, 0) for run in runs]) for key in keys}
    counts["calls"] += counts["cache_hits"]
    return {key.replace("_", " "): f"{np.ceil(round(n, 6)):.0f}" for key, n in counts.items()}
