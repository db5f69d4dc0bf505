"""Draws learning curves with confidence bands, for a report and for a single run."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from hierwrap.runs.reports.statistics import mean

Curve = list[dict[str, Any]]
"""One run's evaluations during training: rows of its ``metrics.jsonl``."""

_MAX_METRIC_PANELS = 24
_METRIC_PANELS_IN_A_ROW = 4


def draw_curves(groups: dict[str, list[Curve]]) -> Figure:
    """Draw each group's mean, in a band of its 95% bootstrap interval over seeds.

    There is a panel for the mean return, and one for the success rate if any run measured it.
    A score from ``score=`` has one too. Below them are small panels for the first 24 metrics.

    Args:
        groups: For each name in the legend, the curve of each seed.
    """
    # The legend has two columns, and each of its rows makes the figure 0.2 inches taller.
    legend_rows = len(groups) // 2
    points = [point for curves in groups.values() for curve in curves for point in curve]
    has_success = any(point.get("success_rate") is not None for point in points)
    keys = ["success_rate", "mean_return"] if has_success else ["mean_return"]
    if any("metrics" in point and point.get("score") is not None for point in points):
        keys.append("score")
    all_metrics = dict.fromkeys(name for point in points for name in point.get("metrics", {}))
    metrics = list(all_metrics)[:_MAX_METRIC_PANELS]
    metric_rows = math.ceil(len(metrics) / _METRIC_PANELS_IN_A_ROW)

    heights = [3.6] + [1.8] * metric_rows  # in inches
    figure = Figure(figsize=(10, sum(heights) + 0.2 * legend_rows), layout="constrained")
    # Each row is a subfigure, so that it lays out its own number of panels.
    rows: Any = figure.subfigures(len(heights), height_ratios=heights) if metrics else [figure]
    panels = rows[0].subplots(1, len(keys), squeeze=False)[0]
    for axes, key in zip(panels, keys, strict=True):
        for curves in groups.values():
            _draw_mean(axes, curves, key)
        axes.set(xlabel="training steps", ylabel=f"{key.replace('_', ' ')}, on dev seeds")
        _format_steps(axes)
    for index, name in enumerate(metrics):
        row, column = divmod(index, _METRIC_PANELS_IN_A_ROW)
        axes = rows[1 + row].add_subplot(1, _METRIC_PANELS_IN_A_ROW, 1 + column)
        _draw_metric(axes, groups, name)
    if has_success:
        panels[0].set_ylim(-0.03, 1.03)
        panels[0].yaxis.set_major_formatter(PercentFormatter(xmax=1))
    labels = [_label(name, curves) for name, curves in groups.items()]
    legend = figure.legend(
        panels[0].lines, labels, loc="outside lower center", ncols=2, frameon=False
    )
    for label in legend.get_texts():
        label.set_parse_math(False)  # a run's name may hold dollar signs
    return figure


def _format_steps(axes: Axes) -> None:
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)


def _draw_metric(axes: Axes, groups: dict[str, list[Curve]], name: str) -> None:
    """Draw each group's mean of one of the environment's own metrics."""
    for curves in groups.values():
        metric_curves = [[_metric_point(point, name) for point in curve] for curve in curves]
        _draw_mean(axes, metric_curves, "value")
    axes.set_title(name[:30], fontsize="medium", parse_math=False)  # it may hold dollar signs
    _format_steps(axes)


def _metric_point(point: dict[str, Any], name: str) -> dict[str, Any]:
    return {"env_steps": point.get("env_steps"), "value": point.get("metrics", {}).get(name)}


def _draw_mean(axes: Axes, curves: list[Curve], key: str) -> None:
    """Draw the mean of one metric, at each evaluation at which every seed measured it."""
    steps = []
    estimates = []
    for points in zip(*curves, strict=False):
        if all(point.get(key) is not None for point in points):
            steps.append(points[0]["env_steps"])
            estimates.append(mean([point[key] for point in points]))
    # One seed has no interval. Its bounds become NaN, for which no band is drawn.
    values = np.array([estimate.value for estimate in estimates], float)
    low = np.array([estimate.low for estimate in estimates], float)
    high = np.array([estimate.high for estimate in estimates], float)
    (line,) = axes.plot(steps, values, ".-")
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, lw=0)


def _label(name: str, curves: list[Curve]) -> str:
    """Return a group's name, with its planners and its highest rate of fallback decisions."""
    points = [point for curve in curves for point in curve]
    planners = dict.fromkeys(str(point["planner"]) for point in points if point.get("planner"))
    # "actor" is the small network that stands in for a language model during tuning.
    notes = [
        "planned by the tuning actor" if planner == "actor" else f"planned by {planner[:40]}"
        for planner in planners
    ]
    fallbacks = max((point.get("fallback_rate") or 0 for point in points), default=0)
    if fallbacks:
        notes.append(f"up to {fallbacks:.1%} fallbacks")
    return f"{name} ({', '.join(notes)})" if notes else name
