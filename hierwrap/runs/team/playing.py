"""Plays one episode in each world, so that short episodes are not over-counted."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info

Episode = dict[str, Any]


class Watcher(Protocol):
    """Follows some episodes. ``worlds`` is the mask of those still playing."""

    def before(self, worlds: np.ndarray) -> None:
        """Look at the environment just before a step."""

    def after(self, worlds: np.ndarray, actions: Array, info: Info) -> None:
        """Note that step's outcome."""


def play(
    env: BatchedSubgoalWrapper,
    executor: Callable[[Tree], Array],
    seed: int,
    count: int,
    watchers: Sequence[Watcher] = (),
) -> list[Episode]:
    """Play ``count`` episodes, seeded ``seed``, ``seed + 1``, ... Watchers see the first batch."""
    episodes: list[Episode] = []
    while (done := len(episodes)) < count:
        worlds = np.arange(env.num_envs) < count - done
        episodes += _play_batch(env, executor, seed + done, worlds, () if done else watchers)
    return episodes


def summarise(episodes: Sequence[Episode]) -> dict[str, float]:
    return {
        "success_rate": float(np.mean([episode["success"] for episode in episodes])),
        "mean_return": float(np.mean([episode["return"] for episode in episodes])),
    }


def _play_batch(
    env: BatchedSubgoalWrapper,
    executor: Callable[[Tree], Array],
    seed: int,
    worlds: np.ndarray,
    watchers: Sequence[Watcher],
) -> list[Episode]:
    obs, _ = env.reset(seed=seed, options={"reset_mask": worlds})
    if hasattr(executor, "reset"):
        executor.reset()
    playing, won = worlds.copy(), np.zeros_like(worlds)
    returns, steps = np.zeros(env.num_envs), np.zeros(env.num_envs, int)
    while playing.any():
        for watcher in watchers:
            watcher.before(playing)
        actions = executor(obs)
        obs, _, terminated, truncated, info = env.step(actions, worlds=playing, autoreset=False)
        for watcher in watchers:
            watcher.after(playing, actions, info)
        returns += playing * to_numpy(info["env_reward"]).mean(axis=1)
        steps += playing
        won = np.where(playing, to_numpy(info["is_success"]), won)
        playing = playing & ~to_numpy(terminated | truncated)
    return [
        {"seed": seed + w, "success": bool(won[w]), "return": returns[w], "steps": int(steps[w])}
        for w in np.flatnonzero(worlds).tolist()
    ]
