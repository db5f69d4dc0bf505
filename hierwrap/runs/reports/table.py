"""The report's tables: each group's results and costs, and how pairs of groups compare.

A *group* is the runs that differ only in their seed, and a *figure* is a measured number, such as
the return. The IQM, or interquartile mean, is the mean of the middle half of the seeds' figures.
"""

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
    "seeds",
    "evaluations",
    "weights",
    "success %",
    "success % IQM",
    "return",
    "return IQM",
    "summed return",
    "score",
    "score's interval over episodes",
    "training score",
    "protocol",
    "fallbacks %",
)
"""The columns of the page's table of results. The other columns form its table of costs."""

_ALWAYS_SHOWN = ("success %",)
_MAX_GROUPS_FOR_ALL_PAIRS = 8
_MIN_SEEDS_FOR_IQM = 4  # With fewer seeds, a quarter of them is less than one.
_FIGURES: dict[str, Callable[[Result], float | None]] = {
    "success": lambda result: None if result.success_rate is None else 100 * result.success_rate,
    "return": lambda result: result.mean_return,
    "score": lambda result: result.score,
    "training score": lambda result: result.details.get("train_score"),
}


def results_table(groups: Groups, without: Collection[str] = ("cache hits",)) -> Table:
    """Return a row for each group, with its results over seeds and its planner's costs.

    Args:
        without: Columns to leave out. Cache hits depend on which run came first.
    """
    rows = []
    for name, runs in groups.items():
        row = {"runs": name, **_row(runs)}
        rows.append({heading: cell for heading, cell in row.items() if heading not in without})
    return as_table(rows)


def improvement_table(groups: Groups) -> Table:
    """Return a row for each compared pair of groups, with the probability of improvement.

    That is the chance that a run of the first group has a higher figure than a run of the second.
    Groups are compared only if they have the same environment id, and several seeds each.
    """
    figures = {name: _figures(runs) for name, runs in groups.items()}
    names_by_id: dict[str, list[str]] = {}
    for name, runs in groups.items():
        has_several_seeds = len(figures[name]["return"]) > 1
        if has_several_seeds:
            env_id = str(runs[0].config.get("env_id"))
            names_by_id.setdefault(env_id, []).append(name)

    rows = []
    for names in names_by_id.values():
        for ours, theirs in _pairs(names, figures):
            row: dict[str, Cell] = {"runs": ours, "against": theirs}
            for key, values in figures[ours].items():
                if key in figures[theirs]:
                    row[f"P(higher {key})"] = probability_of_improvement(
                        values, figures[theirs][key]
                    )
            rows.append(row)
    return as_table(rows)


