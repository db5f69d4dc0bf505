"""The report's tables: each group's results and costs, and how pairs of groups compare."""

import itertools
from collections.abc import Collection

import numpy as np

from hierwrap.runs.reports.groups import FinishedRun, Groups
from hierwrap.runs.reports.statistics import (
    Estimate,
    interquartile_mean,
    mean,
    probability_of_improvement,
)
from hierwrap.runs.result import COUNTS

Cell = str | Estimate
Table = list[list[Cell]]
"""A row of headings, and then the rows of cells."""

SCORES = ("success %", "success % IQM", "return", "return IQM", "summed return", "score")


def results_table(groups: Groups, without: Collection[str] = ("cache hits",)) -> Table:
    """Give a row for each group. Cache hits depend on which run came first, so few want them."""
    rows = [{"runs": name, **_row(runs)} for name, runs in groups.items()]
    return _table([{key: row[key] for key in row if key not in without} for row in rows])


def improvement_table(groups: Groups) -> Table:
    """Give the probability of improvement for each pair of groups on one id, with several seeds."""
    rows: list[dict[str, Cell]] = []
    for pair in itertools.combinations([name for name in groups if len(groups[name]) > 1], 2):
        if len({groups[name][0].config.get("env_id") for name in pair}) == 1:
            ours, theirs = (_figures(groups[name]) for name in pair)
            chances = {
                f"P(higher {k})": probability_of_improvement(ours[k], theirs[k])
                for k in ours
                if k in theirs
            }
            rows.append({"runs": pair[0], "against": pair[1], **chances})
    return _table(rows)


def _table(rows: list[dict[str, Cell]]) -> Table:
    """Leave out the columns that are empty in every row."""
    keys = dict.fromkeys(key for row in rows for key in row)
    headings = [key for key in keys if any(row.get(key) for row in rows)]
    body = [[_on_one_line(row.get(key, "")) for key in headings] for row in rows]
    return [[*headings], *body] if rows else []


def _on_one_line(cell: Cell) -> Cell:
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _figures(runs: list[FinishedRun]) -> dict[str, list[float]]:
    scores = [run.result.score for run in runs if run.result.score is not None]
    return {
        "success": [100 * run.result.success_rate for run in runs],
        "return": [run.result.mean_return for run in runs],
        **({"score": scores} if scores else {}),
    }


def _row(runs: list[FinishedRun]) -> dict[str, Cell]:
    figures, first, has_quartiles = _figures(runs), runs[0].result, len(runs) >= 4
    agents, earlier = first.details.get("agents", 1), first.details.get("planner_steps")
    counts = {key: np.mean([run.result.planner.get(key, 0) for run in runs]) for key in COUNTS}
    counts["calls"] += counts["cache_hits"]
    return {
        "executor": str(runs[0].config.get("executor", "")),
        "planner": str(first.planner.get("spec", "")),
        "seeds": str(len(runs)),
        "steps": str(first.env_steps),
        "planner's earlier steps": "" if earlier is None else str(earlier),
        "success %": mean(figures["success"], digits=1),
        "success % IQM": interquartile_mean(figures["success"], 1) if has_quartiles else "",
        "return": mean(figures["return"]),
        "return IQM": interquartile_mean(figures["return"]) if has_quartiles else "",
        "summed return": mean([agents * r for r in figures["return"]]) if agents > 1 else "",
        "score": mean(figures["score"], digits=1) if "score" in figures else "",
        "protocol": str(first.protocol or ""),
        # Rounded up, so that a single fallback still shows.
        **{key.replace("_", " "): f"{np.ceil(round(n, 6)):.0f}" for key, n in counts.items()},
    }
