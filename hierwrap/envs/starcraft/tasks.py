"""The entry point of ``HierTerrain-v0``, and the assembly of parts that the game's ids share.

MOSMAC is a multi-agent benchmark in StarCraft II. L2M2 (Geng et al., 2025) is a method in which a
language model gives subgoals to its units. A *field* is a batch of worlds with units on a map,
whether the simulator or the real game plays it. MOSMAC's *command* is the part of the flat
observation that points at the team's current target.
"""

import dataclasses
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.encoders import names_an_encoder
from hierwrap.core.errors import InputError, check_choice, check_count, check_number, quote
from hierwrap.core.parts import Channel
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import check_prompt
from hierwrap.envs.starcraft.courses import MOSMAC
from hierwrap.envs.starcraft.field import Field, FieldSettings
from hierwrap.envs.starcraft.map_files import read_map
from hierwrap.envs.starcraft.maps import MOSMAC_SIDE, Point, Terrain, generate_map
from hierwrap.envs.starcraft.motion import MOVE_AMOUNT
from hierwrap.envs.starcraft.orders import OrderChannel, OrderReward, OrderSchedule, give_orders
from hierwrap.envs.starcraft.planning import CompactFieldTranslator, FieldTranslator, FirstNewRule
from hierwrap.envs.starcraft.simulator import TerrainWorlds
from hierwrap.envs.starcraft.waypoint_files import read_waypoints
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

DEFAULT_PLANNER = "lora:terrain-v1"

# More units than this cannot all stand within reach of one point.
_MAX_AGENTS = 16
_MAX_MAPS = 256
_MAX_WAYPOINTS = 1000

