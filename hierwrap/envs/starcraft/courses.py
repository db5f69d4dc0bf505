"""Where a team starts, where it must arrive, and the waypoints in between.

A course is a small directed graph of points. A route is one path through it.
A *trip* is a course's start and goal, and a *leg* runs from one point to the next. A cell's
*clearance* is its distance to the nearest obstacle. MOSMAC is a StarCraft II benchmark in which a
team travels a long way across the map.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from hierwrap.envs.starcraft.maps import MOSMAC_SIDE, Point, Terrain, cell_of, centres_of
from hierwrap.envs.starcraft.occupancy import OccupancyGrids
from hierwrap.envs.starcraft.shortest_paths import ShortestPaths

ARRIVAL_RADIUS = 5.0
"""A team has arrived at a point when all its units are nearer to it than this."""

_MIN_TRIP_FRACTION = 0.45  # of the diagonal of the walkable area: 81 on a 128 × 128 map
_TEAM_CLEARANCE = 3  # the clearance at which a place has room for a team
_N_TRIP_DRAWS = 64
_N_DETOUR_DRAWS = 8
_MAX_CELLS_PER_LEG = 40


@dataclass(frozen=True)
class Course:
    """Numbered points, of which the first is the start and the last the goal."""

    points: tuple[Point, ...]
    links: tuple[tuple[int, ...], ...]
    """For each point, those that may follow it: one, or two at a fork, or none at the goal."""

    @classmethod
    def through(cls, *points: Point) -> Self:
        """Return a course without forks.

        >>> Course.through((0, 0), (5, 0), (5, 5)).links
        ((1,), (2,), ())
        """
        links = [(index,) for index in range(1, len(points))]
        return cls(points, (*links, ()))

    @property
    def goal(self) -> int:
        return len(self.points) - 1

    def route(self, first: int, rng: np.random.Generator) -> list[int]:
        """Return a route from a point to the goal, tossing a coin at each fork as MOSMAC does.

        >>> MOSMAC.route(6, np.random.default_rng(0))
        [6, 9, 10, 11, 12, 13]
        """
        route = [first]
        while self.links[route[-1]]:
            successors = self.links[route[-1]]
            route.append(successors[rng.integers(len(successors))])
        return route

    def other_branch(self, point: int, taken: int) -> int | None:
        """Return the successor of a point that was not taken, or ``None`` if it is no fork."""
        return next((successor for successor in self.links[point] if successor != taken), None)


# The 14 strategic points of MOSMAC's long-horizon maps, each with those that may follow it.
_MOSMAC_POINTS = (
    ((12.07, 36.92), (1,)),  # 0
    ((33.36, 34.64), (2, 6)),  # 1
    ((45.25, 42.38), (3, 7)),  # 2
    ((27.04, 88.21), (4,)),  # 3
    ((47.01, 104.75), (5,)),  # 4
    ((74.69, 108.51), (8,)),  # 5
    ((40.17, 8.29), (9,)),  # 6
    ((63.94, 50.89), (8,)),  # 7
    ((76.88, 71.08), (12,)),  # 8
    ((73.08, 8.54), (10,)),  # 9
    ((91.85, 23.38), (11,)),  # 10
    ((116.55, 53.57), (12,)),  # 11
    ((104.19, 77.89), (13,)),  # 12
    ((110.25, 100.89), ()),  # 13
)
MOSMAC = Course(
    points=tuple(point for point, _ in _MOSMAC_POINTS),
    links=tuple(successors for _, successors in _MOSMAC_POINTS),
)


def fits_mosmac(walkable: np.ndarray) -> bool:
    """Return whether a map has MOSMAC's size, and all its points are walkable."""
    if walkable.shape != (MOSMAC_SIDE, MOSMAC_SIDE):
        return False
    return all(walkable[cell_of(point)] for point in MOSMAC.points)


def draw_course(terrain: Terrain, waypoints: bool, rng: np.random.Generator) -> Course:
    """Return the course of one episode.

    The start, the goal and the waypoints are the terrain's, where it has them. A missing start or
    goal is drawn far from the other, and missing waypoints are laid out as two routes.

    Args:
        waypoints: Whether the course has any points between the start and the goal.
    """
    start, goal = _draw_trip(terrain, rng)
    if not waypoints:
        return Course.through(start, goal)
    if terrain.waypoints:
        return Course.through(start, *terrain.waypoints, goal)
    is_mosmac_trip = start == MOSMAC.points[0] and goal == MOSMAC.points[-1]
    if is_mosmac_trip and fits_mosmac(terrain.walkable):
        return MOSMAC
    return _lay_out_two_routes(terrain, start, goal, rng)


