"""Puts the same parts round the simulator and the real game."""

from functools import partial
from typing import Any

from hierwrap.core.errors import InputError, check_choice
from hierwrap.core.parts import Channel
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.spatial.assembly import check_prompt
from hierwrap.envs.starcraft.field import Field
from hierwrap.envs.starcraft.orders import OrderChannel, OrderReward, OrderSchedule, give_orders
from hierwrap.envs.starcraft.ranking import FirstNewRule
from hierwrap.envs.starcraft.translators import CompactFieldTranslator, FieldTranslator
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

DEFAULT_PLANNER = "lora:terrain-v1"


def wrap_field(
    field: Field,
    planner: PlannerLike,
    prompt: str = "compact",
    channel: str | Channel = "both",
    replan_every: int | None = 12,
    **options: Any,
) -> BatchedSubgoalWrapper:
    """Give subgoals to units on a map. ``terrain`` describes the arguments."""
    check_prompt(prompt, options)
    if isinstance(channel, str):
        check_choice("channel", channel, ["both", "offset", "goal"])
        if channel == "goal" and field.command_features is None:
            raise InputError("This observation holds no command to replace. Use channel='offset'.")
        channel = OrderChannel(field, overwrite=channel != "offset", show=channel != "goal")
    # The compact list is cut to the best few, which would flatter the random planner.
    compact = prompt == "compact" and planner != "random"
    defaults: dict[str, Any] = {
        "translator": CompactFieldTranslator(field) if compact else FieldTranslator(field),
        "team": prompt == "team",
        "rule": FirstNewRule(field),
        "reward": OrderReward(field),
        "schedule": OrderSchedule(replan_every, together=prompt == "team", field=field),
        "locate": partial(give_orders, field),
    }
    return BatchedSubgoalWrapper(field, planner, channel=channel, **(defaults | options))
