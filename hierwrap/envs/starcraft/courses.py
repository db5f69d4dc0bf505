"""Where a team starts, where it must arrive, and the waypoints in between."""

import functools
from dataclasses import dataclass

import numpy as np

from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.maps import Point, Terrain, cell_of
from hierwrap.envs.starcraft.paths import Paths

ARRIVAL_RADIUS = 5.0

_FAR_APART = 0.45  # of the diagonal of the walkable ground: 81 on a 128 × 128 map
_ROOM = 3
_DRAWS = 64
_LONGEST_LEG = 40


@dataclass(frozen=True)
class Course:
    """Numbered points. The first is the start, the last the goal, and links lead toward it."""

    points: tuple[Point, ...]
    links: tuple[tuple[int, ...], ...]
    """For each point, the one or two that may follow it."""

    @classmethod
    def through(cls, *points: Point) -> "Course":
        return cls(points, (*((onward,) for onward in range(1, len(points))), ()))

    @property
    def goal(self) -> int:
        return len(self.points) - 1

    def route(self, first: int, rng: np.random.Generator) -> list[int]:
        """Return a way from a point to the goal, tossing a coin at each fork as MOSMAC does.

        >>> MOSMAC.route(6, np.random.default_rng(0))
        [6, 9, 10, 11, 12, 13]
        """
        route = [first]
        while onward := self.links[route[-1]]:
            route.append(onward[rng.integers(len(onward))])
        return route

    def other(self, passed: int, heading: int) -> int | None:
        """Return the branch not taken, if the point last passed is a fork."""
        return next((point for point in self.links[passed] if point != heading), None)


# fmt: off
MOSMAC = Course(
    points=(
        (12.07, 36.92), (33.36, 34.64), (45.25, 42.38), (27.04, 88.21), (47.01, 104.75),
        (74.69, 108.51), (40.17, 8.29), (63.94, 50.89), (76.88, 71.08), (73.08, 8.54),
        (91.85, 23.38), (116.55, 53.57), (104.19, 77.89), (110.25, 100.89),
    ),
    links=((1,), (2, 6), (3, 7), (4,), (5,), (8,), (9,), (8,), (12,), (10,), (11,), (12,), (13,), ()),  # noqa: E501
)
# fmt: on


def draw_course(terrain: Terrain, waypoints: bool, rng: np.random.Generator) -> Course:
    """Return the map's own trip, with far-apart random points for the ends that it lacks."""
    start, goal = _draw_ends(terrain, rng)
    if not waypoints:
        return Course.through(start, goal)
    if terrain.waypoints:
        return Course.through(start, *terrain.waypoints, goal)
    if (start, goal) == (MOSMAC.points[0], MOSMAC.points[-1]) and fits_mosmac(terrain.walkable):
        return MOSMAC
    return _lay_out(terrain, start, goal, rng)


def fits_mosmac(passable: np.ndarray) -> bool:
    return passable.shape == (128, 128) and all(passable[cell_of(p)] for p in MOSMAC.points)


def _draw_ends(terrain: Terrain, rng: np.random.Generator) -> tuple[Point, Point]:
    places, diagonal = _roomy_places(terrain)
    starts, goals = (
        places[rng.integers(len(places), size=_DRAWS)] if end is None else np.tile(end, (_DRAWS, 1))
        for end in (terrain.start, terrain.target)
    )
    # The first pair that is far enough apart, or on a cramped map the farthest.
    best = np.minimum(np.linalg.norm(starts - goals, axis=1), _FAR_APART * diagonal).argmax()
    return _point(starts[best]), _point(goals[best])


def _lay_out(terrain: Terrain, start: Point, goal: Point, rng: np.random.Generator) -> Course:
    """Return two routes: the shortest way, and a detour through a random place."""
    places, _ = _roomy_places(terrain)
    drawn = places[rng.integers(len(places), size=8)]
    detours = np.linalg.norm(drawn - start, axis=1) + np.linalg.norm(drawn - goal, axis=1)
    via = _point(drawn[detours.argsort()[len(drawn) // 2]])
    short = _corners(terrain, start, goal)
    long = [*_corners(terrain, start, via), via, *_corners(terrain, via, goal)]
    last = len(short) + len(long) + 1
    links: list[tuple[int, ...]] = [(point + 1,) for point in range(last)]
    links[len(short)] = (last,)
    links[0] += (len(short) + 1,)
    return Course((start, *short, *long, goal), (*links, ()))


def _corners(terrain: Terrain, start: Point, end: Point) -> list[Point]:
    """Return points between two others, each in plain sight of the one before."""
    ground, paths = _ground_and_paths(terrain)
    way, corners = paths.way(cell_of(start), cell_of(end))[:, ::-1] + 0.5, []
    while len(way) > 1:
        in_sight = ground.is_clear(np.zeros(1, int), way[:1], way[None, :_LONGEST_LEG])[0]
        way = way[max(1, int(np.cumprod(in_sight).sum()) - 1) :]
        corners.append(_point(way[0]))
    return corners[:-1]


@functools.lru_cache(maxsize=256)
def _roomy_places(terrain: Terrain) -> tuple[np.ndarray, float]:
    """Return the centres of cells with room for a team, and the walkable ground's diagonal."""
    roomy = terrain.clearance >= min(_ROOM, np.median(terrain.clearance[terrain.walkable]))
    extent = np.ptp(np.argwhere(terrain.walkable), axis=0)
    return np.argwhere(roomy)[:, ::-1] + 0.5, float(np.hypot(*extent))


@functools.lru_cache(maxsize=64)
def _ground_and_paths(terrain: Terrain) -> tuple[Ground, Paths]:
    """Return the ground with a margin round obstacles, and ways that keep away from them."""
    costs = np.where(terrain.walkable, 1 + np.maximum(_ROOM + 1 - terrain.clearance, 0), np.inf)
    tight = terrain.clearance <= 1
    narrowed = Terrain(terrain.cliffs if tight.all() else tight, terrain.levels)
    return Ground([narrowed], 1), Paths(costs)


def _point(values: np.ndarray) -> Point:
    return float(values[0]), float(values[1])
