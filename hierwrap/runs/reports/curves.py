"""Learning curves with confidence bands."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from hierwrap.runs.reports.statistics import mean

Curve = list[dict[str, float]]
"""One run's rows of ``metrics.jsonl``."""


def draw_curves(groups: dict[str, list[Curve]]) -> Figure:
    """Draw each group's mean, in a band of its 95% bootstrap interval over seeds."""
    figure = Figure(figsize=(10, 3.6 + 0.2 * (len(groups) // 3)), layout="constrained")
    success, returns = figure.subplots(1, 2)
    for axes, key in ((success, "success_rate"), (returns, "mean_return")):
        for curves in groups.values():
            points = list(zip(*curves, strict=False))
            steps = [rows[0]["env_steps"] for rows in points]
            estimates = [mean([row[key] for row in rows]) for rows in points]
            values, low, high = np.array([e[:3] for e in estimates], float).reshape(-1, 3).T
            (line,) = axes.plot(steps, values, ".-")
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(xlabel="training steps", ylabel=f"{key.replace('_', ' ')}, on dev seeds")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    success.set_ylim(-0.03, 1.03)
    success.yaxis.set_major_formatter(PercentFormatter(1))
    legend = figure.legend(
        success.lines, groups, loc="outside lower center", ncols=3, frameon=False
    )
    for label in legend.get_texts():
        label.set_parse_math(False)
    return figure
