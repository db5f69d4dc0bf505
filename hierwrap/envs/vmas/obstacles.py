"""What blocks the way in a VMAS world: its solid landmarks, and the edge of the arena.

In VMAS, a *landmark* is any entity that is not an agent, and it is *solid* if agents collide with
it. A *stride* is the distance from an agent to a subgoal that names a direction.
"""

import numpy as np
from vmas.simulator.core import Box, Landmark, Line

from hierwrap.core.arrays import to_numpy
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SAMPLES_PER_LINE, sample_lines
from hierwrap.envs.vmas.simulator import Simulator

_CORNER_SIGNS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_GREY = "#555555"


class VmasObstacles:
    """The ``Obstacles`` of a simulator's worlds. A line is tested at sixteen points along it.

    Attributes:
        half_width: The arena is the square from ``-half_width`` to ``half_width``.
    """

    def __init__(self, simulator: Simulator, stride: float) -> None:
        self._simulator = simulator
        self._stride = stride
        # A scenario without a fence may still say where its entities are spawned.
        spawn_half_width = getattr(simulator.scenario, "world_spawning_x", 1)
        # VMAS's x_semidim is half of the fence's width, or None without a fence.
        self.half_width = simulator.world.x_semidim or spawn_half_width

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether each line stays in the arena and meets no fixed landmark.

        Args:
            worlds: ``[n]``: the index of each start's world.
            starts: ``[n, 2]``.
            ends: ``[n, k, 2]``: the ends of the k lines from each start.
        """
        # An agent that has strayed out of an unfenced arena may always head back toward it.
        limits = np.maximum(np.abs(starts), self.half_width)[:, None] + 1e-6
        x_is_inside = np.abs(ends[..., 0]) <= limits[..., 0]
        y_is_inside = np.abs(ends[..., 1]) <= limits[..., 1]
        clear = x_is_inside & y_is_inside

        fixed = [solid for solid in self._solids() if not solid.movable]
        if fixed:
            points = sample_lines(starts, ends)
            for solid in fixed:
                clear &= ~self._contains(solid, worlds, points).any(axis=-1)
        return clear

    def draw(self, canvas: Canvas, world: int) -> None:
        """Draw a world's solid landmarks in grey."""
        for solid in self._solids():
            centre = to_numpy(solid.state.pos[world])
            if isinstance(solid.shape, Box | Line):
                corners = _CORNER_SIGNS * self._half_sides(solid.shape)
                x, y = _rotate(corners[:, 0], corners[:, 1], solid.state.rot[world].item())
                canvas.polygon(centre + np.stack([x, y], axis=1), _GREY)
            else:
                canvas.disc(centre, solid.shape.radius, _GREY)

    def _solids(self) -> list[Landmark]:
        return [landmark for landmark in self._simulator.world.landmarks if landmark.collide]

    def _contains(self, solid: Landmark, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, k, samples]``: which of the ``[n, k, samples, 2]`` points are in a solid."""
        centres = to_numpy(solid.state.pos)[worlds, None, None]
        x = points[..., 0] - centres[..., 0]
        y = points[..., 1] - centres[..., 1]
        if not isinstance(solid.shape, Box | Line):
            return np.hypot(x, y) < solid.shape.radius

        angles = to_numpy(solid.state.rot)[worlds, None]
        if angles.any():
            # In the solid's own frame, its sides are parallel to the axes.
            x, y = _rotate(x, y, -angles)
        half_length, half_width = self._half_sides(solid.shape)
        return (np.abs(x) < half_length) & (np.abs(y) < half_width)

    def _half_sides(self, shape: Box | Line) -> tuple[float, float]:
        """Return half of the length and half of the width of a shape's rectangle."""
        if isinstance(shape, Box):
            return shape.length / 2, shape.width / 2
        # A line counts as thick enough that the sampled points cannot step over it.
        return shape.length / 2, self._stride / SAMPLES_PER_LINE


def _rotate(
    x: np.ndarray, y: np.ndarray, angle: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rotate points anticlockwise about the origin, by an angle in radians."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    return x * cos - y * sin, x * sin + y * cos