def _draw_trip(terrain: Terrain, rng: np.random.Generator) -> tuple[Point, Point]:
    """Return a start and a goal."""
    starts = _draw_candidates(terrain, terrain.start, rng)
    goals = _draw_candidates(terrain, terrain.target, rng)
    lengths = np.linalg.norm(starts - goals, axis=1)
    # With the lengths capped, argmax finds the first pair that is long enough, or else the longest.
    best = np.minimum(lengths, _MIN_TRIP_FRACTION * _walkable_diagonal(terrain)).argmax()
    return _as_point(starts[best]), _as_point(goals[best])


def _draw_candidates(terrain: Terrain, fixed: Point | None, rng: np.random.Generator) -> np.ndarray:
    """Return ``[draws, 2]``: random places for one end of a trip, unless that end is fixed."""
    if fixed is not None:
        return np.tile(fixed, (_N_TRIP_DRAWS, 1))
    return _draw_places(terrain, _N_TRIP_DRAWS, rng)


def _draw_places(terrain: Terrain, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``[count, 2]``: random places with room for a team."""
    places = _places_with_room(terrain)
    return places[rng.integers(len(places), size=count)]


def _lay_out_two_routes(
    terrain: Terrain, start: Point, goal: Point, rng: np.random.Generator
) -> Course:
    """Return a course that forks at its start: into the shortest path, and a random detour."""
    places = _draw_places(terrain, _N_DETOUR_DRAWS, rng)
    # The detour leads through the place that gives it the median length, in straight lines.
    lengths = np.linalg.norm(places - start, axis=1) + np.linalg.norm(places - goal, axis=1)
    median = lengths.argsort()[len(places) // 2]
    via = _as_point(places[median])

    direct = _waypoints_between(terrain, start, goal)
    outward = _waypoints_between(terrain, start, via)
    onward = _waypoints_between(terrain, via, goal)
    points = (start, *direct, *outward, via, *onward, goal)

    # Each point leads to the next, except at the end of the direct route and at the start.
    links = list(Course.through(*points).links)
    last_direct = len(direct)
    links[last_direct] = (len(points) - 1,)
    links[0] = (*links[0], last_direct + 1)
    return Course(points, tuple(links))


def _waypoints_between(terrain: Terrain, start: Point, end: Point) -> list[Point]:
    """Return points on the shortest path between two others, each in sight of the one before."""
    grids, paths = _with_margins(terrain)
    remaining = centres_of(paths.path(cell_of(start), cell_of(end)))
    waypoints = []
    while len(remaining) > 1:
        ahead = remaining[None, :_MAX_CELLS_PER_LEG]  # [1, cells, 2]
        in_sight = grids.is_clear(worlds=np.zeros(1, int), starts=remaining[:1], ends=ahead)[0]
        n_before_first_hidden = int(np.cumprod(in_sight).sum())
        # Go to the last cell before the first hidden one, and always at least one cell further.
        remaining = remaining[max(1, n_before_first_hidden - 1) :]
        waypoints.append(_as_point(remaining[0]))
    return waypoints[:-1]  # the last is the end itself


@functools.lru_cache(maxsize=256)
def _places_with_room(terrain: Terrain) -> np.ndarray:
    """Return ``[places, 2]``: where a team fits, or on a cramped map the roomier half of it."""
    needed = min(_TEAM_CLEARANCE, np.median(terrain.clearance[terrain.walkable]))
    return centres_of(np.argwhere(terrain.clearance >= needed))


@functools.lru_cache(maxsize=256)
def _walkable_diagonal(terrain: Terrain) -> float:
    """Return the diagonal of the bounding box of the walkable cells."""
    height, width = np.ptp(np.argwhere(terrain.walkable), axis=0)
    return float(np.hypot(height, width))


@functools.lru_cache(maxsize=64)
def _with_margins(terrain: Terrain) -> tuple[OccupancyGrids, ShortestPaths]:
    """Return a grid whose obstacles are a cell thicker, and paths that keep away from them."""
    thickened = terrain.clearance <= 1
    # On a map so narrow that thicker obstacles would fill it, they stay as they are.
    cliffs = terrain.cliffs if thickened.all() else thickened
    grids = OccupancyGrids([Terrain(cliffs, terrain.levels)], num_envs=1)

    closeness = np.maximum(_TEAM_CLEARANCE + 1 - terrain.clearance, 0)
    costs = np.where(terrain.walkable, 1 + closeness, np.inf)
    return grids, ShortestPaths(costs)


def _as_point(values: np.ndarray) -> Point:
    return float(values[0]), float(values[1])
