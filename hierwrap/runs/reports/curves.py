"""Learning curves with confidence bands."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from hierwrap.runs.reports.groups import Estimate

Curve = list[dict[str, float]]
"""One run's rows of ``metrics.jsonl``."""


def draw_curves(groups: dict[str, list[Curve]]) -> Figure:
    """Draw each group's mean, in a band of its 95% interval over seeds."""
    figure = Figure(figsize=(10, 3.6 + 0.2 * (len(groups) // 3)), layout="constrained")
    success, returns = figure.subplots(1, 2)
    for axes, key in ((success, "success_rate"), (returns, "mean_return")):
        for curves in groups.values():
            points = list(zip(*curves, strict=False))
            steps = [rows[0]["env_steps"] for rows in points]
            estimates = [Estimate.of([row[key] for row in rows]) for rows in points]
            mean, margin = np.reshape([(e.mean, e.margin or 0) for e in estimates], (-1, 2)).T
            (line,) = axes.plot(steps, mean, ".-")
            axes.fill_between(
                steps, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, lw=0
            )
        axes.set(xlabel="training steps", ylabel=f"{key.replace('_', ' ')}, on dev seeds")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    # With few seeds, a band can be far wider than anything that was measured.
    measured = [row["mean_return"] for runs in groups.values() for run in runs for row in run]
    if spread := np.ptp(measured or [0]):
        returns.set_ylim(min(measured) - spread / 4, max(measured) + spread / 4)
    success.set_ylim(-0.03, 1.03)
    success.yaxis.set_major_formatter(PercentFormatter(1))
    legend = figure.legend(
        success.lines, groups, loc="outside lower center", ncols=3, frameon=False
    )
    for label in legend.get_texts():
        label.set_parse_math(False)
    return figure
