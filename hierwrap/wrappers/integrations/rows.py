"""A batch as a list of rows, which is how other libraries' vector environments see it."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.action_codecs import ActionCodec, action_codec
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.infos import unstack_infos

_NOT_BY_ROW = ("final_obs", "final_state", "reset_info")


class Rows:
    """Has a row for each world if ``joint``, and else for each agent of each world in turn.

    Args:
        features, actions: How observations and actions are encoded, if not in the default way.
    """

    def __init__(
        self,
        env: Any,
        joint: bool,
        features: Features | None = None,
        actions: ActionCodec | None = None,
    ) -> None:
        if not hasattr(env, "agents") or not hasattr(env, "num_envs"):
            raise InputError(f"Expected a batch from hierwrap.batched_env, not {type(env)}.")
        self.env, self.joint, self.attributes = env, joint, Attributes(env)
        self.features, self.actions = features or Features(env), actions or action_codec(env, "own")
        self.per_world = 1 if joint else len(env.agents)
        self.count = env.num_envs * self.per_world
        vector = gym.spaces.Box(-np.inf, np.inf, self.features.space.shape, np.float32)
        self.observation_space, self.action_space = (
            batch_space(space, len(env.agents)) if joint else space
            for space in (vector, self.actions.space)
        )
        self._mask_shape: tuple[int, ...] | None = None

    def own(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, agents, ...]`` by row."""
        values = to_numpy(values)
        return values if self.joint else values.reshape(self.count, *values.shape[2:])

    def shared(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, ...]`` by row."""
        return to_numpy(values).repeat(self.per_world, axis=0)

    def rewards(self, values: Array) -> np.ndarray:
        return self.own(values).mean(axis=1) if self.joint else self.own(values)

    def endings(self, terminated: Array, truncated: Array, info: Info) -> tuple[Array, Array]:
        """Return the two flags by row. An agent that has terminated is not truncated later."""
        terminated, truncated = self.shared(terminated), self.shared(truncated)
        if not self.joint and "agent_terminated" in info:
            terminated |= truncated & self.own(info["agent_terminated"])
        return terminated, truncated & ~terminated

    def masks(self, obs: Tree, info: Info) -> np.ndarray | None:
        """Return the allowed actions by row, or ``None`` if no mask has been seen yet."""
        if (mask := self.actions.mask(obs, info)) is None:
            return None if self._mask_shape is None else np.ones(self._mask_shape, bool)
        mask = self.own(
            np.broadcast_to(mask, (self.env.num_envs, len(self.env.agents), mask.shape[-1])).copy()
        )
        self._mask_shape = mask.shape
        return mask

    def infos(self, info: Info) -> list[Info]:
        """Return each row's info. A team's row has the means of the two rewards."""
        info = {key: values for key, values in info.items() if key not in _NOT_BY_ROW}
        for key in {"env_reward", "subgoal_reward"} & info.keys() if self.joint else ():
            info[key] = self.rewards(info[key])
        return unstack_infos(info, self.count, self._by_row)

    def worlds(self, rows: Sequence[int] | np.ndarray) -> list[int]:
        """Return the world of each row."""
        return (np.arange(self.count)[list(rows)] // self.per_world).tolist()

    def world_mask(self, rows: np.ndarray) -> np.ndarray:
        """Return the mask of the worlds that these rows make up."""
        members = np.bincount(rows // self.per_world, minlength=self.env.num_envs)
        if (members % self.per_world).any():
            raise InputError(
                "A world's agents move together. Ask for a number of episodes "
                f"that is a multiple of the team's size, {self.per_world}."
            )
        return members > 0

    def decode(self, chosen: Any, rows: np.ndarray) -> Tree:
        """Return the batch's actions, given those of some rows."""
        chosen = to_numpy(chosen)
        actions = np.zeros((self.count, *chosen.shape[1:]), chosen.dtype)
        actions[rows] = chosen
        shape = self.env.num_envs, len(self.env.agents), *self.actions.space.shape
        return self.actions.decode(actions.reshape(shape))

    def _by_row(self, values: Array) -> np.ndarray:
        is_own = tuple(values.shape[1:2]) == (len(self.env.agents),)
        return self.own(values) if is_own else self.shared(values)
