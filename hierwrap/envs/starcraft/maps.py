"""The terrain that units cross: its type, a seeded generator, and its picture.

A point is ``(x, y)``, measured from the south-west corner. A grid is indexed ``[y, x]``.
"""

import functools
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from hierwrap.core.errors import InputError, check_count
from hierwrap.envs.spatial.canvas import Canvas

Point = tuple[float, float]

MAX_SIDE = 512
MOSMAC_SIDE = 128
"""The side, in cells, of a generated map.

It matches the long-horizon maps of MOSMAC, a multi-agent benchmark in StarCraft II.
"""

# The generator's settings, with lengths in cells. Published results depend on these values and on
# the order of its random draws. _CELL_X and _CELL_Y hold each cell's centre, indexed [y, x].
_CELL_Y, _CELL_X = np.mgrid[:MOSMAC_SIDE, :MOSMAC_SIDE] + 0.5
_CLIFF_WIDTH = 2
_RAMP_RADIUS = 7
_RIM_LENGTH_PER_RAMP = 110  # A rim is the band of cliffs round a plateau. A ramp is a gap in it.
_N_DEAD_ENDS = 2
_MIN_WALKABLE_FRACTION = 0.55

_LOW_COLOUR = np.array([222, 226, 200])
_HIGH_COLOUR = np.array([176, 158, 116])
_RAMP_COLOUR = (238, 200, 120)
_UNREACHABLE_COLOUR = (120, 116, 112)
_CLIFF_COLOUR = (62, 60, 62)


