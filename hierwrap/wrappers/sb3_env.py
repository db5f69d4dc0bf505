"""A batch as a Stable-Baselines3 ``VecEnv``."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from hierwrap.core.arrays import Tree
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.features import action_mask, features
from hierwrap.wrappers.rows import Rows


class SharedPolicyVecEnv(VecEnv):
    """Shows every agent of every world as one environment, so that one policy plays them all."""

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self.batch, self._rows = env, Rows(env, joint=False)
        self._all = np.arange(self._rows.count)
        super().__init__(self._rows.count, self._rows.observation_space, self._rows.action_space)

    def reset(self) -> np.ndarray:
        self._obs, info = self.batch.reset(seed=self._seeds[0])
        self._reset_seeds()
        self.reset_infos = self._rows.infos(info, self._all)
        return self._features(self._obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._rows.actions(actions, self._all)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Info]]:
        self._obs, reward, terminated, truncated, info = self.batch.step(self._actions)
        done = self._rows.shared(terminated | truncated)
        infos = self._rows.infos(info | {"TimeLimit.truncated": truncated & ~terminated}, self._all)
        last = self._features(info["final_obs"])
        for row in np.flatnonzero(done):
            infos[row]["terminal_observation"] = last[row]
        return self._features(self._obs), self._rows.rewards(reward), done, infos

    def action_masks(self) -> np.ndarray:
        """Return the actions allowed in each row, for sb3-contrib's ``MaskablePPO``."""
        mask = action_mask(self._obs)
        everything = np.ones((self.num_envs, self.action_space.n), bool)
        return everything if mask is None else self._rows.own(mask)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        result = getattr(self.batch, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        value = getattr(self if attr_name == "action_masks" else self.batch, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.batch, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        return [self.batch.render(world) for world in range(self.batch.num_envs)]

    def close(self) -> None:
        self.batch.close()

    def _features(self, obs: Tree) -> np.ndarray:
        return self._rows.own(features(self.batch.observation_space, obs))
