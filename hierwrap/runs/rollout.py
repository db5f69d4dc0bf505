"""The loops in which an executor plays: whole episodes, or a fixed number of steps.

Evaluation, pictures, teaching and text datasets all play through them, with text and numeric
environments alike.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.decisions import Decision
from hierwrap.core.episodes import Episode, Step, TimedDecision
from hierwrap.core.metrics import Score, mean_metrics, metric_entries
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.executors import Executor, FunctionExecutor
from hierwrap.wrappers.planner_env import PlannerBatch

ExecutorLike = Executor | Callable[..., Tree]
"""An Executor, or a function from a batch's observations to its actions."""


class Start(NamedTuple):
    """The arguments of the reset that starts an episode."""

    seed: int | None = None
    options: Info | None = None


class BatchStep(NamedTuple):
    """A batch just after a step, or just after a reset, in which case ``actions`` is ``None``.

    Attributes:
        worlds: The boolean mask of the worlds that took part, ``[worlds]``.
        episodes: For each world, the index of its episode among the starts, or -1 before its first.
        finished: The boolean mask of the worlds whose episodes have just ended, ``[worlds]``.
        decisions: The decisions that have just been made, if they are kept.
    """

    worlds: np.ndarray
    episodes: np.ndarray
    actions: Tree
    obs: Tree
    info: Info
    finished: np.ndarray
    decisions: Sequence[Decision] = ()


Watcher = Callable[[BatchStep], None]
"""A callback that sees every step and every reset of a batch."""


def rollout(
    batch: BatchedSubgoalWrapper | PlannerBatch, executor: ExecutorLike, starts: Iterable[Start]
) -> Iterator[BatchStep]:
    """Play an episode to its end for each start. A world that finishes takes the next start.

    A `BatchStep` is yielded after every reset and after every step.

    The executor's info has ``"acting"``, the mask of the worlds whose actions will be used.
    """
    actor = FunctionExecutor(executor)
    waiting = enumerate(starts)
    playing = np.zeros(batch.num_envs, bool)
    episodes = np.full(batch.num_envs, -1)
    while True:
        idle_worlds = np.flatnonzero(~playing).tolist()
        # The worlds come first, so that zip takes no start for which there is no idle world.
        new_episodes = list(zip(idle_worlds, waiting, strict=False))
        if new_episodes:
            seeds: list[int | None] = [None] * batch.num_envs
            options: list[Info | None] = [None] * batch.num_envs  # None leaves a world as it is
            starting = np.zeros(batch.num_envs, bool)
            episodes = episodes.copy()  # the steps that were yielded keep the old array
            for world, (index, start) in new_episodes:
                seeds[world] = start.seed
                options[world] = start.options or {}
                starting[world] = True
                episodes[world] = index
            obs, info = batch.reset(seed=seeds, options=options)
            actor.reset(starting)
            playing = playing | starting
            yield BatchStep(
                starting,
                episodes,
                actions=None,
                obs=obs,
                info=info,
                finished=np.zeros_like(starting),
            )
        if not playing.any():
            return

        actions = actor(obs, {**info, "acting": playing})
        obs, _, terminated, truncated, info = batch.step(actions, worlds=playing, autoreset=False)
        finished = playing & to_numpy(terminated | truncated)
        yield BatchStep(playing, episodes, actions, obs, info, finished)
        playing = playing & ~finished


