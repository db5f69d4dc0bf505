"""The entry point of ``HierForaging-v0``, and the functions that define its subgoals.

Agents and foods have levels. A food is lifted when the levels of the agents that load it together
add up to at least its level.

A subgoal is a food in the agent's sight, or "search" when it sees none. The shipped weights were
trained on the exact text of ``describe`` and on the layout of ``channel``.
"""

from typing import Any

import gymnasium as gym
import lbforaging
import numpy as np

import hierwrap
from hierwrap.envs.foraging.team import Foragers, Item, Sight, distance, offset

_SEARCH = "search"
_ONE_HOT_OFFSETS = np.arange(-2, 3)
# A one-hot offset for each axis, two scaled offsets, and whether the agent can lift the food alone.
_CHANNEL_SIZE = 2 * len(_ONE_HOT_OFFSETS) + 3


def make(
    task: str = "Foraging-15x15-3p-4f-v3",
    planner: Any = "hf:google/flan-t5-small",
    render_mode: str | None = None,
    **parts: Any,
) -> hierwrap.ParallelSubgoalWrapper:
    """Return a level-based foraging task in which each agent's subgoal is a food in its sight.

    Args:
        task: Any id of the ``lbforaging`` package. Its dynamics, horizon and rewards are kept.
        planner: What gives the subgoals, as for ``ParallelSubgoalWrapper``. A language model gets
            one prompt for the whole team.
        render_mode: ``"rgb_array"`` draws without a display.
        **parts: The other arguments of ``ParallelSubgoalWrapper``.

    >>> obs, infos = make(planner="first").reset(seed=0)
    >>> infos["agent_0"]["subgoal"]
    'food A'
    """
    spec = gym.registry.get(task)
    if spec is None or not str(spec.entry_point).startswith(lbforaging.__name__):
        raise hierwrap.HierwrapError(
            f"{task!r} is no id of lbforaging. Give one such as 'Foraging-8x8-2p-2f-v3'."
        )
    env = Foragers(gym.make(task, disable_env_checker=True), render_mode)

    arguments: dict[str, Any] = {
        "describe": describe,
        "options": options,
        "progress": progress,
        "reached": reached,
        "channel": channel,
        "subgoal_space": gym.spaces.Box(-np.inf, np.inf, (_CHANNEL_SIZE,)),
        "team": True,
        "replan_every": 20,
    }
    arguments.update(parts)
    return hierwrap.ParallelSubgoalWrapper(env, planner, **arguments)


def describe(obs: np.ndarray, info: dict[str, Any]) -> str:
    """Return the agent's level, and the letter, level and distance of each food in its sight."""
    sight: Sight = info["sight"]
    agent = sight.agent
    sentences = []
    for food in sorted(sight.foods, key=lambda food: (distance(agent, food), food.letter)):
        sentences.append(f"{food.letter} level {food.level} at {distance(agent, food)}.")
    foods = " ".join(sentences) or "nothing."
    return f"Level {agent.level}. Nearest first: {foods}"


def options(obs: np.ndarray, info: dict[str, Any]) -> list[Item | str]:
    """Return the foods in sight, row by row. If there are none, the only option is "search"."""
    sight: Sight = info["sight"]
    if not sight.foods:
        return [_SEARCH]
    return list(sight.foods)


def progress(subgoal: Item | str, obs: np.ndarray, info: dict[str, Any]) -> float:
    """Return minus a tenth of the distance to the food. A search makes no progress."""
    if isinstance(subgoal, str):
        return 0
    return -distance(info["sight"].agent, subgoal) / 10


def reached(subgoal: Item | str, obs: np.ndarray, info: dict[str, Any]) -> bool:
    """Return whether the food has gone from beside the agent, or a search has found one."""
    sight: Sight = info["sight"]
    if isinstance(subgoal, str):
        return bool(sight.foods)
    return subgoal not in sight.foods and distance(sight.agent, subgoal) <= 1


def channel(subgoal: Item | str, obs: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """Return ``[13]``: the offset to the food, and whether the agent can lift the food alone.

    The offset is given twice: clipped and one-hot, and then scaled. A search has the offset 0.
    """
    agent: Item = info["sight"].agent
    target = agent if isinstance(subgoal, str) else subgoal
    to_target = np.array(offset(agent, target))
    clipped = to_target.clip(_ONE_HOT_OFFSETS[0], _ONE_HOT_OFFSETS[-1])
    one_hot_offset = clipped[:, None] == _ONE_HOT_OFFSETS  # [2, 5]
    can_lift_alone = target.level <= agent.level
    return np.concatenate([one_hot_offset, to_target / 5, can_lift_alone], axis=None)
