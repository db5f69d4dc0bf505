"""Pictures of a world from above, drawn without a display."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from hierwrap.core.subgoals import Subgoals
from hierwrap.envs.spatial.survey import SpatialScene

AGENT_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a")
_SIZE = 384
_OVERSAMPLING = 2


class Canvas:
    """A square picture of the plane between two corners, with north at the top."""

    def __init__(self, low: float, high: float) -> None:
        pixels = _SIZE * _OVERSAMPLING
        self._low, self._high, self._scale = low, high, pixels / (high - low)
        self.extent = low, high
        self.image = Image.new("RGB", (pixels, pixels), "#fafafa")
        self._pen = ImageDraw.Draw(self.image, "RGBA")

    def polygon(self, corners: Iterable[np.ndarray], colour: str) -> None:
        self._pen.polygon([self._pixel(corner) for corner in corners], fill=colour)

    def line(self, points: Iterable[np.ndarray], colour: str) -> None:
        self._pen.line([self._pixel(point) for point in points], fill=colour, width=3)

    def disc(self, centre: np.ndarray, radius: float, colour: str) -> None:
        self._pen.circle(self._pixel(centre), radius * self._scale, fill=colour)

    def ring(self, centre: np.ndarray, radius: float, colour: str) -> None:
        self._pen.circle(self._pixel(centre), radius * self._scale, outline=colour, width=3)

    def team(self, scene: SpatialScene, world: int, subgoals: Subgoals, radius: float) -> None:
        """Draw each agent as a disc, with a line to a ring at its subgoal."""
        for agent in np.flatnonzero(scene.present[world]):
            colour = AGENT_COLOURS[agent % len(AGENT_COLOURS)]
            here = scene.positions[world, agent]
            if subgoals.active[world, agent] and subgoals.targets is not None:
                target = subgoals.targets[world, agent]
                self.line([here, target], colour)
                self.ring(target, scene.stride / 8, colour)
            self.disc(here, radius, colour + "b0")

    def pixels(self) -> np.ndarray:
        return np.array(self.image.reduce(_OVERSAMPLING))

    def _pixel(self, point: np.ndarray) -> tuple[float, float]:
        return float(point[0] - self._low) * self._scale, float(self._high - point[1]) * self._scale
