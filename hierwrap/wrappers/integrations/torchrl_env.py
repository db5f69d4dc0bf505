"""Filters infos for TorchRL, which stores them as tensors and expects the first reset's keys."""

import numbers
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.teams import PerAgent


def _is_numeric(value: object) -> bool:
    is_number_or_array = isinstance(value, numbers.Real | np.generic | np.ndarray)
    return is_number_or_array and np.asarray(value).dtype.kind in "biuf"  # bool, int or float


class _NumericKeys:
    """Keeps the numeric entries that the first info has. One that is missing later is zero.

    Many environments give ``is_success`` only at an episode's end. So that key is always kept, and
    ``has_success`` says whether the environment gave it.
    """

    def __init__(self) -> None:
        self._zeros: Info | None = None

    def __call__(self, info: Info) -> Info:
        info = {"is_success": False, **info, "has_success": "is_success" in info}
        if self._zeros is None:
            self._zeros = {
                key: np.zeros_like(value) for key, value in info.items() if _is_numeric(value)
            }
        return {key: np.asarray(info.get(key, zero)) for key, zero in self._zeros.items()}


class NumericInfo(gym.Wrapper):
    """Gives a Gymnasium environment's infos a fixed set of numeric entries."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._filter = _NumericKeys()

    def reset(self, **kwargs: Any) -> tuple[Any, Info]:
        obs, info = self.env.reset(**kwargs)
        return obs, self._filter(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._filter(info)


class NumericInfos(BaseParallelWrapper):
    """Gives each agent's infos in a PettingZoo environment a fixed set of numeric entries."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self._filters = {agent: _NumericKeys() for agent in env.possible_agents}

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[PerAgent, PerAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        return obs, self._filter(infos)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        return obs, rewards, terminated, truncated, self._filter(infos)

    def _filter(self, infos: PerAgent) -> PerAgent:
        return {agent: self._filters[agent](info) for agent, info in infos.items()}
