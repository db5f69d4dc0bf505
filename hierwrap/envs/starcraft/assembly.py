"""Puts the same parts round the simulator and the real game."""

import dataclasses
from typing import Any

from hierwrap.core.errors import InputError, check_choice
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import check_prompt
from hierwrap.envs.starcraft.field import Field, Options
from hierwrap.envs.starcraft.orders import OrderChannel, OrderReward, OrderSchedule, give_orders
from hierwrap.envs.starcraft.translators import CompactFieldTranslator, FieldTranslator
from hierwrap.envs.starcraft.ways import WayRule
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

DEFAULT_PLANNER = "lora:terrain-v1"


def take_options(arguments: dict[str, Any], **defaults: Any) -> Options:
    """Remove a field's options from an entry point's keyword arguments."""
    names = [field.name for field in dataclasses.fields(Options) if field.name in arguments]
    return Options(**defaults | {name: arguments.pop(name) for name in names})


def wrap_field(
    field: Field,
    planner: PlannerLike,
    *,
    prompt: str = "compact",
    channel: Any = "both",
    replan_every: int | None = 12,
    **parts: Any,
) -> BatchedSubgoalWrapper:
    """Wrap units on a map.

    Args:
        prompt: ``"compact"`` (words, for each agent), ``"detailed"`` (numbers, for each agent) or
            ``"team"`` (numbers, for the whole team, as in the paper).
        channel: ``"offset"`` fills ``obs["subgoal"]``, ``"goal"`` writes over MOSMAC's command in
            the flat observation, and ``"both"`` does both. Or a Channel.
    """
    check_prompt(prompt, parts)
    # The compact list is cut to the best few, which would flatter the random planner.
    compact = prompt == "compact" and planner != "random"
    defaults: dict[str, Any] = {
        "translator": CompactFieldTranslator() if compact else FieldTranslator(),
        "team": prompt == "team",
        "rule": WayRule(),
        "reward": OrderReward(field),
        "schedule": OrderSchedule(replan_every, together=prompt == "team"),
        "locate": give_orders,
    }
    return BatchedSubgoalWrapper(
        field, planner, channel=_channel(channel, field), **(defaults | parts)
    )


def _channel(channel: Any, field: Field) -> Any:
    if not isinstance(channel, str):
        return channel
    check_choice("channel", channel, ["both", "offset", "goal"])
    if channel == "goal" and field.command_features is None:
        raise InputError("This observation holds no command to write over. Use channel='offset'.")
    return OrderChannel(field, overwrite=channel != "offset", show=channel != "goal")
