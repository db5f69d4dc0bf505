"""A batch as a Stable-Baselines3 ``VecEnv``.

A *row* is one of the ``VecEnv``'s environments: one agent of one world.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from hierwrap.core.arrays import Tree
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.integrations.rows import Rows
from hierwrap.wrappers.observations import mask_size

Indices = int | Iterable[int] | None
"""One row, several rows, or ``None`` for all."""


class SharedPolicyVecEnv(VecEnv):
    """Shows every agent of every world as one environment, so that one policy plays them all."""

    def __init__(self, rows: Rows) -> None:
        self.batch = rows.env
        self._rows = rows
        super().__init__(rows.count, rows.observation_space, rows.action_space)

    def reset(self) -> np.ndarray:
        """Reset every world. World ``i`` gets ``seed + i``, and the options of all its rows."""
        options: list[Info] = [{} for _ in range(self.batch.num_envs)]
        # VecEnv.seed and VecEnv.set_options fill _seeds and _options, with an entry for each row.
        for world, row_options in zip(self._worlds(indices=None), self._options, strict=True):
            options[world].update(row_options)
        obs, info = self.batch.reset(seed=self._seeds[0], options=options if any(options) else None)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._rows.infos(info)
        self._masks = self._rows.masks(obs, info)
        return self._features(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._rows.decode(actions, rows=np.arange(self.num_envs))

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Info]]:
        obs, reward, terminated, truncated, info = self.batch.step(self._actions)
        terminated, truncated = self._rows.endings(terminated, truncated, info)
        self._masks = self._rows.masks(obs, info)
        infos = self._rows.infos(info)
        for row_info, is_truncated in zip(infos, truncated.tolist(), strict=True):
            row_info["TimeLimit.truncated"] = is_truncated

        # The batch has reset its finished worlds. SB3 wants their last observations in the infos.
        done = terminated | truncated
        if done.any():
            final_features = self._features(info["final_obs"])
            reset_infos = self._rows.infos(info.get("reset_info", {}))
            for row in np.flatnonzero(done):
                infos[row]["terminal_observation"] = final_features[row]
                self.reset_infos[row] = reset_infos[row]
        return self._features(obs), self._rows.rewards(reward), done, infos

    def action_masks(self) -> np.ndarray:
        """Return the actions allowed in each row, for sb3-contrib's ``MaskablePPO``."""
        if self._masks is not None:
            return self._masks
        return np.ones((self.num_envs, mask_size(self.action_space)), bool)

    def env_method(
        self, method_name: str, *args: Any, indices: Indices = None, **kwargs: Any
    ) -> Any:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        return self._rows.attributes.call(method_name, self._worlds(indices), *args, **kwargs)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        if attr_name == "action_masks":
            return [self.action_masks] * len(self._worlds(indices))
        return self._rows.attributes.get(attr_name, self._worlds(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        self._rows.attributes.set(attr_name, value, self._worlds(indices))

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        return self._rows.attributes.is_wrapped(wrapper_class, self._worlds(indices))

    def get_images(self) -> list[Any]:
        return [self.batch.render(world) for world in range(self.batch.num_envs)]

    def close(self) -> None:
        self.batch.close()

    def _worlds(self, indices: Indices) -> list[int]:
        """Return the index of each row's world."""
        return self._rows.worlds(self._get_indices(indices))

    def _features(self, obs: Tree) -> np.ndarray:
        """Return the batch's observations as vectors, ``[rows, features]``."""
        return self._rows.from_agents(self._rows.features(obs))
