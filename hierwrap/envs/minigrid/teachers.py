"""Rules for two levels, from which a planner can take its warm start."""

import re
from typing import Any

from hierwrap.envs.minigrid.subgoals import Subgoal, options


def locked_room(obs: Any, info: dict[str, Any]) -> Subgoal:
    key, room = re.findall(r"the (\w+) (?:key|room)", info["mission"])
    if info["memory"].held:
        return _first_offered(info, "go to goal", f"open {key} door")
    return _first_offered(info, "go to goal", f"pick up {key} key", f"open {room} door")


def put_next(obs: Any, info: dict[str, Any]) -> Subgoal:
    moved, fixed = re.findall(r"the (\w+ \w+)", info["mission"])
    if info["memory"].held == moved:
        return _first_offered(info, f"put it next to {fixed}")
    return _first_offered(info, "put it down", f"pick up {moved}")


def _first_offered(info: dict[str, Any], *wanted: str) -> Subgoal:
    offered = {str(subgoal): subgoal for subgoal in options(None, info)}
    return next(offered[text] for text in (*wanted, "explore") if text in offered)


TEACHERS = {"MiniGrid-LockedRoom-v0": locked_room, "BabyAI-PutNextLocal-v0": put_next}
