"""A rule for LockedRoom, whose reward random subgoals almost never meet. It is the warm start."""

import re
from typing import Any

from hierwrap.envs.minigrid.subgoals import Subgoal, options


def locked_room_rule(obs: Any, info: dict[str, Any]) -> Subgoal:
    """Take the latest step of the mission that is on offer, and else explore."""
    key, room = re.findall(r"the (\w+) (?:key|room)", info["mission"])
    fetching = [f"pick up {key} key", f"open {room} door"]
    wanted = ["go to goal", *([f"open {key} door"] if info["memory"].held else fetching), "explore"]
    offered = {str(subgoal): subgoal for subgoal in options(obs, info)}
    return next(offered[text] for text in wanted if text in offered)
