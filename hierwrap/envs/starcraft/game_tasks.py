"""The entry points of ``HierSMAC-v0`` and ``HierMOSMAC-v0``, which need StarCraft II.

SMAC, the StarCraft Multi-Agent Challenge, is a benchmark of battles. In its multi-objective variant
MOSMAC, a team also travels a long way across the map.
"""

from pathlib import Path
from typing import Any, Unpack

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.errors import InputError, check_arguments, check_choice, check_count
from hierwrap.core.parts import Channel
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.starcraft import installation
from hierwrap.envs.starcraft.field import FieldSettings
from hierwrap.envs.starcraft.game import Game, MosmacWorlds, SmacWorlds, mosmac_course
from hierwrap.envs.starcraft.simulator import STRIDE
from hierwrap.envs.starcraft.tasks import DEFAULT_PLANNER, wrap_field
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

# SMAC's maps are 32 wide, and its units shoot 6 far.
_SMAC_STRIDE = 6
_LONG_HORIZON = 500  # the step limit that marks MOSMAC's maps with waypoints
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
    """Return a SMAC battle. Each world is a StarCraft II process.

    ``hierwrap.envs.starcraft.tasks.terrain`` describes the other arguments.

    Args:
        map: The name of one of SMAC's maps.
        max_steps: The default is the map's step limit.
        game_arguments: Passed to SMAC's ``StarCraft2Env``.
    """
    settings = FieldSettings(waypoints, choose_route, memory, coarse_map, render_mode)
    if waypoints:
        raise InputError("SMAC's battles have no waypoints. Use HierMOSMAC-v0 or HierTerrain-v0.")
    check_count("num_envs", num_envs, most=_MAX_GAMES)
    installation.smac_package().require()
    from smac.env import StarCraft2Env
    from smac.env.starcraft2.maps.smac_maps import get_smac_map_registry

    registry = get_smac_map_registry()
    check_choice("SMAC map", map, registry)
    limit = registry[map]["limit"] if max_steps is None else max_steps
    check_count("max_steps", limit)
    # With continuing_episode, the game's info tells a time-out from the end of a battle.
    fixed: dict[str, Any] = {"map_name": map, "continuing_episode": True}
    arguments = _check_game_arguments(game_arguments, StarCraft2Env, fixed) | fixed
    _require_game("SMAC", map, arguments.get("game_version"))

    def make_game(seed: int) -> Game:
        game = StarCraft2Env(seed=seed, **arguments)
        game.episode_limit = limit
        return game

    field = SmacWorlds(make_game, num_envs, _SMAC_STRIDE, device, settings)
    return wrap_field(field, planner, prompt, channel, replan_every, max_steps=limit, **parts)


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

    It takes the arguments of ``smac``. ``game_arguments`` go to MOSMAC's ``StarCraft2EnvSMANC``.
    MOSMAC's wrapper of that class is not used: it only draws a route, from the global generator.
    """
    check_count("max_steps", max_steps)
    settings = FieldSettings(waypoints, choose_route, memory, coarse_map, render_mode)
    check_count("num_envs", num_envs, most=_MAX_GAMES)
    installation.smac_package().require()
    installation.mosmac_package().require()
    from mosmac.env import StarCraft2EnvSMANC
    from mosmac.env.starcraft2.maps.mosmac_maps import get_smac_map_registry

    registry = get_smac_map_registry()
    long_maps = [name for name, entry in registry.items() if entry["limit"] == _LONG_HORIZON]
    check_choice("long-horizon MOSMAC map", map, long_maps)
    fixed = {
        "map_name": map,
        "continuing_episode": True,
        "episode_limit": max_steps,
        # MOSMAC calls the points of its course strategic positions, or SPs.
        "map_sps": dict(enumerate(mosmac_course(waypoints).points)),
        # MOSMAC's step fails on any other value of these.
        "momarl_setting": True,
        "hierarchical": False,
        "reward_sparse": False,
    }
    given = _check_game_arguments(game_arguments, StarCraft2EnvSMANC, fixed)
    arguments: dict[str, Any] = {"obs_pathing_grid": True, "state_last_action": False}
    arguments.update(given)
    arguments.update(fixed)
    arguments["reward_objectives"] = mosmac_objectives(given)
    _require_game("MOSMAC", map, arguments.get("game_version"))

    def make_game(seed: int) -> Game:
        return StarCraft2EnvSMANC(seed=seed, **arguments)

    field = MosmacWorlds(make_game, num_envs, STRIDE, device, settings)
    return wrap_field(field, planner, prompt, channel, replan_every, max_steps=max_steps, **parts)


def mosmac_objectives(game_arguments: dict[str, Any]) -> str:
    """Return the ``reward_objectives`` that a user gave, or a default that suits their arguments.

    MOSMAC can penalise damage, as ``reward_only_positive=False`` asks, only if safety is among the
    objectives.

    >>> mosmac_objectives({})
    '[reward_combat,reward_navigate]'
    """
    choices = ["[reward_combat,reward_safety,reward_navigate]", "[reward_safety,reward_navigate]"]
    if game_arguments.get("reward_only_positive", True):
        choices.insert(0, "[reward_combat,reward_navigate]")
    chosen = game_arguments.get("reward_objectives", choices[0])
    # The value is a string that lists the objectives, and its brackets are optional here.
    if str(chosen).strip("[]") not in [choice.strip("[]") for choice in choices]:
        raise InputError(f"With this reward_only_positive, reward_objectives must be in {choices}.")
    return chosen


def _check_game_arguments(
    given: dict[str, Any] | None, game_type: type, fixed: dict[str, object]
) -> dict[str, Any]:
    """Return a user's ``game_arguments``, if the game takes them and hierwrap sets none of them."""
    given = given or {}
    if not isinstance(given, dict):
        raise InputError("game_arguments must be a dict of upstream's keyword arguments.")
    check_arguments(given, game_type)
    for name in given:
        if name == "seed" or name in fixed:
            raise InputError(f"hierwrap sets {name} itself. Use map=, max_steps= or reset(seed=).")
    return given


def _require_game(family: str, name: str, version: str | None) -> None:
    """Raise now if the game or the map is missing. SMAC would find out only at its first reset."""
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
