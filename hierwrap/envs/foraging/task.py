"""``HierForaging-v0``: one planner assigns the team to food."""

from typing import Any

import gymnasium as gym
import lbforaging
import numpy as np

import hierwrap
from hierwrap.envs.foraging.team import Foragers, Item, Sight, distance, offset

_SEARCH = "search"
_SHOWN_OFFSETS = np.arange(-2, 3)


def make(
    task: str = "Foraging-15x15-3p-4f-v3",
    planner: Any = "hf:google/flan-t5-small",
    render_mode: str | None = None,
    **parts: Any,
) -> hierwrap.ParallelSubgoalWrapper:
    """Return a level-based foraging task in which each agent's subgoal is a food in its sight.

    Args:
        task: Any id of lbforaging. Its dynamics, horizon and rewards are kept.
        render_mode: ``"rgb_array"`` draws without a display.
        **parts: The other arguments of ``ParallelSubgoalWrapper``.
    """
    if not str(getattr(gym.registry.get(task), "entry_point", "")).startswith(lbforaging.__name__):
        raise hierwrap.HierwrapError(
            f"{task!r} is no id of lbforaging. Give one such as 'Foraging-8x8-2p-2f-v3'."
        )
    own: dict[str, Any] = {
        "describe": describe,
        "options": options,
        "progress": progress,
        "reached": reached,
        "channel": channel,
        "subgoal_space": gym.spaces.Box(-np.inf, np.inf, (2 * len(_SHOWN_OFFSETS) + 3,)),
        "team": True,
        "replan_every": 20,
    }
    team = Foragers(gym.make(task, disable_env_checker=True), render_mode)
    return hierwrap.ParallelSubgoalWrapper(team, planner, **own | parts)


def describe(obs: Any, info: dict[str, Any]) -> str:
    own, foods, _ = info["sight"]
    nearest_first = sorted((distance(own, food), food.letter, food.level) for food in foods)
    lines = (f"{letter} level {level} at {steps}." for steps, letter, level in nearest_first)
    return f"Level {own.level}. Nearest first: {' '.join(lines) or 'nothing.'}"


def options(obs: Any, info: dict[str, Any]) -> list[Any]:
    """Offer the foods in sight, in upstream's order, or else to look for some."""
    return list(info["sight"].foods) or [_SEARCH]


def progress(food: Item | str, obs: Any, info: dict[str, Any]) -> float:
    return 0 if isinstance(food, str) else -distance(info["sight"].own, food) / 10


def reached(food: Item | str, obs: Any, info: dict[str, Any]) -> bool:
    """Return whether a food has gone from beside the agent, or a search has found one."""
    sight: Sight = info["sight"]
    if isinstance(food, str):
        return bool(sight.foods)
    return food not in sight.foods and distance(sight.own, food) <= 1


def channel(food: Item | str, obs: Any, info: dict[str, Any]) -> np.ndarray:
    """Return the straight offset to the food, and whether the agent can lift it alone."""
    own = info["sight"].own
    target = own if isinstance(food, str) else food
    way = np.array(offset(own, target))
    rough = way.clip(_SHOWN_OFFSETS[0], _SHOWN_OFFSETS[-1])[:, None] == _SHOWN_OFFSETS
    return np.concatenate([rough, way / 5, target.level <= own.level], axis=None)
