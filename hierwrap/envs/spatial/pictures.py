"""The pictures of an evaluation on a plane: the agents' trajectories, and where subgoals fell."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierwrap.core.files import atomic_write
from hierwrap.envs.spatial.canvas import Canvas, agent_colour
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_WORLDS_SHOWN = 4
_PANEL_INCHES = 3.4
_DENSITY_CELLS = 128
_BANDWIDTH = 0.025  # the Gaussian kernel's standard deviation, as a fraction of the map's side


class _Target(NamedTuple):
    world: int
    agent: int
    point: list[float]


class PlaneTracker:
    """Records one episode in each world of a batch of ``PlaneWorlds``, and draws them."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        self._batch = batch
        self._backdrops: dict[int, Canvas] = {}
        """For each world that is shown, its picture without the agents."""
        self._trajectories: dict[int, list[np.ndarray]] = {}
        """For each world that is shown, the ``[agents, 2]`` positions at each step."""
        self._targets: list[_Target] = []

    def on_step(self, playing: np.ndarray) -> None:
        """Call this after the reset and after every step, with the mask of unfinished worlds."""
        env = self._batch.env
        # The positions, [worlds, agents, 2], come from the simulator and need no obs or info.
        positions = env.scene({}, {}).positions
        for world in np.flatnonzero(playing[:_WORLDS_SHOWN]).tolist():
            if world not in self._backdrops:
                self._backdrops[world] = env.backdrop(world)
                self._trajectories[world] = []
            self._trajectories[world].append(positions[world].copy())

        hierarchy = self._batch.hierarchy
        subgoals = hierarchy.subgoals
        if subgoals.targets is None:
            return
        is_new = hierarchy.info()["subgoal_changed"] & subgoals.active & playing[:, None]
        for world, agent in np.argwhere(is_new).tolist():
            self._targets.append(_Target(world, agent, subgoals.targets[world, agent].tolist()))

    def save(self, folder: Path) -> None:
        """Write ``trajectories.png`` and, if there were subgoals, ``subgoals.png``."""
        _save(self._draw_trajectories(), folder / "trajectories.png")
        if self._targets:
            _save(self._draw_density(), folder / "subgoals.png")

    def _draw_trajectories(self) -> Figure:
        """Draw each agent's path, with a dot at its start and a cross at each of its subgoals."""
        n_panels = len(self._trajectories)
        figure = Figure(figsize=(_PANEL_INCHES * n_panels, _PANEL_INCHES), layout="constrained")
        panels = figure.subplots(1, n_panels, squeeze=False)[0]
        for axes, world in zip(panels, self._trajectories, strict=True):
            _show(axes, self._backdrops[world])
            paths = np.stack(self._trajectories[world], axis=1)  # [agents, steps, 2]
            for agent, path in enumerate(paths):
                colour = agent_colour(agent)
                targets = self._targets_of(world, agent)
                axes.plot(path[:, 0], path[:, 1], "o-", color=colour, markevery=[0], linewidth=1)
                axes.plot(targets[:, 0], targets[:, 1], "x", color=colour, markersize=4)
        return figure

    def _targets_of(self, world: int, agent: int) -> np.ndarray:
        """Return ``[subgoals, 2]``: the target of each subgoal that an agent was given."""
        points = [t.point for t in self._targets if t.world == world and t.agent == agent]
        return np.reshape(points, (-1, 2))

    def _draw_density(self) -> Figure:
        """Draw where subgoals fell (L2M2, figure 7), over the map if the worlds share one."""
        backdrop, *others = self._backdrops.values()
        low, high = backdrop.extent
        if any(other.image != backdrop.image for other in others):
            backdrop = Canvas(low, high)

        points = np.array([target.point for target in self._targets])
        density = _kernel_density(points, low, high)
        density /= density.max()

        figure = Figure(figsize=(5, 4.2), layout="constrained")
        axes = figure.subplots()
        _show(axes, backdrop)
        heatmap = axes.imshow(
            density,
            alpha=np.sqrt(density),
            cmap="YlOrRd",
            extent=(low, high, low, high),
            origin="lower",
        )
        figure.colorbar(heatmap, label="relative density")
        axes.set_title(f"{len(points):,} subgoals")
        return figure


def _kernel_density(points: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return ``[y, x]``: the unnormalised Gaussian kernel density of ``[n, 2]`` points."""
    grid = np.linspace(low, high, _DENSITY_CELLS)
    offsets = grid[:, None, None] - points  # [cells, n, 2]
    bandwidth = _BANDWIDTH * (high - low)
    kernels = np.exp(-0.5 * (offsets / bandwidth) ** 2)
    # A 2-D kernel is the product of one for each axis, so the sum over points is a matrix product.
    return kernels[..., 1] @ kernels[..., 0].T


def _show(axes: Axes, canvas: Canvas) -> None:
    low, high = canvas.extent
    axes.imshow(canvas.pixels(), extent=(low, high, low, high))
    axes.set(xlim=(low, high), ylim=(low, high), xticks=[], yticks=[])


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