End = Sequence[float] | str | None
"""A start or a target as the user gives it: a point, ``"random"``, or ``None`` for the map's."""
Route = Sequence[Sequence[float]] | str | os.PathLike[str]
"""Waypoints as the user gives them: the points, or the path of their CSV file."""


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
        num_envs: The number of worlds in the batch.
        device: The torch device of the tensors. The simulator itself runs in numpy.
        planner: What gives the subgoals, as for ``SubgoalWrapper``.
        map: ``"generated"``, ``"flat"``, a Terrain, or the path of a .SC2Map, PNG or text grid.
        map_seed: The seed of the first generated map. The others have the seeds that follow.
        map_count: The number of generated maps, up to 256. Each episode draws one of them.
        start, target: ``(x, y)`` from the south-west corner, or ``"random"`` for far-apart points
            in each episode. The default is the map's, and random if the map has none.
        waypoints: Whether the team must pass waypoints; or those points, or their CSV file.
        n_agents: The units in each world, up to 16. ``num_envs * n_agents`` may be up to 2²⁰.
        speed: How far a unit moves in a step. MOSMAC orders 2, of which a tank covers 1.125.
        max_steps: The step at which an episode is truncated.
        replan_every: The most steps that a subgoal lasts.
        choose_route: Whether the planner chooses the branch at a fork. Otherwise it is random.
        memory: Whether the planner is told where each unit has been, and which subgoals failed.
        coarse_map: Whether distances are measured along the shortest path over a coarse map, and
            not in a straight line.
        explored_map: The same, but over only the cliffs that the team has seen in this episode.
        prompt: ``"compact"`` (words), ``"detailed"`` (numbers) or ``"team"`` (numbers, in one
            prompt for the whole team, as in L2M2).
        channel: ``"offset"`` fills ``obs["subgoal"]``, ``"goal"`` replaces MOSMAC's command in
            the flat observation, and ``"both"`` does both.
        render_mode: ``"rgb_array"`` draws without a display.
        **parts: The other arguments of ``BatchedSubgoalWrapper``.

    >>> env = terrain(planner="rule", map="flat", start=(10, 60), target=(100, 60), n_agents=2)
    >>> env.reset(seed=0)[1]["subgoal"].tolist()
    [['east', 'east']]
    """
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    check_number("speed", speed)
    if not 0 < speed <= MOVE_AMOUNT:
        raise InputError(f"speed must be above 0 and at most {MOVE_AMOUNT}, not {speed}.")

    # A start, a target or waypoints among the arguments replace those that the maps hold.
    trip: dict[str, Any] = {}
    if start is not None:
        trip["start"] = _read_end("start", start)
    if target is not None:
        trip["target"] = _read_end("target", target)
    if not isinstance(waypoints, bool):
        trip["waypoints"] = _read_route(waypoints)
    terrains = _load_terrains(map, map_seed, map_count)
    if trip:
        terrains = [dataclasses.replace(original, **trip) for original in terrains]

    settings = FieldSettings(
        waypoints=waypoints is not False,
        choose_route=choose_route,
        memory=memory,
        coarse_map=coarse_map,
        render_mode=render_mode,
        explored_map=explored_map,
    )
    field = TerrainWorlds(terrains, num_envs, n_agents, speed, device, settings)
    return wrap_field(field, planner, prompt, channel, replan_every, max_steps=max_steps, **parts)


def wrap_field(
    field: Field,
    planner: PlannerLike,
    prompt: str = "compact",
    channel: str | Channel = "both",
    replan_every: int | None = 12,
    **options: Any,
) -> BatchedSubgoalWrapper:
    """Give subgoals to the units of a field. ``terrain`` describes the arguments."""
    check_prompt(prompt, options)
    if isinstance(channel, str) and not names_an_encoder(channel):
        check_choice("channel", channel, ["both", "offset", "goal", "sentence", "hash"])
        if channel == "goal" and field.command_features is None:
            raise InputError("This observation holds no command to replace. Use channel='offset'.")
        channel = OrderChannel(field, overwrite=channel != "offset", show=channel != "goal")

    # The compact prompt offers only the best few subgoals, which would flatter the random planner.
    is_compact = prompt == "compact" and planner != "random"
    parts: dict[str, Any] = {
        "translator": CompactFieldTranslator(field) if is_compact else FieldTranslator(field),
        "team": prompt == "team",
        "rule": FirstNewRule(field),
        "channel": channel,
        "reward": OrderReward(field),
        "schedule": OrderSchedule(replan_every, together=prompt == "team", field=field),
        # Turns each new subgoal into the point to reach, and tells the field of the order.
        "locate": partial(give_orders, field),
    }
    parts.update(options)
    return BatchedSubgoalWrapper(field, planner, **parts)


def _load_terrains(map: object, first_seed: int, count: int) -> list[Terrain]:
    if isinstance(map, Terrain):
        return [map]
    if not isinstance(map, str | os.PathLike):
        raise InputError(f"map must be a name, a path or a Terrain, not {quote(map)}.")

    name = str(map).strip().lower()
    if name == "flat":
        shape = (MOSMAC_SIDE, MOSMAC_SIDE)
        cliffs = np.zeros(shape, bool)
        levels = np.ones(shape)
        # MOSMAC is that benchmark's course of waypoints, of which only the two ends are used.
        return [Terrain(cliffs, levels, start=MOSMAC.points[0], target=MOSMAC.points[-1])]
    if name == "generated":
        check_count("map_seed", first_seed, least=0)
        check_count("map_count", count, most=_MAX_MAPS)
        return [generate_map(first_seed + index) for index in range(count)]
    return [read_map(map)]


def _read_route(route: Route) -> tuple[Point, ...]:
    points = read_waypoints(route) if isinstance(route, str | os.PathLike) else route
    if not isinstance(points, Sequence | np.ndarray):
        raise InputError(f"waypoints must be true, false, points or a path, not {quote(route)}.")
    check_count("The number of waypoints", len(points), most=_MAX_WAYPOINTS)
    return tuple(_read_point("A waypoint", point) for point in points)


def _read_end(name: str, end: End) -> Point | None:
    """Return a start or a target, or ``None`` if each episode should draw one."""
    if isinstance(end, str) and end.strip().lower() == "random":
        return None
    return _read_point(name, end, alternative=", or 'random'")


def _read_point(name: str, point: object, alternative: str = "") -> Point:
    """Return a checked ``(x, y)``. ``name`` and ``alternative`` are words for the error message."""
    values: Any = point.tolist() if isinstance(point, np.ndarray) else point
    match values:
        case (x, y):
            check_number(f"{name}'s x", x)
            check_number(f"{name}'s y", y)
            return float(x), float(y)
    raise InputError(f"{name} must be a point such as [12, 37]{alternative}, not {quote(point)}.")
