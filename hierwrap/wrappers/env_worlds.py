"""Gymnasium or PettingZoo environments as flat Worlds, whose values stay Python objects."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.scene import Scene
from hierwrap.core.trees import objects
from hierwrap.wrappers.actions import split_done
from hierwrap.wrappers.pools import LocalPool, WorkerPool
from hierwrap.wrappers.world import Transition, as_world


class EnvWorlds:
    """Observations, infos and actions are arrays of objects, ``[world, agent]``.

    Args:
        first: The environment whose agents and spaces all have.
        pool: All the environments. The default holds the first alone.

    Attributes:
        terminated, truncated: Each agent's own flags, at its world's last step.
        playing, declared: Who will act again, and who ended a text action with ``[done]``.
        successes: Each agent's ``is_success`` at that step, or ``None``.
    """

    def __init__(self, first: Any, pool: LocalPool | WorkerPool | None = None) -> None:
        self.first, self.pool = as_world(first), pool or LocalPool({0: first})
        self.num_envs = len(self.pool)
        self.agents: Sequence[Hashable] = self.first.agents
        self.metadata = getattr(first, "metadata", {"render_modes": []})
        self.render_mode = getattr(first, "render_mode", None)
        shape = self.num_envs, len(self.agents)
        self._obs, self._infos = np.full((2, *shape), None, object)
        self.successes = np.full(shape, None, object)
        self._flags, self.declared = np.zeros((4, *shape), bool), np.zeros(shape, bool)
        self._takes_text = any(isinstance(s, gym.spaces.Text) for _, s in self.first.spaces)

    # One array holds the four flags, so that a step stores them in one assignment.
    terminated = property(lambda self: self._flags[0])
    truncated = property(lambda self: self._flags[1])
    playing = property(lambda self: self._flags[2])
    _present = property(lambda self: self._flags[3])

    def reset(self, worlds: np.ndarray, seed: int | None, options: Sequence[Any] = ()) -> Any:
        calls = {
            w: (None if seed is None else seed + w, (options and options[w]) or None)
            for w in np.flatnonzero(worlds).tolist()
        }
        self._store(worlds, self.pool.map("reset", calls))
        return self._obs, self._infos

    def step(self, actions: Any, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        worlds = np.ones(self.num_envs, bool) if worlds is None else worlds
        if self._takes_text:
            actions, declared = np.frompyfunc(split_done, 1, 2)(actions)
            self.declared = declared.astype(bool) & worlds[:, None]
        rows = actions.tolist()
        calls = {world: (rows[world],) for world in np.flatnonzero(worlds).tolist()}
        rewards = self._store(worlds, self.pool.map("step", calls))
        over = worlds & ~(self.playing & ~(self.terminated | self.truncated)).any(axis=1)
        truncated = over & self.truncated.any(axis=1)
        return self._obs, rewards, over & ~truncated, truncated, self._infos

    def scene(self, obs: Any, info: Any) -> Scene:
        return Scene(self._obs, self._infos, self._present.copy())

    def each(self, method: str, worlds: Iterable[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of ``World`` on some worlds, and return its results."""
        return self.pool.map(method, dict.fromkeys(worlds, args), **kwargs)

    def close(self) -> None:
        self.pool.close()
        if isinstance(self.pool, WorkerPool):  # the first is then no part of it
            self.first.env.close()

    def _store(self, worlds: np.ndarray, transitions: list[Transition]) -> np.ndarray:
        """Keep what the worlds in a mask gave, and return all worlds' rewards."""
        all_rewards = np.zeros(self.playing.shape)
        if transitions:
            columns = ([*chain(*rows)] for rows in zip(*transitions, strict=True))
            obs, infos, successes, *numbers = columns
            shape, rows = (len(transitions), len(self.agents)), np.flatnonzero(worlds)
            self._obs, self._infos = self._obs.copy(), self._infos.copy()  # scenes keep the old
            self._obs[rows] = objects(obs).reshape(shape)
            self._infos[rows] = objects(infos).reshape(shape)
            self.successes[rows] = objects(successes).reshape(shape)
            all_rewards[rows] = np.array(numbers[0], float).reshape(shape)
            flags = np.array([*numbers[1:], [info is not None for info in infos]], bool)
            flags[1] &= ~flags[0]
            self._flags[:, rows] = flags.reshape(4, *shape)
        return all_rewards
