"""The entry points of ``HierNavigation-v0`` and ``HierPassage-v0``.

Both are tasks of L2M2 (Geng et al., 2025) in the simulator VMAS, which calls a task a *scenario*.
A *stock* scenario is one that comes with VMAS. A *landmark* is any entity that is not an agent.
"""

import math
import warnings
from typing import Any, Unpack

from hierwrap.core.assembly import HierarchyOptions, with_hierarchy_options
from hierwrap.core.encoders import names_an_encoder
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Channel
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import check_prompt, spatial_parts
from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.targets import GoalChannel, OffsetChannel
from hierwrap.envs.vmas.scenarios import (
    PassageRule,
    PassageScenario,
    PassageWorlds,
    SharedGoalScenario,
)
from hierwrap.envs.vmas.worlds import VmasWorlds
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_MAX_AGENTS = 64
_NAVIGATION_AGENTS = 4
_PASSAGE_AGENTS = 5
# The stock scenarios whose task is what the prompts describe: each agent goes to a landmark.
_GOAL_SCENARIOS = ("navigation", "passage", "give_way", "multi_give_way", "dropout", "simple")
_USER_FUNCTIONS = ("describe", "options", "progress", "reached")
# Where the observations of both tasks hold position − goal.
_GOAL_FEATURES = slice(4, 6)


