"""A batch as a Tianshou vector environment.

A *row* is one of its environments: one agent of one world, or a world's whole team. ``Batch`` in
this module is Tianshou's container of arrays, while ``self.batch`` is the batch of worlds.

``Rows`` converts between the two layouts. Its ``features`` flattens each agent's observation into a
vector. ``from_agents`` and ``from_worlds`` arrange ``[worlds, agents, ...]`` and ``[worlds, ...]``
by row. The *state* is the environment's global state, or else all its agents' features joined.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from tianshou.data import Batch
from tianshou.env import BaseVectorEnv

from hierwrap.core.arrays import Array, Tree
from hierwrap.wrappers.batch import Info, Seeds
from hierwrap.wrappers.integrations.rows import Rows

RowIds = int | Sequence[int] | np.ndarray | None
"""One row, several rows, or ``None`` for all."""


class TianshouEnv(BaseVectorEnv):
    """Gives Tianshou's collector a batch, whose worlds all step in one call.

    Args:
        rows: The batch, and its layout as rows.
        infos: Whether to pass infos on. Tianshou's collector is quicker without them.
        extras: What an observation holds beside ``obs``: the ``"state"``, and the ``"mask"`` where
            there is one. Without any, it is a plain array.
    """

    def __init__(
        self, rows: Rows, infos: bool, extras: Collection[str] = ("state", "mask")
    ) -> None:
        # The base class's constructor would start a worker for each row.
        self.env_num = rows.count
        self.is_async = False
        self.is_closed = False
        self.batch = rows.env
        self._rows = rows
        self._with_infos = infos
        self._extras = extras
        self._next_seeds: Seeds = None

    def get_env_attr(self, key: str, id: RowIds = None) -> list[Any]:
        rows = self._ids(id)
        if key == "observation_space":
            return [self._rows.observation_space] * len(rows)
        if key == "action_space":
            return [self._rows.action_space] * len(rows)
        return self._rows.attributes.get(key, self._rows.worlds(rows))

    def set_env_attr(self, key: str, value: Any, id: RowIds = None) -> None:
        self._rows.attributes.set(key, value, self._rows.worlds(self._ids(id)))

    def seed(self, seed: int | Sequence[int] | np.ndarray | None = None) -> list[Any]:
        """Seed the next reset and the action space, and return a seed for each row.

        Given a list with a seed for each row, a world takes the seed of its first row.
        """
        seeds: list[Any]
        if isinstance(seed, Sequence | np.ndarray):
            seeds = list(seed)
            self._next_seeds = seeds[:: self._rows.per_world]
        else:
            seeds = [seed] * self.env_num
            self._next_seeds = seed
        self._rows.action_space.seed(None if seeds[0] is None else int(seeds[0]))
        return seeds

    def reset(
        self, env_id: RowIds = None, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Batch | np.ndarray, np.ndarray]:
        rows = self._ids(env_id)
        seeds = self._next_seeds if seed is None else seed
        self._next_seeds = None
        options = (options or {}) | {"reset_mask": self._rows.world_mask(rows)}
        obs, info = self.batch.reset(seed=seeds, options=options)
        return self._observe(obs, info, rows), self._make_info(info, rows)

    def step(self, action: Array, id: RowIds = None) -> tuple[Any, ...]:
        rows = self._ids(id)
        actions = self._rows.decode(action, rows)
        worlds = self._rows.world_mask(rows)
        obs, reward, terminated, truncated, info = self.batch.step(
            actions, worlds=worlds, autoreset=False
        )
        terminated, truncated = self._rows.endings(terminated, truncated, info)
        return (
            self._observe(obs, info, rows),
            self._rows.rewards(reward)[rows],
            terminated[rows],
            truncated[rows],
            self._make_info(info, rows),
        )

    def render(self, **kwargs: Any) -> list[Any]:
        return self._rows.attributes.call("render", range(self.batch.num_envs), **kwargs)

    def close(self) -> None:
        self.batch.close()
        self.is_closed = True

    def _ids(self, ids: RowIds) -> np.ndarray:
        """Return an array of row indices."""
        return np.asarray(self._wrap_id(ids))

    def _observe(self, obs: Tree, info: Info, rows: np.ndarray) -> Batch | np.ndarray:
        """Return the features of the rows with these indices, and any extras."""
        features = self._rows.features(obs)
        parts = {"obs": self._rows.from_agents(features)[rows]}
        if "state" in self._extras:
            state = self._rows.features.state(self.batch, features)
            parts["state"] = self._rows.from_worlds(state)[rows]
        masks = self._rows.masks(obs, info) if "mask" in self._extras else None
        if masks is not None:
            parts["mask"] = masks[rows]
        return Batch(parts) if self._extras else parts["obs"]

    def _make_info(self, info: Info, rows: np.ndarray) -> np.ndarray:
        """Return the infos of the rows with these indices, or placeholders if infos are off."""
        if not self._with_infos:
            return np.zeros(len(rows), object)
        infos = self._rows.infos(info)
        return np.array([infos[row] | {"env_id": row} for row in rows])
