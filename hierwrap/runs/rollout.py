"""The one loop that plays episodes: for evaluation, pictures, teaching and datasets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.executors import Executor, FunctionExecutor

Episode = dict[str, Any]


class Start(NamedTuple):
    """How an episode is reset."""

    seed: int | None = None
    options: Info | None = None


class Step(NamedTuple):
    """A batch just after a step, or after a reset, in which case ``actions`` is ``None``.

    Attributes:
        worlds: The mask of the worlds that took part.
        episodes: For each world, the index of its episode's ``Start``.
        finished: The mask of the worlds whose episodes ended with it.
    """

    worlds: np.ndarray
    episodes: np.ndarray
    actions: Tree
    obs: Tree
    info: Info
    finished: np.ndarray


def rollout(
    batch: BatchedSubgoalWrapper, executor: Executor | Callable[..., Any], starts: Iterable[Start]
) -> Iterator[Step]:
    """Play an episode to its end for each start. A world that finishes takes the next start.

    The executor's info has ``"acting"``, the mask of the worlds whose actions will be used.
    """
    executor, waiting = FunctionExecutor(executor), enumerate(starts)
    playing, episodes = np.zeros(batch.num_envs, bool), np.full(batch.num_envs, -1)
    while True:
        if begun := dict(zip(np.flatnonzero(~playing).tolist(), waiting, strict=False)):
            seeds: list[Any] = [None] * batch.num_envs
            options, episodes = seeds.copy(), episodes.copy()
            for world, (episodes[world], start) in begun.items():
                seeds[world], options[world] = start.seed, start.options or {}
            obs, info = batch.reset(seed=seeds, options=options)
            executor.reset(worlds := np.isin(range(batch.num_envs), list(begun)))
            playing = playing | worlds
            yield Step(worlds, episodes, None, obs, info, np.zeros_like(worlds))
        if not playing.any():
            return
        actions = executor(obs, info | {"acting": playing})
        obs, _, terminated, truncated, info = batch.step(actions, worlds=playing, autoreset=False)
        finished = playing & to_numpy(terminated | truncated)
        yield Step(playing, episodes, actions, obs, info, finished)
        playing = playing & ~finished


def play(
    batch: BatchedSubgoalWrapper,
    executor: Executor | Callable[..., Any],
    seed: int,
    count: int,
    watchers: Sequence[Callable[[Step], None]] = (),
) -> list[Episode]:
    """Return the outcomes of ``count`` episodes, seeded ``seed``, ``seed + 1``, ...

    Their ``success`` is ``None`` if the environment never tells success from failure.
    """
    returns, lengths, wins = np.zeros(count), np.zeros(count, int), np.zeros(count, bool)
    for step in rollout(batch, executor, map(Start, range(seed, seed + count))):
        for watcher in watchers:
            watcher(step)
        if step.actions is not None:
            own = step.episodes[step.worlds]
            returns[own] += to_numpy(step.info["env_reward"]).mean(axis=1)[step.worlds]
            lengths[own] += 1
            wins[own] = batch.success.teams()[step.worlds]
    successes = wins.tolist() if batch.success.has_signal else [None] * count
    return [
        {"seed": seed + i, "success": successes[i], "return": returns[i], "steps": int(lengths[i])}
        for i in range(count)
    ]


def summarise(episodes: Sequence[Episode]) -> dict[str, Any]:
    successes = [episode["success"] for episode in episodes]
    return {
        "success_rate": None if None in successes else float(np.mean(successes)),
        "mean_return": float(np.mean([episode["return"] for episode in episodes])),
    }
