"""The entry points of ``HierSMAC-v0`` and ``HierMOSMAC-v0``, which need StarCraft II."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.errors import InputError, check_arguments, check_choice, check_count
from hierwrap.core.parts import Channel
from hierwrap.core.specs import PlannerLike
from hierwrap.envs import installation
from hierwrap.envs.starcraft.assembly import DEFAULT_PLANNER, wrap_field
from hierwrap.envs.starcraft.field import FieldSettings
from hierwrap.envs.starcraft.game import Game, MosmacWorlds, SmacWorlds, mosmac_course
from hierwrap.envs.starcraft.simulator import STRIDE
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

# SMAC's maps are 32 wide, and its units shoot 6 far.
_SMAC_STRIDE = 6
_LONG_HORIZON = 500
_MAX_GAMES = 256


@with_hierarchy_options
def smac(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = DEFAULT_PLANNER,
    *,
    map: str = "3m",
    max_steps: int | None = None,
    replan_every: int | None = 5,
    waypoints: bool = False,
    choose_route: bool = True,
    game_arguments: dict[str, Any] | None = None,
    memory: bool = True,
    coarse_map: bool = False,
    prompt: str = "compact",
    channel: str | Channel = "both",
    render_mode: str | None = None,
    **parts: Unpack[HierarchyOptions],
) -> BatchedSubgoalWrapper:
    """Return a SMAC battle. Each world is a StarCraft II process. See ``terrain`` too.

    Args:
        map: The name of one of SMAC's maps.
        max_steps: The default is the map's own limit.
        game_arguments: Passed to upstream's ``StarCraft2Env``.
    """
    settings = FieldSettings(waypoints, choose_route, memory, coarse_map, render_mode)
    if waypoints:
        raise InputError("SMAC's battles have no waypoints. Use HierMOSMAC-v0 or HierTerrain-v0.")
    check_count("num_envs", num_envs, most=_MAX_GAMES)
    installation.smac_package().require()
    from smac.env import StarCraft2Env
    from smac.env.starcraft2.maps.smac_maps import get_smac_map_registry

    check_choice("SMAC map", map, registry := get_smac_map_registry())
    limit = registry[map]["limit"] if max_steps is None else max_steps
    check_count("max_steps", limit)
    ours: dict[str, Any] = {"map_name": map, "continuing_episode": True}
    arguments = _checked(game_arguments, StarCraft2Env, ours) | ours
    _require_game("SMAC", map, arguments.get("game_version"))

    def make_game(seed: int) -> Game:
        game = StarCraft2Env(seed=seed, **arguments)
        game.episode_limit = limit
        return game

    worlds = SmacWorlds(make_game, num_envs, _SMAC_STRIDE, device, settings)
    return wrap_field(worlds, planner, prompt, channel, replan_every, max_steps=limit, **parts)


@with_hierarchy_options
def mosmac(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = DEFAULT_PLANNER,
    *,
    map: str = "4t_vs_4t_large_complex",
    max_steps: int = _LONG_HORIZON,
    replan_every: int | None = 20,
    waypoints: bool = True,
    choose_route: bool = True,
    game_arguments: dict[str, Any] | None = None,
    memory: bool = True,
    coarse_map: bool = False,
    prompt: str = "compact",
    channel: str | Channel = "both",
    render_mode: str | None = None,
    **parts: Unpack[HierarchyOptions],
) -> BatchedSubgoalWrapper:
    """Return MOSMAC's long-horizon task, with waypoints unless told otherwise.

    It takes the arguments of ``smac``. ``game_arguments`` go to ``StarCraft2EnvSMANC``, which is
    used without upstream's wrapper: that only draws a route, from the global random generator.
    """
    check_count("max_steps", max_steps)
    settings = FieldSettings(waypoints, choose_route, memory, coarse_map, render_mode)
    check_count("num_envs", num_envs, most=_MAX_GAMES)
    installation.smac_package().require()
    installation.mosmac_package().require()
    from mosmac.env import StarCraft2EnvSMANC
    from mosmac.env.starcraft2.maps.mosmac_maps import get_smac_map_registry

    long = [name for name, m in get_smac_map_registry().items() if m["limit"] == _LONG_HORIZON]
    check_choice("long-horizon MOSMAC map", map, long)
    ours: dict[str, Any] = {
        "map_name": map,
        "continuing_episode": True,
        "episode_limit": max_steps,
        "map_sps": dict(enumerate(mosmac_course(waypoints).points)),
        # Upstream's step fails on any other value of these.
        "momarl_setting": True,
        "hierarchical": False,
        "reward_sparse": False,
    }
    given = _checked(game_arguments, StarCraft2EnvSMANC, ours)
    defaults: dict[str, Any] = {"obs_pathing_grid": True, "state_last_action": False}
    arguments = defaults | given | ours | {"reward_objectives": mosmac_objectives(given)}
    _require_game("MOSMAC", map, arguments.get("game_version"))
    worlds = MosmacWorlds(
        lambda seed: StarCraft2EnvSMANC(seed=seed, **arguments), num_envs, STRIDE, device, settings
    )
    return wrap_field(worlds, planner, prompt, channel, replan_every, max_steps=max_steps, **parts)


def mosmac_objectives(given: dict[str, Any]) -> str:
    """Return ``reward_objectives``. Upstream charges for damage only if safety is among them."""
    choices = ["[reward_combat,reward_safety,reward_navigate]", "[reward_safety,reward_navigate]"]
    if given.get("reward_only_positive", True):
        choices.insert(0, "[reward_combat,reward_navigate]")
    chosen = given.get("reward_objectives", choices[0])
    if str(chosen).strip("[]") not in [choice.strip("[]") for choice in choices]:
        raise InputError(f"With this reward_only_positive, reward_objectives must be in {choices}.")
    return chosen


def _checked(given: dict[str, Any] | None, upstream: type, ours: Iterable[str]) -> dict[str, Any]:
    if not isinstance(given := given or {}, dict):
        raise InputError("game_arguments must be a dict of upstream's keyword arguments.")
    check_arguments(given, upstream)
    for name in given.keys() & {"seed", *ours}:
        raise InputError(f"hierwrap sets {name} itself. Use map=, max_steps= or reset(seed=).")
    return given


def _require_game(family: str, name: str, version: str | None) -> None:
    """Ask for the game and the map as upstream will at its first reset, but fail at once."""
    from pysc2 import maps, run_configs
    from pysc2.lib.sc_process import SC2LaunchError

    try:
        config = run_configs.get(version=version)
    except (OSError, SC2LaunchError):
        raise installation.no_game().error() from None
    except ValueError as error:
        raise InputError(f"{error} Change game_version.") from None
    try:
        config.map_data(maps.get(name).path)
    except (OSError, ValueError):
        folder = Path(config.data_dir, "Maps", f"{family}_Maps")
        raise installation.no_map(family, f"no {name}.SC2Map", folder).error() from None
