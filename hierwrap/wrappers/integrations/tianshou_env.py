"""A batch as a Tianshou vector environment."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from tianshou.data import Batch
from tianshou.env import BaseVectorEnv

from hierwrap.core.arrays import Tree
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.integrations.rows import Rows


class TianshouEnv(BaseVectorEnv):
    """Steps all worlds in one call.

    Args:
        extras: What an observation holds beside ``obs``: the ``"state"``, and the ``"mask"`` where
            there is one. Without any, it is a plain array.
    """

    def __init__(
        self, rows: Rows, infos: bool, extras: Collection[str] = ("state", "mask")
    ) -> None:
        self.batch, self._rows, self._with_infos, self._extras = rows.env, rows, infos, extras
        self.env_num, self.is_async, self.is_closed = rows.count, False, False
        self._next_seeds: Any = None

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        if key in ("observation_space", "action_space"):
            return [getattr(self._rows, key)] * len(self._ids(id))
        return self._rows.attributes.get(key, self._rows.worlds(self._ids(id)))

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        self._rows.attributes.set(key, value, self._rows.worlds(self._ids(id)))

    def seed(self, seed: Any = None) -> list[Any]:
        """Seed the next reset, and random actions. Of a list, a world takes its first row's."""
        is_list = isinstance(seed, Sequence | np.ndarray)
        seeds = list(seed) if is_list else [seed] * self.env_num
        self._next_seeds = seeds[:: self._rows.per_world] if is_list else seed
        self._rows.action_space.seed(None if seeds[0] is None else int(seeds[0]))
        return seeds

    def reset(
        self, env_id: Any = None, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Any, np.ndarray]:
        rows = self._ids(env_id)
        seed, self._next_seeds = self._next_seeds if seed is None else seed, None
        options = (options or {}) | {"reset_mask": self._rows.world_mask(rows)}
        obs, info = self.batch.reset(seed=seed, options=options)
        return self._observe(obs, info, rows), self._make_info(info, rows)

    def step(self, action: Any, id: Any = None) -> tuple[Any, ...]:
        rows, layout = self._ids(id), self._rows
        obs, reward, terminated, truncated, info = self.batch.step(
            layout.decode(action, rows), worlds=layout.world_mask(rows), autoreset=False
        )
        outcome = layout.rewards(reward), *layout.endings(terminated, truncated, info)
        own = (part[rows] for part in outcome)
        return self._observe(obs, info, rows), *own, self._make_info(info, rows)

    def render(self, **kwargs: Any) -> list[Any]:
        return self._rows.attributes.call("render", range(self.batch.num_envs), **kwargs)

    def close(self) -> None:
        self.batch.close()
        self.is_closed = True

    def _ids(self, ids: Any) -> np.ndarray:
        return np.asarray(self._wrap_id(ids))

    def _observe(self, obs: Tree, info: Info, rows: np.ndarray) -> Batch | np.ndarray:
        features = self._rows.features(obs)
        parts = {"obs": self._rows.own(features)[rows]}
        if "state" in self._extras:
            state = self._rows.features.state(self.batch, features)
            parts["state"] = self._rows.shared(state)[rows]
        if "mask" in self._extras and (masks := self._rows.masks(obs, info)) is not None:
            parts["mask"] = masks[rows]
        return Batch(parts) if self._extras else parts["obs"]

    def _make_info(self, info: Info, rows: np.ndarray) -> np.ndarray:
        if not self._with_infos:
            return np.zeros(len(rows), object)
        infos = self._rows.infos(info)
        return np.array([infos[row] | {"env_id": row} for row in rows])
