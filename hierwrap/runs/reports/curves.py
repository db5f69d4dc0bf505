"""Draws learning curves with confidence bands, for a report and for a single run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from hierwrap.runs.reports.statistics import mean

Curve = list[dict[str, Any]]
"""One run's evaluations during training: rows of its ``metrics.jsonl``."""


def draw_curves(groups: dict[str, list[Curve]]) -> Figure:
    """Draw each group's mean, in a band of its 95% bootstrap interval over seeds.

    There is a panel for the mean return, and one for the success rate if any run measured it.

    Args:
        groups: For each name in the legend, the curve of each seed.
    """
    # The legend has two columns, and each of its rows makes the figure 0.2 inches taller.
    legend_rows = len(groups) // 2
    figure = Figure(figsize=(10, 3.6 + 0.2 * legend_rows), layout="constrained")
    points = [point for curves in groups.values() for curve in curves for point in curve]
    has_success = any(point.get("success_rate") is not None for point in points)
    keys = ["success_rate", "mean_return"] if has_success else ["mean_return"]
    panels = figure.subplots(1, len(keys), squeeze=False)[0]
    for axes, key in zip(panels, keys, strict=True):
        for curves in groups.values():
            _draw_mean(axes, curves, key)
        axes.set(xlabel="training steps", ylabel=f"{key.replace('_', ' ')}, on dev seeds")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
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
