"""A batch's observations as the flat vectors that an ordinary network reads."""

from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError

MASK = "action_mask"


def feature_space(space: gym.spaces.Dict) -> gym.spaces.Box:
    """Return the space of one agent's features."""
    blank = gym.vector.utils.create_empty_array(space)
    return gym.spaces.Box(-np.inf, np.inf, features(space, blank).shape[1:], np.float32)


def features(space: gym.Space, obs: Tree) -> np.ndarray:
    """Join everything but the action mask on a last axis, in the order of the space's keys.

    >>> space = gym.spaces.Dict(observation=gym.spaces.Box(0, 9, (2,)), subgoal=gym.spaces.Discrete(2))
    >>> features(space, {"observation": np.array([7, 8]), "subgoal": np.array(1)})
    array([7., 8., 0., 1.], dtype=float32)
    """  # noqa: E501
    if isinstance(space, gym.spaces.Dict):
        return np.concatenate([features(space[k], obs[k]) for k in space if k != MASK], axis=-1)
    if space.shape is None or isinstance(space, gym.spaces.Text):
        raise InputError(
            f"A network cannot read {space}. Show subgoals as numbers, "
            "as with channel=hierwrap.OneHotChannel(...)."
        )
    values = to_numpy(obs)
    if isinstance(space, gym.spaces.Discrete):
        return np.eye(space.n, dtype=np.float32)[values - space.start]
    leading = values.shape[: values.ndim - len(space.shape)]
    return values.reshape(*leading, -1).astype(np.float32, copy=False)


def action_mask(obs: Tree) -> np.ndarray | None:
    return to_numpy(obs[MASK]).astype(bool) if MASK in obs else None


def state_features(env: Any, agents_features: np.ndarray) -> np.ndarray:
    """Return ``[worlds, features]``: the global state, or else what all the agents observe."""
    state = agents_features if env.state_space is None else to_numpy(env.state())
    return state.reshape(env.num_envs, -1).astype(np.float32)


def state_size(env: Any) -> int:
    if env.state_space is None:
        return len(env.agents) * feature_space(env.observation_space).shape[0]
    return gym.spaces.flatdim(env.state_space)