@with_hierarchy_options
def navigation(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = "lora:navigation-v1",
    *,
    n_agents: int = _NAVIGATION_AGENTS,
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
        num_envs: The number of worlds in the batch.
        device: The torch device of the physics and of all tensors.
        planner: What gives the subgoals, as for ``SubgoalWrapper``.
        n_agents: The agents in each world, up to 64. ``num_envs * n_agents`` may be up to 2²⁰. The
            arena grows past 16 agents, and passage's goal past 5, with the square root of the
            team's size.
        max_steps: The step at which an episode is truncated.
        continuous: Whether an action is a force in [−1, 1]², instead of one of nine pushes.
        scenario: The name of any VMAS scenario. If you pass ``describe``, ``options``, ``progress``
            or ``reached``, those define its subgoals. Otherwise they are places on the plane.
        scenario_arguments: Passed to the scenario. A count among them is at most 1,000.
        goal: The name of the scenario's landmark that the prompts and the rule head for.
        prompt: ``"compact"`` (words), ``"detailed"`` (numbers) or ``"team"`` (numbers, in one
            prompt for the whole team).
        subgoals: ``"directions"`` for the eight compass directions and the goal, or
            ``"positions"`` for any point near the agent.
        channel: ``"offset"``, a Channel, or ``"goal"``, which writes the subgoal over the goal's
            offset for an executor that was trained without subgoals.
        render_mode: ``"rgb_array"`` draws without a display.
        **parts: The other arguments of ``BatchedSubgoalWrapper``.

    >>> obs, info = navigation(num_envs=3, planner="rule", n_agents=2).reset(seed=0)
    >>> tuple(obs["observation"].shape), tuple(obs["subgoal"].shape)
    ((3, 2, 6), (3, 2, 2))
    """
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    options: dict[str, Any] = {"max_steps": max_steps, **parts}

    if not scenario:
        arguments = _shared_goal_arguments(n_agents) | (scenario_arguments or {})
        # The faster scenario relies on the default arguments.
        chosen = "navigation" if scenario_arguments else SharedGoalScenario()
        worlds = VmasWorlds(chosen, num_envs, device, continuous, render_mode, arguments, goal)
        return _wrap(worlds, planner, prompt, subgoals, channel, GreedyRule, options)

    if n_agents != _NAVIGATION_AGENTS:
        raise _not_for_a_scenario("n_agents")
    arguments = scenario_arguments or {}
    worlds = VmasWorlds(scenario, num_envs, device, continuous, render_mode, arguments, goal)
    has_user_functions = any(options.get(name) for name in _USER_FUNCTIONS)
    has_goal_landmarks = bool(worlds.goal_indices)
    if has_user_functions or not has_goal_landmarks:
        # The subgoals are not places on the plane, so the default channel, an offset, is left out.
        if channel != "offset":
            options["channel"] = channel
        options.setdefault("extend_scene", _plain_scene)
        return BatchedSubgoalWrapper(worlds, planner, **options)

    if channel == "goal":
        raise InputError("This scenario's goal features are unknown. Use channel='offset'.")
    env = _wrap(worlds, planner, prompt, subgoals, channel, GreedyRule, options)
    if goal is None and scenario not in _GOAL_SCENARIOS:
        _check_guessed_goal(scenario, env.hierarchy.planner, options)
    return env


@with_hierarchy_options
def passage(  # type: ignore[misc]
    num_envs: int = 1,
    device: str = "cpu",
    planner: PlannerLike = "lora:passage-v1",
    *,
    n_agents: int = _PASSAGE_AGENTS,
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
    """Return L2M2's passage task: a team crosses a wall through one gap, and gathers at a goal.

    ``navigation`` describes the other arguments.

    Args:
        observe_gap: Whether executors see the gap. Without it they have navigation's spaces.
        scenario: ``"passage"`` gives VMAS's stock scenario, with its five separate goals.

    >>> obs, info = passage(planner="rule").reset(seed=0)
    >>> tuple(obs["observation"].shape)
    (1, 5, 8)
    """
    check_count("n_agents", n_agents, most=_MAX_AGENTS)
    options: dict[str, Any] = {"max_steps": max_steps, **parts}
    if scenario:
        if n_agents != _PASSAGE_AGENTS:
            raise _not_for_a_scenario("n_agents")
        if not observe_gap:
            raise _not_for_a_scenario("observe_gap")
        return navigation(
            num_envs,
            device,
            planner,
            continuous=continuous,
            scenario=scenario,
            scenario_arguments=scenario_arguments,
            prompt=prompt,
            subgoals=subgoals,
            channel=channel,
            render_mode=render_mode,
            **options,
        )
    if scenario_arguments:
        raise InputError("scenario_arguments are for a stock scenario of VMAS. Pass scenario= too.")
    chosen = PassageScenario(n_agents, observe_gap)
    worlds = PassageWorlds(chosen, num_envs, device, continuous, render_mode, arguments={})
    return _wrap(worlds, planner, prompt, subgoals, channel, PassageRule, options)


def _shared_goal_arguments(n_agents: int) -> dict[str, Any]:
    """Return the arguments that make VMAS's navigation the task of L2M2."""
    # VMAS places entities by rejection sampling, which never ends in a crowded arena. So past 16
    # agents, the arena's area grows in proportion to the team.
    half_width = max(1, math.sqrt(n_agents / 16))
    return {
        "n_agents": n_agents,
        "agents_with_same_goal": n_agents,
        "collisions": False,
        "world_spawning_x": half_width,
        "world_spawning_y": half_width,
    }


def _wrap(
    worlds: VmasWorlds,
    planner: PlannerLike,
    prompt: str,
    subgoals: str,
    channel: str | Channel,
    rule_type: type[GreedyRule],
    options: dict[str, Any],
) -> BatchedSubgoalWrapper:
    """Give the worlds subgoals on their plane. The user's ``options`` replace default parts."""
    check_prompt(prompt, options)
    if isinstance(channel, str) and not names_an_encoder(channel):
        check_choice("channel", channel, ["offset", "goal", "sentence", "hash"])
        channel = GoalChannel(_GOAL_FEATURES, sign=-1) if channel == "goal" else OffsetChannel()
    if planner == "random" and subgoals == "positions":
        subgoals = "directions"  # the random planner needs a list to draw from
    parts = spatial_parts(worlds.stride, prompt, subgoals, rule_type)
    parts["channel"] = channel
    parts.update(options)
    return BatchedSubgoalWrapper(worlds, planner, **parts)


def _not_for_a_scenario(name: str) -> InputError:
    return InputError(
        f"{name} has no effect with scenario=. Put the scenario's arguments in scenario_arguments."
    )


def _plain_scene(scene: Scene) -> Scene:
    """Return a scene without its positions and landmarks.

    With them, ``planner_env`` would offer places on the plane instead of the user's subgoals.
    """
    return Scene(scene.obs, scene.info, scene.present)


def _check_guessed_goal(scenario: str, planner: object, options: dict[str, Any]) -> None:
    """Refuse to prompt a model with a goal that the task may not have, and warn for the rule."""
    problem = (
        f"Our prompts and rule send each agent to a landmark, which is not the task of {scenario}. "
        "Pass describe=, options=, progress= and reached=, or name the landmark with goal=."
    )
    if isinstance(planner, LLMPlanner) and "translator" not in options:
        raise InputError(problem)
    if isinstance(planner, GreedyRule):
        warnings.warn(problem, stacklevel=3)
