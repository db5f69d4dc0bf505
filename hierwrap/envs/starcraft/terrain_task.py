"""The entry point of ``HierTerrain-v0``."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.errors import InputError, check_count, check_number, quote
from hierwrap.core.parts import Channel
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.starcraft.assembly import DEFAULT_PLANNER, wrap_field
from hierwrap.envs.starcraft.courses import MOSMAC
from hierwrap.envs.starcraft.field import FieldSettings
from hierwrap.envs.starcraft.generator import SIDE, generate_map
from hierwrap.envs.starcraft.map_files import read_map
from hierwrap.envs.starcraft.maps import Point, Terrain
from hierwrap.envs.starcraft.motion import MOVE_AMOUNT
from hierwrap.envs.starcraft.simulator import TerrainWorlds
from hierwrap.envs.starcraft.waypoint_files import read_waypoints
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

# More units than this cannot all stand within reach of one point.
_MAX_AGENTS = 16
_MAX_MAPS = 256
_MAX_WAYPOINTS = 1000

End = Sequence[float] | str | None
Route = Sequence[Sequence[float]] | str | os.PathLike[str]


@with_hierarchy_options
def terrain(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = DEFAULT_PLANNER,
    *,
    map: str | os.PathLike[str] | Terrain = "generated",
    map_seed: int = 0,
    map_count: int = 16,
    start: End = None,
    target: End = None,
    waypoints: bool | Route = False,
    n_agents: int = 4,
    speed: float = MOVE_AMOUNT,
    max_steps: int = 500,
    replan_every: int | None = 12,
    choose_route: bool = True,
    memory: bool = True,
    coarse_map: bool = False,
    explored_map: bool = False,
    prompt: str = "compact",
    channel: str | Channel = "both",
    render_mode: str | None = None,
    **parts: Unpack[HierarchyOptions],
) -> BatchedSubgoalWrapper:
    """Return MOSMAC's navigation task on the embedded simulator, which is not StarCraft II.

    Args:
        map: ``"generated"``, ``"flat"``, a Terrain, or the path of a .SC2Map, PNG or text grid.
        map_seed, map_count: Generated maps have the seeds from ``map_seed`` on. Each episode is
            played on one of them, of at most 256.
        start, target: ``(x, y)`` from the south-west corner, or ``"random"`` for far-apart points
            in each episode. The default is the map's own, and random if it has none.
        n_agents: Up to 16, and 2²⁰ in a batch.
        waypoints: Whether the team must pass waypoints; or those points, or their CSV file.
        speed: How far a unit moves in a step. MOSMAC orders 2, of which a tank covers 1.125.
        choose_route: Whether the planner may take the other branch at a fork, or else a coin does.
        memory: Whether the planner is told where each unit has been, and what failed.
        coarse_map: Whether distances are measured along the shortest way over a coarse map.
        explored_map: The same, but over only the cliffs that the team has seen in this episode.
        prompt: ``"compact"`` (words), ``"detailed"`` (numbers) or ``"team"`` (numbers, in one
            prompt for the whole team, as in L2M2).
        channel: ``"offset"`` fills ``obs["subgoal"]``, ``"goal"`` replaces MOSMAC's command in
            the flat observation, and ``"both"`` does both.
        render_mode: ``"rgb_array"`` draws without a display.
    """
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    check_number("speed", speed)
    if not 0 < speed <= MOVE_AMOUNT:
        raise InputError(f"speed must be above 0 and at most {MOVE_AMOUNT}, not {speed}.")
    ends = {"start": start, "target": target}
    changes: dict[str, Any] = {k: _end(k, end) for k, end in ends.items() if end is not None}
    if not isinstance(waypoints, bool):
        changes["waypoints"] = _route(waypoints)
    terrains = _terrains(map, map_seed, map_count)
    if changes:
        terrains = [dataclasses.replace(terrain, **changes) for terrain in terrains]
    settings = FieldSettings(
        waypoints is not False, choose_route, memory, coarse_map, render_mode, explored_map
    )
    worlds = TerrainWorlds(terrains, num_envs, n_agents, speed, device, settings)
    return wrap_field(worlds, planner, prompt, channel, replan_every, max_steps=max_steps, **parts)


def _terrains(map: object, seed: int, count: int) -> list[Terrain]:
    if isinstance(map, Terrain):
        return [map]
    if not isinstance(map, str | os.PathLike):
        raise InputError(f"map must be a name, a path or a Terrain, not {quote(map)}.")
    name = str(map).strip().lower()
    if name == "flat":
        nothing, trip = np.zeros((SIDE, SIDE), bool), (MOSMAC.points[0], MOSMAC.points[-1])
        return [Terrain(nothing, np.ones(nothing.shape), *trip)]
    if name == "generated":
        check_count("map_seed", seed, least=0)
        check_count("map_count", count, most=_MAX_MAPS)
        return [generate_map(seed + index) for index in range(count)]
    return [read_map(map)]


def _route(route: Route) -> tuple[Point, ...]:
    points = read_waypoints(route) if isinstance(route, str | os.PathLike) else route
    if not isinstance(points, Sequence | np.ndarray):
        raise InputError(f"waypoints must be true, false, points or a path, not {quote(route)}.")
    check_count("The number of waypoints", len(points), most=_MAX_WAYPOINTS)
    return tuple(_point("A waypoint", point) for point in points)


def _end(name: str, end: End) -> Point | None:
    is_random = isinstance(end, str) and end.strip().lower() == "random"
    return None if is_random else _point(name, end, ", or 'random'")


def _point(name: str, point: Any, others: str = "") -> Point:
    match point.tolist() if isinstance(point, np.ndarray) else point:
        case (x, y):
            check_number(f"{name}'s x", x)
            check_number(f"{name}'s y", y)
            return float(x), float(y)
    raise InputError(f"{name} must be a point such as [12, 37]{others}, not {quote(point)}.")
