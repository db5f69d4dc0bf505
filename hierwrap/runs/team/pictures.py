"""A run's still pictures, drawn without a display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierwrap.core.files import atomic_write
from hierwrap.envs.spatial.canvas import AGENT_COLOURS, Canvas
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.team.watchers import Tracks

_DENSITY_CELLS = 128
_BANDWIDTH = 0.025  # of the map's side


def draw_curve(metrics: Sequence[dict[str, Any]], title: str, path: Path) -> None:
    _save(draw_curves({title: [list(metrics)]}), path)


def draw_trajectories(tracks: Tracks, path: Path) -> None:
    """Draw a few episodes: a line for each agent, from a dot, and a cross at each subgoal."""
    count = len(tracks.backdrops)
    figure = Figure(figsize=(3.4 * count, 3.4), layout="constrained")
    for world, axes in enumerate(figure.subplots(1, count, squeeze=False)[0]):
        _show(axes, tracks.backdrops[world])
        for agent, line in enumerate(np.stack(tracks.positions[world], axis=1)):
            colour = AGENT_COLOURS[agent % len(AGENT_COLOURS)]
            targets = [point for owner, point in tracks.targets[world] if owner == agent]
            axes.plot(*line.T, "o-", color=colour, markevery=[0], linewidth=1)
            axes.plot(*np.reshape(targets, (-1, 2)).T, "x", color=colour, markersize=4)
    _save(figure, path)


def draw_density(tracks: Tracks, same_map: bool, path: Path) -> None:
    """Draw where subgoals fell, as L2M2's figure 7 does: a density with Gaussian kernels."""
    points = np.array([point for world in tracks.targets for _, point in world])
    canvas = tracks.backdrops[0]
    figure = Figure(figsize=(5, 4.2), layout="constrained")
    axes = figure.subplots()
    _show(axes, canvas if same_map else Canvas(*canvas.extent))
    density = kernel_density(points, *canvas.extent)
    shade = axes.imshow(
        density / density.max(),
        alpha=np.sqrt(density / density.max()),
        cmap="YlOrRd",
        extent=canvas.extent * 2,
        origin="lower",
    )
    figure.colorbar(shade, label="relative density")
    axes.set_title(f"{len(points):,} subgoals")
    _save(figure, path)


def kernel_density(points: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return ``[y, x]`` on a square grid. A Gaussian kernel is the product of one for each axis."""
    offsets = np.linspace(low, high, _DENSITY_CELLS)[:, None, None] - points
    kernels = np.exp(-0.5 * (offsets / (_BANDWIDTH * (high - low))) ** 2)
    return kernels[..., 1] @ kernels[..., 0].T


def _show(axes: Axes, canvas: Canvas) -> None:
    axes.imshow(canvas.pixels(), extent=canvas.extent * 2)
    axes.set(xlim=canvas.extent, ylim=canvas.extent, xticks=[], yticks=[])


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
