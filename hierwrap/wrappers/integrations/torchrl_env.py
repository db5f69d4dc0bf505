"""A wrapped environment under TorchRL, which stores infos as tensors with the keys of a reset."""

import numbers
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper

from hierwrap.wrappers.batch import Info


def _is_numeric(value: Any) -> bool:
    is_array = isinstance(value, numbers.Real | np.generic | np.ndarray)
    return is_array and np.asarray(value).dtype.kind in "biuf"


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
            self._zeros = {k: np.zeros_like(v) for k, v in info.items() if _is_numeric(v)}
        return {key: np.asarray(info.get(key, zero)) for key, zero in self._zeros.items()}


class NumericInfo(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._filter = _NumericKeys()

    def reset(self, **kwargs: Any) -> Any:
        obs, info = self.env.reset(**kwargs)
        return obs, self._filter(info)

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, self._filter(info)


class NumericInfos(BaseParallelWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._filters = {agent: _NumericKeys() for agent in env.possible_agents}

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        return self._filter(*self.env.reset(seed=seed, options=options))

    def step(self, actions: Any) -> Any:
        return self._filter(*self.env.step(actions))

    def _filter(self, *outcome: Any) -> tuple[Any, ...]:
        return *outcome[:-1], {a: self._filters[a](info) for a, info in outcome[-1].items()}
