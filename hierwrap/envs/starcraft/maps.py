"""The ground that units cross."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hierwrap.core.errors import InputError

MAX_SIDE = 512
Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Terrain:
    """A grid of cells, one unit of distance wide. Arrays are ``[y, x]``, with row 0 in the south.

    Args:
        cliffs: The cells that nothing can stand on.
        levels: Each cell's height: a whole number, or a fraction on a ramp.
        start, target: The map's own trip, if it has one.
        waypoints: The route of that trip, in place of routes that are laid out for it.

    >>> cliffs = np.array([[0, 0, 1, 0], [0, 0, 1, 0]], bool)
    >>> Terrain(cliffs, levels=np.zeros((2, 4))).walkable.astype(int)
    array([[1, 1, 0, 0],
           [1, 1, 0, 0]])
    """

    cliffs: np.ndarray
    levels: np.ndarray
    start: Point | None = None
    target: Point | None = None
    waypoints: tuple[Point, ...] = ()

    def __post_init__(self) -> None:
        if self.cliffs.ndim != 2 or self.cliffs.dtype != bool:
            raise InputError("cliffs must be a 2-D array of booleans.")
        if self.levels.shape != self.cliffs.shape:
            raise InputError("levels must have the shape of cliffs.")
        check_size(*self.cliffs.shape[::-1])
        if self.cliffs.all():
            raise InputError("Every cell is blocked. Leave some ground open.")
        self._check_trip()

    @functools.cached_property
    def walkable(self) -> np.ndarray:
        """The open cells that are connected to the start, or else the largest such region."""
        regions, _ = ndimage.label(~self.cliffs)
        if self.start is not None:
            return regions == regions[cell_of(self.start)]
        return regions == np.bincount(regions[regions > 0]).argmax()

    @property
    def ramps(self) -> np.ndarray:
        return self.walkable & (self.levels % 1 != 0)

    @functools.cached_property
    def clearance(self) -> np.ndarray:
        """Each cell's distance to the nearest that cannot be walked on, the map's edge included."""
        return ndimage.distance_transform_edt(np.pad(self.walkable, 1))[1:-1, 1:-1]

    def _check_trip(self) -> None:
        height, width = self.cliffs.shape
        ends = ("start", self.start), ("target", self.target)
        for name, point in (*ends, *(("waypoint", point) for point in self.waypoints)):
            if point is None:
                continue
            place = f"The {name} ({point[0]:g}, {point[1]:g})"
            if not (0 <= point[0] < width and 0 <= point[1] < height):
                raise InputError(f"{place} lies outside the {width} × {height} map. Move it.")
            if self.cliffs[cell_of(point)]:
                raise InputError(f"{place} lies on a blocked cell. Move it to open ground.")
            if not self.walkable[cell_of(point)]:
                origin = "most of the map" if self.start is None else "the start"
                raise InputError(f"{place} cannot be reached from {origin}. Move it, or cut a way.")


def cell_of(point: Point | np.ndarray) -> tuple[int, int]:
    return int(point[1]), int(point[0])


def check_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise InputError(
            f"The map is {width} × {height} cells, and each side must be from 1 to {MAX_SIDE}. "
            "Crop it or scale it."
        )