@dataclass(frozen=True, eq=False)
class Terrain:
    """A grid of cells, one unit of distance wide. Arrays are ``[y, x]``, with row 0 in the south.

    Args:
        cliffs: Booleans: the cells that nothing can stand on.
        levels: Each cell's height: a whole number, or a fraction on a ramp.
        start: The ``(x, y)`` at which the team starts. Without it, each episode draws one.
        target: The ``(x, y)`` at which the team must arrive. Without it, each episode draws one.
        waypoints: The points to pass on the way. Without them, routes are laid out if needed.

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
        height, width = self.cliffs.shape
        check_size(width, height)
        if self.cliffs.all():
            raise InputError("Every cell is blocked. Leave some ground open.")

        if self.start is not None:
            self._check_point("start", self.start)
        if self.target is not None:
            self._check_point("target", self.target)
        for waypoint in self.waypoints:
            self._check_point("waypoint", waypoint)

    @functools.cached_property
    def walkable(self) -> np.ndarray:
        """A mask of the open cells connected to the start. Without a start, the largest region."""
        regions, _ = ndimage.label(~self.cliffs)  # cliffs get the label 0
        if self.start is not None:
            return regions == regions[cell_of(self.start)]
        sizes = np.bincount(regions[regions > 0])
        return regions == sizes.argmax()

    @property
    def ramps(self) -> np.ndarray:
        """The walkable cells that lie between two levels."""
        return self.walkable & (self.levels % 1 != 0)

    @functools.cached_property
    def clearance(self) -> np.ndarray:
        """Each cell's distance to the nearest cell that is not walkable, or to the map's edge."""
        with_border = np.pad(self.walkable, 1)
        return ndimage.distance_transform_edt(with_border)[1:-1, 1:-1]

    def _check_point(self, name: str, point: Point) -> None:
        height, width = self.cliffs.shape
        subject = f"The {name} ({point[0]:g}, {point[1]:g})"
        if not (0 <= point[0] < width and 0 <= point[1] < height):
            raise InputError(f"{subject} lies outside the {width} × {height} map. Move it.")
        if self.cliffs[cell_of(point)]:
            raise InputError(f"{subject} lies on a blocked cell. Move it to open ground.")
        if not self.walkable[cell_of(point)]:
            origin = "most of the map" if self.start is None else "the start"
            raise InputError(f"{subject} cannot be reached from {origin}. Move it, or cut a way.")


def cell_of(point: Point | np.ndarray) -> tuple[int, int]:
    """Return the ``[y, x]`` index of the cell that holds an ``(x, y)`` point.

    >>> cell_of((3.7, 1.2))
    (1, 3)
    """
    return int(point[1]), int(point[0])


def centres_of(cells: np.ndarray) -> np.ndarray:
    """Return ``[..., 2]``: the ``(x, y)`` centre of each ``[y, x]`` cell.

    >>> centres_of(np.array([1, 3]))
    array([3.5, 1.5])
    """
    return cells[..., ::-1] + 0.5


def check_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise InputError(
            f"The map is {width} × {height} cells, and each side must be from 1 to {MAX_SIDE}. "
            "Crop it or scale it."
        )


def generate_map(seed: int) -> Terrain:
    """Return a 128 × 128 map with plateaus, ramps and dead ends. Over half of it is walkable.

    >>> terrain = generate_map(0)
    >>> bool(terrain.ramps.any()), bool(terrain.walkable.mean() > 0.5)
    (True, True)
    """
    check_count("map_seed", seed, least=0)
    return _generate(seed)


@functools.lru_cache(maxsize=256)
def _generate(seed: int) -> Terrain:
    rng = np.random.default_rng(seed)
    while True:
        terrain = _draw_candidate(rng)
        if terrain.walkable.mean() >= _MIN_WALKABLE_FRACTION and terrain.ramps.any():
            # The cache gives every caller the same arrays.
            terrain.cliffs.flags.writeable = False
            terrain.levels.flags.writeable = False
            return terrain


def _draw_candidate(rng: np.random.Generator) -> Terrain:
    """Return low ground with impassable peaks, and plateaus ringed by cliffs that ramps cross."""
    plateaus = _draw_blobs(rng, smoothness=11, fraction=0.3)
    peaks = _draw_blobs(rng, smoothness=7, fraction=0.12)
    widened = ndimage.binary_dilation(plateaus, np.ones((3, 3), bool), iterations=_CLIFF_WIDTH)
    rims = widened & ~plateaus
    ramps = _draw_ramps(rng, rims)
    for _ in range(_N_DEAD_ENDS):
        peaks |= _draw_horseshoe(rng)
    # The low ground is at level 1 and the plateaus at 2, so a ramp lies halfway between them.
    levels = np.select([peaks, ramps, plateaus], [3.0, 1.5, 2.0], default=1.0)
    cliffs = peaks | (rims & ~ramps)
    return Terrain(cliffs, levels)


def _draw_blobs(rng: np.random.Generator, smoothness: float, fraction: float) -> np.ndarray:
    """Return a mask of the highest ``fraction`` of the cells of some smoothed noise.

    ``smoothness`` is the standard deviation of the blur, in cells. More of it gives larger blobs.
    """
    noise = rng.standard_normal((MOSMAC_SIDE, MOSMAC_SIDE))
    heights = ndimage.gaussian_filter(noise, smoothness, mode="wrap")
    return heights > np.quantile(heights, 1 - fraction)


def _draw_ramps(rng: np.random.Generator, rims: np.ndarray) -> np.ndarray:
    """Return a mask that opens every rim at least once. A plateau with one ramp is a dead end."""
    labels, n_rims = ndimage.label(rims)
    ramps = np.zeros_like(rims)
    for label in range(1, n_rims + 1):
        rim = labels == label
        cells = np.argwhere(rim)
        # A rim's length is its area divided by its width.
        n_ramps = 1 + len(cells) // (_CLIFF_WIDTH * _RIM_LENGTH_PER_RAMP)
        for y, x in rng.choice(cells, n_ramps):
            ramps |= rim & (np.hypot(_CELL_X - x, _CELL_Y - y) < _RAMP_RADIUS)
    return ramps


def _draw_horseshoe(rng: np.random.Generator) -> np.ndarray:
    """Return the mask of a circular ridge with a third of it left open."""
    x, y = rng.uniform(0.2 * MOSMAC_SIDE, 0.8 * MOSMAC_SIDE, 2)
    radius = rng.uniform(9, 14)
    opening_angle = rng.uniform(0, 2 * np.pi)
    ring = np.abs(np.hypot(_CELL_X - x, _CELL_Y - y) - radius) < _CLIFF_WIDTH
    angles = np.arctan2(_CELL_Y - y, _CELL_X - x)
    is_outside_opening = np.cos(angles - opening_angle) < 0.5  # over 60° from the opening's middle
    return ring & is_outside_opening


def draw_terrain(terrain: Terrain) -> Canvas:
    """Return a picture: low ground is pale, plateaus brown, ramps yellow, and the rest grey."""
    heights = terrain.levels - terrain.levels[terrain.walkable].min()
    highest = max(heights[terrain.walkable].max(), 1)
    fractions = np.clip(heights / highest, 0, 1)[..., None]
    colours = (_LOW_COLOUR + fractions * (_HIGH_COLOUR - _LOW_COLOUR)).astype(np.uint8)
    colours[terrain.ramps] = _RAMP_COLOUR
    colours[~terrain.walkable] = _UNREACHABLE_COLOUR
    colours[terrain.cliffs] = _CLIFF_COLOUR

    # A canvas is square, so an oblong map is padded with cliffs.
    height, width = terrain.cliffs.shape
    side = max(height, width)
    square = np.full((side, side, 3), _CLIFF_COLOUR, np.uint8)
    square[:height, :width] = colours

    canvas = Canvas(0, side)
    north_up = Image.fromarray(square[::-1])
    canvas.image.paste(north_up.resize(canvas.image.size, Image.Resampling.NEAREST))
    return canvas
