"""A batch as a Tianshou vector environment."""

from typing import Any

import numpy as np
from tianshou.data import Batch
from tianshou.env import BaseVectorEnv

from hierwrap.core.arrays import Tree
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.features import action_mask, features, state_features
from hierwrap.wrappers.rows import Rows


class TianshouEnv(BaseVectorEnv):
    """Observations have ``obs``, ``state`` and, where actions can be masked, ``mask``.

    It has no workers: all worlds are stepped in one call.
    """

    def __init__(self, env: BatchedSubgoalWrapper, joint: bool, infos: bool) -> None:
        self.batch, self._rows, self._with_infos = env, Rows(env, joint), infos
        self.env_num, self.is_async, self.is_closed = self._rows.count, False, False
        self._next_seed: int | None = None

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        owner = self._rows if key in ("observation_space", "action_space") else self.batch
        return [getattr(owner, key)] * len(self._ids(id))

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        setattr(self.batch, key, value)

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the next reset, and the sampling of random actions."""
        self._next_seed = seed
        self._rows.action_space.seed(seed)
        return [seed] * self.env_num

    def reset(self, env_id: Any = None, *, seed: int | None = None) -> tuple[Batch, np.ndarray]:
        rows = self._ids(env_id)
        seed, self._next_seed = self._next_seed if seed is None else seed, None
        obs, info = self.batch.reset(seed=seed, options={"reset_mask": self._rows.worlds(rows)})
        return self._observe(obs, rows), self._inform(info, rows)

    def step(self, action: Any, id: Any = None) -> tuple[Any, ...]:
        rows, layout = self._ids(id), self._rows
        obs, reward, terminated, truncated, info = self.batch.step(
            layout.actions(action, rows), worlds=layout.worlds(rows), autoreset=False
        )
        outcome = layout.rewards(reward), layout.shared(terminated), layout.shared(truncated)
        return self._observe(obs, rows), *(part[rows] for part in outcome), self._inform(info, rows)

    def render(self) -> list[Any]:
        return [self.batch.render(world) for world in range(self.batch.num_envs)]

    def close(self) -> None:
        self.batch.close()
        self.is_closed = True

    def _ids(self, ids: Any) -> np.ndarray:
        return np.asarray(self._wrap_id(ids))

    def _observe(self, obs: Tree, rows: np.ndarray) -> Batch:
        seen, mask = features(self.batch.observation_space, obs), action_mask(obs)
        state = self._rows.shared(state_features(self.batch, seen))
        batch = Batch(obs=self._rows.own(seen)[rows], state=state[rows])
        if mask is not None:
            batch.mask = self._rows.own(mask)[rows]
        return batch

    def _inform(self, info: Info, rows: np.ndarray) -> np.ndarray:
        if not self._with_infos:
            return np.zeros(len(rows), object)
        return np.array(self._rows.infos(info, rows))
