"""Pictures of evaluated episodes on a plane: the agents' paths, and where subgoals fell."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierwrap.core.files import atomic_write
from hierwrap.envs.spatial.canvas import AGENT_COLOURS, Canvas
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_WORLDS_SHOWN = 4
_DENSITY_CELLS = 128
_BANDWIDTH = 0.025  # of the map's side


class PlaneTracker:
    """Records one episode in each world of a batch of ``PlaneWorlds``, and draws them."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        self._batch = batch
        self._backdrops: dict[int, Canvas] = {}
        self._paths: dict[int, list[np.ndarray]] = {}
        self._subgoals: list[tuple[int, int, float, float]] = []  # world, agent, x, y

    def on_step(self, playing: np.ndarray) -> None:
        """Call this after the reset and after every step, with the mask of unfinished worlds."""
        positions = self._batch.env.scene({}, {}).positions
        for world in np.flatnonzero(playing[:_WORLDS_SHOWN]).tolist():
            if world not in self._backdrops:
                self._backdrops[world] = self._batch.env.backdrop(world)
            self._paths.setdefault(world, []).append(positions[world].copy())
        hierarchy = self._batch.hierarchy
        new = hierarchy.info()["subgoal_changed"] & hierarchy.subgoals.active & playing[:, None]
        for world, agent in np.argwhere(new & (hierarchy.subgoals.targets is not None)).tolist():
            x, y = hierarchy.subgoals.targets[world, agent].tolist()
            self._subgoals.append((world, agent, x, y))

    def save(self, folder: Path) -> None:
        """Write ``trajectories.png`` and, if there were subgoals, ``subgoals.png``."""
        _save(self._trajectories(), folder / "trajectories.png")
        if self._subgoals:
            _save(self._density(), folder / "subgoals.png")

    def _trajectories(self) -> Figure:
        """Draw a line for each agent, from a dot, and a cross at each of its subgoals."""
        figure = Figure(figsize=(3.4 * len(self._paths), 3.4), layout="constrained")
        panels = figure.subplots(1, len(self._paths), squeeze=False)[0]
        for axes, (world, path) in zip(panels, self._paths.items(), strict=True):
            _show(axes, self._backdrops[world])
            for agent, line in enumerate(np.stack(path, axis=1)):
                colour = AGENT_COLOURS[agent % len(AGENT_COLOURS)]
                targets = [row[2:] for row in self._subgoals if row[:2] == (world, agent)]
                axes.plot(*line.T, "o-", color=colour, markevery=[0], linewidth=1)
                axes.plot(*np.reshape(targets, (-1, 2)).T, "x", color=colour, markersize=4)
        return figure

    def _density(self) -> Figure:
        """Draw where subgoals fell (L2M2, figure 7), over the map if the worlds share one."""
        first, *others = self._backdrops.values()
        same_map = all(first.image == other.image for other in others)
        figure = Figure(figsize=(5, 4.2), layout="constrained")
        _show(axes := figure.subplots(), first if same_map else Canvas(*first.extent))
        density = kernel_density(np.array(self._subgoals)[:, 2:], *first.extent)
        density /= density.max()
        shade = axes.imshow(
            density, alpha=np.sqrt(density), cmap="YlOrRd", extent=first.extent * 2, origin="lower"
        )
        figure.colorbar(shade, label="relative density")
        axes.set_title(f"{len(self._subgoals):,} subgoals")
        return figure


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
