"""A batch as a list of rows, which is how other libraries' vector environments see it."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.arrays import Array, is_tensor, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.features import feature_space


class Rows:
    """Has a row for each world if ``joint``, and else for each agent of each world in turn."""

    def __init__(self, env: BatchedSubgoalWrapper, joint: bool) -> None:
        if not hasattr(env, "agents") or not hasattr(env, "num_envs"):
            raise InputError(f"Expected a batch from hierwrap.batched_env, not {type(env)}.")
        self.env, self.joint = env, joint
        self.per_world = 1 if joint else len(env.agents)
        self.count = env.num_envs * self.per_world
        spaces = feature_space(env.observation_space), env.action_space
        self.observation_space, self.action_space = (
            batch_space(space, len(env.agents)) if joint else space for space in spaces
        )

    def own(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, agents, ...]`` by row."""
        values = to_numpy(values)
        return values if self.joint else values.reshape(self.count, *values.shape[2:])

    def shared(self, values: Array) -> np.ndarray:
        """Arrange ``[worlds, ...]`` by row."""
        return to_numpy(values).repeat(self.per_world, axis=0)

    def rewards(self, values: Array) -> np.ndarray:
        return self.own(values).mean(axis=1) if self.joint else self.own(values)

    def infos(self, info: Info, rows: np.ndarray) -> list[Info]:
        arrays = {k: v for k, v in info.items() if is_tensor(v) or isinstance(v, np.ndarray)}
        columns = {k: self._column(k, v)[rows] for k, v in arrays.items() if k != "final_state"}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def worlds(self, rows: np.ndarray) -> np.ndarray:
        """Return the mask of the worlds that these rows make up."""
        members = np.bincount(rows // self.per_world, minlength=self.env.num_envs)
        if (members % self.per_world).any():
            raise InputError(
                "A world's agents move together. Ask for a number of episodes "
                f"that is a multiple of the team's size, {self.per_world}."
            )
        return members > 0

    def actions(self, chosen: Any, rows: np.ndarray) -> np.ndarray:
        """Return ``[worlds, agents, ...]``, with zeros outside these rows."""
        chosen = to_numpy(chosen)
        actions = np.zeros((self.count, *chosen.shape[1:]), chosen.dtype)
        actions[rows] = chosen
        return actions if self.joint else actions.reshape(-1, self.per_world, *chosen.shape[1:])

    def _column(self, key: str, values: Array) -> np.ndarray:
        if key in ("env_reward", "subgoal_reward"):
            return self.rewards(values)
        return self.shared(values) if values.ndim == 1 else self.own(values)