def _pairs(names: list[str], figures: dict[str, Figures]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of groups to compare.

    A few groups are compared in all pairs. Of many, only the one with the highest return is
    compared with each other, so that a report's cost grows linearly with the number of groups.
    """
    if len(names) <= _MAX_GROUPS_FOR_ALL_PAIRS:
        return itertools.combinations(names, 2)
    best = max(names, key=lambda name: np.mean(figures[name]["return"]))
    return ((best, name) for name in names if name != best)


def as_table(rows: list[dict[str, Cell]]) -> Table:
    """Return rows as a table, without the columns that are empty in every row."""
    if not rows:
        return []
    keys = dict.fromkeys(key for row in rows for key in row)
    headings = [key for key in keys if key in _ALWAYS_SHOWN or any(row.get(key) for row in rows)]
    body = [[_on_one_line(row.get(key, "")) for key in headings] for row in rows]
    return [list(headings), *body]


def _on_one_line(cell: Cell) -> Cell:
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _figures(runs: list[FinishedRun]) -> Figures:
    """Return the figures that every run has. Several evaluations of one agent give their mean."""
    figures = {}
    for key, read in _FIGURES.items():
        by_agent = []
        for evaluations in by_training(runs):
            by_agent.append([read(run.result) for run in evaluations])
        if not any(None in values for values in by_agent):
            figures[key] = [float(np.mean(np.array(values))) for values in by_agent]
    return figures


def _row(runs: list[FinishedRun]) -> dict[str, Cell]:
    """Return a group's cell for every column. A cell that does not apply is empty."""
    figures = _figures(runs)
    first = runs[0].result
    returns = figures["return"]
    successes = figures.get("success", [])
    training_scores = figures.get("training score", [])
    # A return is the mean over a team's members, so the team's size turns it into their sum.
    team_size = first.details.get("agents", 1)
    return {
        "executor": str(runs[0].config.get("executor", "")),
        "planner": str(first.planner.get("spec", "")),
        "seeds": str(len(returns)) if _knows_seeds(runs) else "unknown",
        "evaluations": str(len(runs)) if runs[0].is_evaluation else "",
        "weights": "unfinished" if first.is_unfinished else "",
        "steps": str(first.env_steps),
        # "Earlier" steps are the training that a level had before this run began.
        "planner's earlier steps": _count_cell(first.details.get("planner_steps")),
        "executor's earlier steps": _executor_steps(runs[0]),
        "success %": mean(successes, digits=1) if successes else "",
        "success % IQM": _iqm_cell(successes, digits=1),
        "return": mean(returns),
        "return IQM": _iqm_cell(returns, digits=2),
        "summed return": mean([team_size * value for value in returns]) if team_size > 1 else "",
        "score": mean(figures["score"], digits=1) if "score" in figures else "",
        "score's interval over episodes": _score_interval(runs),
        "training score": mean(training_scores, digits=1) if training_scores else "",
        "protocol": str(first.protocol or ""),
        "fallbacks %": _fallback_percent(runs),
        "actions": _actions(runs),
        **_planner_costs(runs),
    }


def interval_over_episodes(interval: list[float] | None, digits: int) -> str:
    """Return the cell for an interval that a result holds. It is empty if there is none."""
    if interval is None:
        return ""
    low, high = interval
    return f"{low:.{digits}f} to {high:.{digits}f}"


def _score_interval(runs: list[FinishedRun]) -> str:
    """Return the interval of a score from ``score=``, for a lone run, which has none over seeds."""
    result = runs[0].result
    if len(runs) > 1 or result.protocol is not None:
        return ""
    return interval_over_episodes(result.details.get("total", {}).get("score_interval"), digits=1)


def _iqm_cell(values: list[float], digits: int) -> Cell:
    return interquartile_mean(values, digits) if len(values) >= _MIN_SEEDS_FOR_IQM else ""


def _knows_seeds(runs: list[FinishedRun]) -> bool:
    """Return whether the number of independently trained agents is known."""
    if len(runs) == 1 or not runs[0].is_evaluation:
        return True
    return "evaluated" in runs[0].result.details  # which says whose weights were played


def _count_cell(count: int | None) -> str:
    return "" if count is None else str(count)


def _executor_steps(run: FinishedRun) -> str:
    """Return the steps for which the executor was trained before this run. 0 gives no text."""
    # Where the result does not say, only a frozen executor is taken to have had earlier training.
    unrecorded = None if run.config.get("frozen_executor") else 0
    steps = run.result.details.get("executor_steps", unrecorded)
    return "unknown" if steps is None else str(steps or "")


def _fallback_percent(runs: list[FinishedRun]) -> str:
    """Return the share of decisions that the fallback made in the planner's place."""
    rates = [run.result.fallback_rate for run in runs]
    if None in rates:
        return "unknown"
    # The percentage is rounded up to one decimal, which is a whole number of thousandths.
    per_thousand = _round_up(1000 * np.mean(np.array(rates)))
    return f"{per_thousand / 10:.1f}"


def _actions(runs: list[FinishedRun]) -> str:
    """Return the cell that says if the executors took their likeliest actions, or sampled them."""
    deterministic = [run.result.details.get("deterministic") for run in runs]
    greedy = deterministic.count(True)
    sampled = deterministic.count(False)
    if greedy and sampled:
        return f"sampled in {sampled} of {len(runs)}"
    if sampled:
        return "sampled"
    return "likeliest" if greedy else ""


def _planner_costs(runs: list[FinishedRun]) -> dict[str, Cell]:
    """Return the planner's counts, as means over the runs."""
    means = {}
    for key in ("calls", "cache_hits", "rejected", "fallbacks"):
        means[key] = np.mean([run.result.planner.get(key, 0) for run in runs])
    means["calls"] += means["cache_hits"]  # so that calls do not depend on who filled the cache
    return {key.replace("_", " "): f"{_round_up(value):.0f}" for key, value in means.items()}


def _round_up(value: float) -> float:
    """Round up, so that a single fallback in many runs still shows, but ignore float error."""
    return np.ceil(round(value, 6))
