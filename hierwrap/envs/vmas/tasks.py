"""The entry points of the two VMAS ids."""

import math
import warnings
from typing import Any, Unpack

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Channel
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import check_prompt, spatial_parts
from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.targets import GoalChannel, OffsetChannel
from hierwrap.envs.vmas.passage import PassageRule, PassageScenario, PassageWorlds
from hierwrap.envs.vmas.shared_goal import SharedGoalScenario
from hierwrap.envs.vmas.worlds import VmasWorlds
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_MAX_AGENTS = 64
# The stock scenarios whose task is what our prompts describe: each agent goes to a landmark.
_GOAL_SCENARIOS = ("navigation", "passage", "give_way", "multi_give_way", "dropout", "simple")
_USER_FUNCTIONS = ("describe", "options", "progress", "reached")


@with_hierarchy_options
def navigation(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = "lora:navigation-v1",
    *,
    n_agents: int = 4,
    max_steps: int = 100,
    continuous: bool = False,
    scenario: str | None = None,
    scenario_arguments: dict[str, Any] | None = None,
    goal: str | None = None,
    prompt: str = "compact",
    subgoals: str = "directions",
    channel: str | Channel = "offset",
    render_mode: str | None = None,
    **parts: Unpack[HierarchyOptions],
) -> BatchedSubgoalWrapper:
    """Return VMAS's navigation with one shared goal and no collisions, or another scenario.

    Args:
        n_agents: Up to 64, and 2²⁰ in a batch. The arena grows past 16 agents, and passage's goal
            past 5, with the square root of the team's size.
        continuous: Whether an action is a force in [−1, 1]², instead of one of nine pushes.
        scenario: The name of any VMAS scenario. With ``describe`` or your other functions, its
            subgoals are yours, and else they are places on the plane.
        scenario_arguments: Passed to the scenario. A count among them is at most 1,000.
        goal: The name of the scenario's landmark that our prompts and rule head for.
        prompt, subgoals: As for ``plane_options``.
        channel: ``"offset"``, a Channel, or ``"goal"``, which writes the subgoal over the goal's
            offset for an executor that was trained without subgoals.
        render_mode: ``"rgb_array"`` draws without a display.
    """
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
    worlds = VmasWorlds(chosen, num_envs, device, continuous, render_mode, arguments, goal)
    own: dict[str, Any] = {"max_steps": max_steps, **parts}
    if scenario and (not worlds.goals or any(map(own.get, _USER_FUNCTIONS))):
        own |= {} if channel == "offset" else {"channel": channel}
        own.setdefault("extend_scene", _plain_scene)
        return BatchedSubgoalWrapper(worlds, planner, **own)
    if scenario and channel == "goal":
        raise InputError("This scenario's goal features are unknown. Use channel='offset'.")
    env = _wrap(worlds, planner, prompt, subgoals, channel, GreedyRule, own)
    if scenario and scenario not in _GOAL_SCENARIOS and goal is None:
        _object_to_guessed_goal(scenario, env.hierarchy.planner, own)
    return env


@with_hierarchy_options
def passage(  # type: ignore[misc]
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
    prompt: str = "compact",
    subgoals: str = "directions",
    channel: str | Channel = "offset",
    render_mode: str | None = None,
    **parts: Unpack[HierarchyOptions],
) -> BatchedSubgoalWrapper:
    """Return L2M2's passage task. ``navigation`` describes the other arguments.

    Args:
        observe_gap: Whether executors see the gap. Without it they have navigation's spaces.
        scenario: ``"passage"`` gives VMAS's stock scenario, with its five separate goals.
    """
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    own: dict[str, Any] = {"max_steps": max_steps, **parts}
    if scenario:
        own |= {"scenario": scenario, "scenario_arguments": scenario_arguments, "prompt": prompt}
        own |= {"subgoals": subgoals, "channel": channel, "render_mode": render_mode}
        return navigation(num_envs, device, planner, continuous=continuous, **own)
    if scenario_arguments:
        raise InputError("scenario_arguments are for a scenario of VMAS's own. Pass scenario= too.")
    ours = PassageScenario(n_agents, observe_gap)
    worlds = PassageWorlds(ours, num_envs, device, continuous, render_mode, {})
    return _wrap(worlds, planner, prompt, subgoals, channel, PassageRule, own)


def _wrap(
    worlds: VmasWorlds,
    planner: PlannerLike,
    prompt: str,
    subgoals: str,
    channel: str | Channel,
    rule_type: type[GreedyRule],
    options: dict[str, Any],
) -> BatchedSubgoalWrapper:
    check_prompt(prompt, options)
    if isinstance(channel, str):
        check_choice("channel", channel, ["offset", "goal"])
        channel = GoalChannel(slice(4, 6), sign=-1) if channel == "goal" else OffsetChannel()
    if planner == "random" and subgoals == "positions":
        subgoals = "directions"  # it draws from a list, which only named subgoals make
    parts = spatial_parts(worlds.stride, prompt, subgoals, rule_type)
    parts |= {"channel": channel, **options}
    return BatchedSubgoalWrapper(worlds, planner, **parts)


def _plain_scene(scene: Scene) -> Scene:
    """Leave out the plane's subgoals, which a planner's face would offer in place of a user's."""
    return Scene(scene.obs, scene.info, scene.present)


def _object_to_guessed_goal(scenario: str, planner: object, options: dict[str, Any]) -> None:
    problem = (
        f"Our prompts and rule send each agent to a landmark, which is not the task of {scenario}. "
        "Pass describe=, options=, progress= and reached=, or name the landmark with goal=."
    )
    if isinstance(planner, LLMPlanner) and "translator" not in options:
        raise InputError(problem)
    if isinstance(planner, GreedyRule):
        warnings.warn(problem, stacklevel=3)
