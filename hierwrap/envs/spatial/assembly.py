"""The parts that give subgoals on a plane, as keyword arguments for any wrapper."""

from typing import Any

from hierwrap.core.errors import InputError, check_choice
from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.targets import OffsetChannel, TargetReward, locate
from hierwrap.envs.spatial.translators import (
    CompactTranslator,
    DetailedTranslator,
    PositionTranslator,
)


def spatial_parts(
    stride: float, prompt: str, subgoals: str, rule_type: type[GreedyRule] = GreedyRule
) -> dict[str, Any]:
    """Return a wrapper's keyword arguments, for an environment that has a ``SpatialScene``."""
    check_choice("kind of subgoals", subgoals, ["directions", "positions"])
    named = CompactTranslator() if prompt == "compact" else DetailedTranslator()
    return {
        "translator": PositionTranslator() if subgoals == "positions" else named,
        "team": prompt == "team",
        "rule": rule_type(subgoals == "positions"),
        "channel": OffsetChannel(),
        "reward": TargetReward(stride),
        "locate": locate,
    }


def check_prompt(prompt: str, options: dict[str, Any]) -> None:
    check_choice("prompt", prompt, ["compact", "detailed", "team"])
    if options.get("describe"):
        raise InputError(
            "This environment writes its own prompts. "
            "Pass prompt_template= to add to them, or translator= to replace them."
        )
