"""What blocks the way in a VMAS world: its solid landmarks, and the edge of the arena."""

from typing import Any

import numpy as np
from vmas.simulator.core import Box, Line

from hierwrap.core.arrays import to_numpy
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SAMPLES, along
from hierwrap.envs.vmas.simulator import Simulator

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_GREY = "#555555"


class Obstacles:
    """Tests straight lines against a world, at sixteen points along each."""

    def __init__(self, simulator: Simulator, stride: float) -> None:
        self._simulator, self._stride = simulator, stride
        unfenced = getattr(simulator.scenario, "world_spawning_x", 1)
        self.half_width = simulator.world.x_semidim or unfenced

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        # An agent that has strayed out of an unfenced arena may always head back toward it.
        limits = np.maximum(np.abs(starts), self.half_width)[:, None] + 1e-6
        clear = (np.abs(ends[..., 0]) <= limits[..., 0]) & (np.abs(ends[..., 1]) <= limits[..., 1])
        if solids := [e for e in self._simulator.world.landmarks if e.collide and not e.movable]:
            points = along(starts, ends)
            for solid in solids:
                clear &= ~self._touches(solid, worlds, points).any(axis=-1)
        return clear

    def draw(self, canvas: Canvas, world: int) -> None:
        for solid in [e for e in self._simulator.world.landmarks if e.collide]:
            centre, angle = to_numpy(solid.state.pos[world]), solid.state.rot[world].item()
            half, radius = self._extent(solid.shape)
            if radius:
                canvas.disc(centre, radius, _GREY)
            else:
                x, y = _turn(_CORNERS[:, 0] * half[0], _CORNERS[:, 1] * half[1], angle)
                canvas.polygon(centre + np.stack([x, y], axis=1), _GREY)

    def _touches(self, solid: Any, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        centres = to_numpy(solid.state.pos)[worlds, None, None]
        angles = to_numpy(solid.state.rot)[worlds, None]
        x, y = points[..., 0] - centres[..., 0], points[..., 1] - centres[..., 1]
        half, radius = self._extent(solid.shape)
        if radius:
            return np.hypot(x, y) < radius
        if angles.any():
            x, y = _turn(x, y, -angles)
        return (np.abs(x) < half[0]) & (np.abs(y) < half[1])

    def _extent(self, shape: Any) -> tuple[tuple[float, float], float]:
        """Return a rectangle's half sides, or a circle's radius."""
        if isinstance(shape, Box):
            return (shape.length / 2, shape.width / 2), 0
        if isinstance(shape, Line):
            # Thick enough that the sampled points cannot step over it.
            return (shape.length / 2, self._stride / SAMPLES), 0
        return (0, 0), shape.radius


def _turn(x: np.ndarray, y: np.ndarray, angle: Any) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(angle), np.sin(angle)
    return x * cos - y * sin, x * sin + y * cos
