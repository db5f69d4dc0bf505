"""How a flat observation gains its subgoal, on every face."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import InputError


def extend_space(flat: gym.Space, subgoal: gym.Space) -> gym.spaces.Dict:
    """Return the Dict space that holds a flat observation and a subgoal."""
    spaces = dict(flat.spaces) if isinstance(flat, gym.spaces.Dict) else {"observation": flat}
    if "subgoal" in spaces:
        raise InputError(
            "The observation already has a key 'subgoal'. Rename that key, or wrap only once."
        )
    return gym.spaces.Dict({**spaces, "subgoal": subgoal})


def extend_state_space(env: Any, subgoal: gym.Space, agents: int) -> gym.Space | None:
    """Return the space of a flat environment's state followed by its numeric subgoals."""
    flat = getattr(env, "state_space", None)
    if flat is None or not isinstance(subgoal, gym.spaces.Box):
        return flat
    size = gym.spaces.flatdim(flat) + agents * gym.spaces.flatdim(subgoal)
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)


def extend(flat: Any, space: gym.Space, entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return an observation of the flat space with a channel's entries added."""
    return {**(flat if isinstance(space, gym.spaces.Dict) else {"observation": flat}), **entries}


def agent_info(
    flat: Mapping[str, Any],
    subgoals: Mapping[str, np.ndarray],
    place: tuple[int, int],
    reward: float = 0.0,
    pay: float = 0.0,
    reached: bool = False,
) -> dict[str, Any]:
    """Return one agent's flat info with the hierarchy's keys added, as plain Python values."""
    return {
        "is_success": False,
        **flat,
        **{key: values.item(place) for key, values in subgoals.items()},
        "subgoal_reached": bool(reached),
        "env_reward": float(reward),
        "subgoal_reward": float(pay),
    }
