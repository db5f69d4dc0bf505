"""Draws a world from above, without a display. ``render()`` and the report's pictures use it."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from hierwrap.core.subgoals import Subgoals
from hierwrap.envs.spatial.survey import SpatialScene

_AGENT_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a")
_TRANSLUCENT = "b0"  # an alpha, to append to a colour
_SIDE_IN_PIXELS = 384
_OVERSAMPLING = 2  # Pillow does not smooth edges, so the picture is drawn larger and then reduced


def agent_colour(agent: int) -> str:
    return _AGENT_COLOURS[agent % len(_AGENT_COLOURS)]


class Canvas:
    """A picture of the square from ``(low, low)`` to ``(high, high)``, with north at the top.

    Points and radii are in the plane's units.

    >>> canvas = Canvas(-1, 1)
    >>> canvas.disc(np.array([0, 0.5]), radius=0.1, colour="#ff0000")
    >>> canvas.pixels()[96, 192].tolist()
    [255, 0, 0]
    """

    def __init__(self, low: float, high: float) -> None:
        side = _SIDE_IN_PIXELS * _OVERSAMPLING
        self.extent = (low, high)
        self.image = Image.new("RGB", (side, side), "#fafafa")
        self._pixels_per_unit = side / (high - low)
        self._pen = ImageDraw.Draw(self.image, "RGBA")

    def polygon(self, corners: Iterable[np.ndarray], colour: str) -> None:
        self._pen.polygon([self._pixel(corner) for corner in corners], fill=colour)

    def line(self, points: Iterable[np.ndarray], colour: str) -> None:
        self._pen.line([self._pixel(point) for point in points], fill=colour, width=3)

    def disc(self, centre: np.ndarray, radius: float, colour: str) -> None:
        self._pen.circle(self._pixel(centre), radius * self._pixels_per_unit, fill=colour)

    def ring(self, centre: np.ndarray, radius: float, colour: str) -> None:
        radius_in_pixels = radius * self._pixels_per_unit
        self._pen.circle(self._pixel(centre), radius_in_pixels, outline=colour, width=3)

    def team(self, scene: SpatialScene, world: int, subgoals: Subgoals, radius: float) -> None:
        """Draw each agent of a world as a disc, with a line to a ring at its subgoal."""
        for agent in np.flatnonzero(scene.present[world]).tolist():
            colour = agent_colour(agent)
            position = scene.positions[world, agent]
            if subgoals.active[world, agent] and subgoals.targets is not None:
                target = subgoals.targets[world, agent]
                self.line([position, target], colour)
                # A stride is how far away a subgoal such as "north" lies. The ring is only a
                # marker in scale with that, and not the area in which the subgoal is reached.
                self.ring(target, scene.stride / 8, colour)
            self.disc(position, radius, colour + _TRANSLUCENT)

    def pixels(self) -> np.ndarray:
        """Return the picture as ``[384, 384, 3]`` bytes."""
        return np.array(self.image.reduce(_OVERSAMPLING))

    def _pixel(self, point: np.ndarray) -> tuple[float, float]:
        low, high = self.extent
        column = float(point[0] - low) * self._pixels_per_unit
        row = float(high - point[1]) * self._pixels_per_unit
        return column, row