def play_episodes(
    batch: BatchedSubgoalWrapper,
    executor: ExecutorLike,
    starts: Iterable[Start],
    watchers: Sequence[Watcher] = (),
    *,
    keep_decisions: bool = False,
    keep_exchanges: bool = False,
) -> Iterator[Episode]:
    """Yield each episode as it ends, with the index of its start as its ``variation``.

    A yielded episode holds its success, return, length and metrics, but no steps. Text and numeric
    steps are stored differently, so a watcher must record them if they are needed.

    Args:
        watchers: Called with every step and reset of the batch.
        keep_decisions: Whether the episodes, and the watchers, get the decisions.
        keep_exchanges: Whether the decisions hold the language model's prompts and replies.
    """
    returns = np.zeros(batch.num_envs)
    lengths = np.zeros(batch.num_envs, int)
    decisions: dict[int, list[TimedDecision]] = {}
    new_decisions: list[Decision] = []
    with contextlib.ExitStack() as stack:
        if keep_decisions:
            listen = batch.hierarchy.listen(on_open=new_decisions.append, exchanges=keep_exchanges)
            stack.enter_context(listen)

        for step in rollout(batch, executor, starts):
            if step.actions is not None:
                # The mean over the agents turns [worlds, agents] into [worlds].
                team_rewards = to_numpy(step.info["env_reward"]).mean(axis=1)
                returns[step.worlds] += team_rewards[step.worlds]
                lengths[step.worlds] += 1
            for decision in new_decisions:
                timed = TimedDecision(int(lengths[decision.world]), decision)
                decisions.setdefault(decision.world, []).append(timed)
            for watcher in watchers:
                watcher(step._replace(decisions=tuple(new_decisions)))
            new_decisions.clear()

            for world in np.flatnonzero(step.finished).tolist():
                yield Episode(
                    task="",
                    variation=int(step.episodes[world]),
                    kind="played",
                    description="",
                    start=Step("", ""),
                    steps=(),
                    success=bool(batch.success.teams()[world]),
                    total_return=float(returns[world]),
                    length=int(lengths[world]),
                    decisions=tuple(decisions.pop(world, ())),
                    metrics=batch.metrics.of_team(world),
                )
                returns[world] = 0
                lengths[world] = 0


def play(
    batch: BatchedSubgoalWrapper,
    executor: ExecutorLike,
    seed: int,
    count: int,
    watchers: Sequence[Watcher] = (),
    *,
    keep_decisions: bool = False,
    keep_exchanges: bool = False,
) -> list[Episode]:
    """Return ``count`` episodes, in the order of their seeds ``seed``, ``seed + 1``, ...

    The other arguments are those of ``play_episodes``.
    """
    starts = map(Start, range(seed, seed + count))
    played = play_episodes(
        batch,
        executor,
        starts,
        watchers,
        keep_decisions=keep_decisions,
        keep_exchanges=keep_exchanges,
    )
    in_order = sorted(played, key=lambda episode: episode.variation)
    # An environment may state success only when it is won, so any episode's signal counts for all.
    has_signal = batch.success.has_signal
    return [
        dataclasses.replace(
            episode,
            variation=seed + episode.variation,
            success=episode.success if has_signal else None,
        )
        for episode in in_order
    ]


def play_steps(
    batch: BatchedSubgoalWrapper,
    executor: ExecutorLike,
    seed: int,
    steps: int,
    on_step: Callable[[int], object] = lambda steps_done: None,
) -> None:
    """Reset a batch, and let every world make a number of steps, for a listener to learn from.

    Nothing is returned: a caller collects the decisions with ``hierarchy.listen``. A world whose
    episode ends starts another one in the same step, as it does in training.
    """
    actor = FunctionExecutor(executor)
    obs, info = batch.reset(seed=seed)
    for step in range(steps):
        obs, _, terminated, truncated, info = batch.step(actor(obs, info))
        actor.reset(terminated | truncated)
        on_step(step + 1)


def summarise(episodes: Sequence[Episode], score: Score | None = None) -> dict[str, Any]:
    """Return the episodes' ``success_rate``, which may be ``None``, and their ``mean_return``.

    If the episodes have ``metrics``, their means are added, and so is the ``score`` of those.
    """
    successes = [episode.success for episode in episodes]
    return {
        "success_rate": None if None in successes else sum(map(bool, successes)) / len(episodes),
        "mean_return": float(np.mean([episode.total_return for episode in episodes])),
        **metric_entries(mean_metrics([episode.metrics for episode in episodes]), score),
    }
