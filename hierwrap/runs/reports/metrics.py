"""The report's figures for the metrics that an environment defines with ``metrics=``.

A *group* is the runs that differ only in their seed. Each figure is a mean over a group's seeds.
"""

import numpy as np

from hierwrap.runs.reports.groups import FinishedRun, Groups, by_training
from hierwrap.runs.reports.statistics import Estimate, mean
from hierwrap.runs.reports.table import Cell, Table, as_table, interval_over_episodes


def metrics_table(groups: Groups) -> Table:
    """Return a row for each metric of each group. The table is empty if there are no metrics."""
    rows: list[dict[str, Cell]] = []
    for group, runs in groups.items():
        tested = _estimates(runs, "metrics")
        trained = _estimates(runs, "train_metrics")
        intervals = runs[0].result.details.get("metrics_intervals", {}) if len(runs) == 1 else {}
        for name, estimate in tested.items():
            rows.append(
                {
                    "runs": group,
                    "metric": name,
                    "test episodes": estimate,
                    "interval over test episodes": interval_over_episodes(
                        intervals.get(name), estimate.digits
                    ),
                    "training episodes": trained.get(name, ""),
                }
            )
    return as_table(rows)


def with_metric_columns(table: Table, groups: Groups) -> Table:
    """Return a table that has a row for each group, with a further column for each metric.

    The new headings are ``metrics/NAME`` and ``train_metrics/NAME``, so that a metric cannot take
    the name of another column.
    """
    wider = [list(row) for row in table]
    for key in ("metrics", "train_metrics"):
        by_group = [_estimates(runs, key) for runs in groups.values()]
        names = dict.fromkeys(name for estimates in by_group for name in estimates)
        wider[0] += [f"{key}/{name}" for name in names]
        for row, estimates in zip(wider[1:], by_group, strict=True):
            row += [estimates.get(name, "") for name in names]
    return wider


def _estimates(runs: list[FinishedRun], key: str) -> dict[str, Estimate]:
    """Return the mean over seeds of each metric that all the runs' results have under a key."""
    estimates = {}
    for name in runs[0].result.details.get(key, {}):
        if not all(name in run.result.details.get(key, {}) for run in runs):
            continue
        by_agent = [
            float(np.mean([run.result.details[key][name] for run in evaluations]))
            for evaluations in by_training(runs)
        ]
        is_tiny = 0 < abs(np.mean(by_agent)) < 0.01  # a rare event must not look like 0
        estimates[name] = mean(by_agent, digits=6 if is_tiny else 3)
    return estimates
