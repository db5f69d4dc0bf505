"""What ``env.spec`` says of a wrapped environment."""

import dataclasses
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from hierwrap.wrappers.unwrapped import layers


class SharedArguments(dict[str, Any]):
    """Keyword arguments whose deep copy shares the planner, and with it any loaded model.

    Gymnasium copies a spec whenever a wrapper reads it.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedArguments":
        return SharedArguments(self)


def share_arguments(spec: EnvSpec | None, horizon: int | None = None) -> EnvSpec | None:
    """Return a registered id's spec, safe to copy, with the horizon as ``max_episode_steps``."""
    if spec is None:
        return None
    return dataclasses.replace(spec, kwargs=SharedArguments(spec.kwargs), max_episode_steps=horizon)


def find_horizon(env: gym.Env, max_steps: int | None) -> int | None:
    """Return the least of ``max_steps`` and the environment's time limits, if there is any.

    >>> find_horizon(gym.make("CartPole-v1"), max_steps=1000)
    500
    """
    limits = [] if max_steps is None else [max_steps]
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
    return min(limits, default=None)
