"""Reshapes a batch's ``[worlds, agents, ...]`` arrays to and from ``[rows, ...]``.

The vector environments of Tianshou and Stable-Baselines3 have one axis of environments and none of
agents. A row is one such environment: either a whole team, or one agent of one world.
"""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.action_codecs import ActionCodec, action_codec
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.infos import unstack_infos
from hierwrap.wrappers.planner_env import PlannerBatch

AnyBatch: TypeAlias = BatchedSubgoalWrapper | PlannerBatch

# The entries of a batch's info about an autoreset, which the rows' infos leave out.
_NOT_BY_ROW = ("final_obs", "final_state", "reset_info")


class _BatchOfTeams(Protocol):
    """What tells a batch from a single environment, and from Gymnasium's vector environments."""

    num_envs: int
    agents: Sequence[object]


class Rows:
    """The layout of a batch as rows.

    Args:
        env: The batch.
        joint: Whether a row is a world's whole team. Otherwise there is a row for each agent of the
            first world, then for each of the second, and so on.
        features: Encodes observations. The default is ``Features(env)``.
        actions: Decodes actions. The default keeps the agents' action space wherever it can.

    Attributes:
        attributes: Finds an attribute on each world's environment, or else on the batch.
        count: The number of rows.
        per_world: The number of rows of one world.
        observation_space: The space of one row's observations.
        action_space: The space of one row's actions.
    """

    def __init__(
        self,
        env: AnyBatch,
        joint: bool,
        features: Features | None = None,
        actions: ActionCodec | None = None,
    ) -> None:
        is_batch = implements(env, _BatchOfTeams)
        if not is_batch:
            raise InputError(f"Expected a batch from hierwrap.batched_env, not {type(env)}.")
        self.env: AnyBatch = env
        self.joint = joint
        self.attributes = Attributes(env)
        self.features = features or Features(env)
        self.actions = actions or action_codec(env, kind="own")
        self.per_world = 1 if joint else len(env.agents)
        self.count = env.num_envs * self.per_world

        shape = self.features.space.shape
        self.observation_space: gym.Space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.action_space: gym.Space = self.actions.space
        if joint:
            self.observation_space = batch_space(self.observation_space, len(env.agents))
            self.action_space = batch_space(self.action_space, len(env.agents))
        self._mask_shape: tuple[int, ...] | None = None

    def from_agents(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, agents, ...]`` by row."""
        values = to_numpy(values)
        return values if self.joint else values.reshape(self.count, *values.shape[2:])

    def from_worlds(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, ...]`` by row. Each row gets its world's value."""
        return to_numpy(values).repeat(self.per_world, axis=0)

    def rewards(self, values: Array) -> np.ndarray:
        """Return ``[rows]`` for rewards ``[worlds, agents]``. A team's reward is its mean."""
        rewards = self.from_agents(values)
        return rewards.mean(axis=1) if self.joint else rewards

    def endings(
        self, terminated: Array, truncated: Array, info: Info
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``terminated`` and ``truncated`` by row, given those of the worlds."""
        terminated = self.from_worlds(terminated)
        truncated = self.from_worlds(truncated)
        if not self.joint and "agent_terminated" in info:
            # An agent that ended before its world's time limit has no future to bootstrap from.
            terminated |= truncated & self.from_agents(info["agent_terminated"])
        return terminated, truncated & ~terminated

    def masks(self, obs: Tree, info: Info) -> np.ndarray | None:
        """Return the mask of allowed actions, ``[rows, actions]`` or ``[rows, agents, actions]``.

        The result is ``None`` until the environment has given a mask. From then on, a step without
        a mask allows every action.
        """
        mask = self.actions.mask(obs, info)
        if mask is None:
            return None if self._mask_shape is None else np.ones(self._mask_shape, bool)
        shape = (self.env.num_envs, len(self.env.agents), mask.shape[-1])
        masks = self.from_agents(np.broadcast_to(mask, shape).copy())
        self._mask_shape = masks.shape
        return masks

    def infos(self, info: Info) -> list[Info]:
        """Return each row's info. A team's row has the means of the two rewards."""
        info = {key: values for key, values in info.items() if key not in _NOT_BY_ROW}
        for key in ("env_reward", "subgoal_reward"):
            if self.joint and key in info:
                info[key] = self.rewards(info[key])
        return unstack_infos(info, self.count, self._by_row)

    def worlds(self, rows: Sequence[int] | np.ndarray) -> list[int]:
        """Return the world of each of some rows."""
        indices = np.arange(self.count)[list(rows)]  # resolves negative indices
        return (indices // self.per_world).tolist()

    def world_mask(self, rows: np.ndarray) -> np.ndarray:
        """Return the mask, ``[worlds]``, of the worlds that some row indices make up."""
        rows_in_world = np.bincount(rows // self.per_world, minlength=self.env.num_envs)
        if (rows_in_world % self.per_world).any():
            raise InputError(
                "A world's agents move together. Ask for a number of episodes "
                f"that is a multiple of the team's size, {self.per_world}."
            )
        return rows_in_world > 0

    def decode(self, chosen: Array, rows: np.ndarray) -> Tree:
        """Return the batch's actions, ``[worlds, agents, ...]``.

        Args:
            chosen: An action for each entry of ``rows``.
            rows: The indices of the rows that act. The other rows get action 0.
        """
        chosen = to_numpy(chosen)
        actions = np.zeros((self.count, *chosen.shape[1:]), chosen.dtype)
        actions[rows] = chosen
        shape = (self.env.num_envs, len(self.env.agents), *self.actions.space.shape)
        return self.actions.decode(actions.reshape(shape))

    def _by_row(self, values: Array) -> np.ndarray:
        """Arrange an entry of an info by row. A second axis of the team's size counts as agents."""
        has_agent_axis = tuple(values.shape[1:2]) == (len(self.env.agents),)
        return self.from_agents(values) if has_agent_axis else self.from_worlds(values)
