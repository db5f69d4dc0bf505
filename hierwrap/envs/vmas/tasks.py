"""The entry points of the two VMAS ids."""

import math
from typing import Any

from hierwrap.core.assembly import assemble
from hierwrap.core.errors import InputError, check_arguments, check_count
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import wrap_spatial
from hierwrap.envs.spatial.targets import GoalChannel
from hierwrap.envs.vmas.passage import PassageRule, PassageScenario, PassageWorlds
from hierwrap.envs.vmas.shared_goal import SharedGoalScenario
from hierwrap.envs.vmas.worlds import VmasWorlds
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_MAX_AGENTS = 64
_GOAL_FEATURES = GoalChannel(slice(4, 6), sign=-1)


def navigation(
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = "lora:navigation-v1",
    *,
    n_agents: int = 4,
    max_steps: int = 100,
    continuous: bool = False,
    scenario: str | None = None,
    scenario_arguments: dict[str, Any] | None = None,
    render_mode: str | None = None,
    **parts: Any,
) -> BatchedSubgoalWrapper:
    """Return VMAS's navigation with one shared goal and no collisions, or another scenario.

    Args:
        continuous: Whether an action is a force, instead of one of nine pushes.
        scenario: The name of any VMAS scenario, to wrap in place of navigation.
        scenario_arguments: Passed to the scenario.
        **parts: The arguments of ``wrap_spatial`` and of ``assemble``.
    """
    check_arguments(parts, navigation, wrap_spatial, assemble)
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    # VMAS places entities by rejection, which never ends in a crowded arena.
    half_width = max(1, math.sqrt(n_agents / 16))
    papers = {
        "n_agents": n_agents,
        "agents_with_same_goal": n_agents,
        "collisions": False,
        "world_spawning_x": half_width,
        "world_spawning_y": half_width,
    }
    arguments = ({} if scenario else papers) | (scenario_arguments or {})
    chosen = scenario or ("navigation" if scenario_arguments else SharedGoalScenario())
    worlds = VmasWorlds(chosen, num_envs, device, continuous, render_mode, arguments)
    goal = None if scenario else _GOAL_FEATURES
    return wrap_spatial(worlds, planner, goal, max_steps=max_steps, **parts)


def passage(
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = "lora:passage-v1",
    *,
    n_agents: int = 5,
    max_steps: int = 200,
    continuous: bool = False,
    observe_gap: bool = True,
    scenario: str | None = None,
    scenario_arguments: dict[str, Any] | None = None,
    render_mode: str | None = None,
    **parts: Any,
) -> BatchedSubgoalWrapper:
    """Return L2M2's passage task. It takes the arguments of ``navigation``, and one more.

    Args:
        observe_gap: Whether executors see the gap. Without it they have navigation's spaces.
        scenario: ``"passage"`` gives VMAS's stock scenario, with its five separate goals.
    """
    check_arguments(parts, passage, wrap_spatial, assemble)
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    if scenario:
        stock = VmasWorlds(
            scenario, num_envs, device, continuous, render_mode, scenario_arguments or {}
        )
        return wrap_spatial(stock, planner, None, max_steps=max_steps, **parts)
    if scenario_arguments:
        raise InputError("scenario_arguments are for a scenario of VMAS's own. Pass scenario= too.")
    ours = PassageScenario(n_agents, observe_gap)
    worlds = PassageWorlds(ours, num_envs, device, continuous, render_mode, {})
    return wrap_spatial(
        worlds, planner, _GOAL_FEATURES, max_steps=max_steps, rule_type=PassageRule, **parts
    )
