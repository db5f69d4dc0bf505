"""Puts the spatial parts round a flat environment."""

from typing import Any

from hierwrap.core.errors import InputError, check_choice
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.targets import GoalChannel, OffsetChannel, TargetReward, locate
from hierwrap.envs.spatial.translators import (
    CompactTranslator,
    DetailedTranslator,
    PositionTranslator,
)
from hierwrap.wrappers.batched import BatchedSubgoalWrapper


def wrap_spatial(
    worlds: Any,
    planner: PlannerLike,
    goal_channel: GoalChannel | None,
    /,
    *,
    prompt: str = "compact",
    subgoals: str = "directions",
    channel: Any = "offset",
    rule_type: type[GreedyRule] = GreedyRule,
    **parts: Any,
) -> BatchedSubgoalWrapper:
    """Wrap ``Worlds`` that have a ``stride`` and a ``SpatialScene``.

    Args:
        prompt: ``"compact"`` (words, for each agent), ``"detailed"`` (numbers, for each agent) or
            ``"team"`` (numbers, for the whole team, as in the paper).
        subgoals: ``"directions"``, or ``"positions"`` for any point within a stride.
        channel: ``"offset"``, ``"goal"`` to write the subgoal over the goal, or a Channel.
    """
    check_prompt(prompt, parts)
    check_choice("kind of subgoals", subgoals, ["directions", "positions"])
    named = CompactTranslator() if prompt == "compact" else DetailedTranslator()
    # The random planner draws from a list, and only named subgoals make one.
    positions = subgoals == "positions" and planner != "random"
    defaults: dict[str, Any] = {
        "translator": PositionTranslator() if positions else named,
        "team": prompt == "team",
        "rule": rule_type(positions),
        "reward": TargetReward(worlds.stride),
        "locate": locate,
    }
    return BatchedSubgoalWrapper(
        worlds, planner, channel=_channel(channel, goal_channel), **(defaults | parts)
    )


def check_prompt(prompt: str, parts: dict[str, Any]) -> None:
    check_choice("prompt", prompt, ["compact", "detailed", "team"])
    if "describe" in parts:
        raise InputError(
            "This environment writes its own prompts. "
            "Pass prompt_template= to add to them, or translator= to replace them."
        )


def _channel(channel: Any, goal_channel: GoalChannel | None) -> Any:
    if not isinstance(channel, str):
        return channel
    check_choice("channel", channel, ["offset", "goal"])
    if channel == "goal" and goal_channel is None:
        raise InputError("This scenario's goal features are unknown. Pass a GoalChannel instead.")
    return goal_channel if channel == "goal" else OffsetChannel()
