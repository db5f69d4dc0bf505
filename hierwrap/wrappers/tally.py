"""Counts what happens in a batch of worlds while an executor trains in it."""

from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.metrics import Score, mean_metrics, metric_entries


class Tally:
    """The returns and metrics of the episodes that have ended, and the subgoals reached.

    Args:
        can_be_reached: Whether anything tells that a subgoal is reached.
        score: The user's function of the metrics' means, if there is one.

    >>> tally = Tally(worlds=2, can_be_reached=True)
    >>> both, first = np.array([True, True]), np.array([True, False])
    >>> tally.add_rewards(both, rewards=np.array([[3.0], [5.0]]), finished=first)
    >>> tally.add_ended_subgoals(reached=np.array([True, False]))
    >>> tally.figures()
    {'train_episodes': 1, 'train_return': 3.0, 'subgoals_reached': 0.5}
    """

    def __init__(self, worlds: int, can_be_reached: bool, score: Score | None = None) -> None:
        self._score = score
        self._metrics: list[dict[str, float]] = []
        self._can_be_reached = can_be_reached
        self._running_returns = np.zeros(worlds)
        self._sum_of_returns = 0.0
        self._episodes = 0
        self._ended_subgoals = 0
        self._reached_subgoals = 0

    def begin(self, worlds: np.ndarray) -> None:
        """Start new episodes in the worlds of a mask. An unfinished episode is not counted."""
        self._running_returns[worlds] = 0

    def add_rewards(self, worlds: np.ndarray, rewards: Array, finished: np.ndarray) -> None:
        """Count a step of the worlds in a mask.

        Args:
            rewards: The environment's rewards, ``[world, agent]``. A team's reward is their mean.
            finished: The mask of the worlds whose episodes have just ended.
        """
        self._running_returns[worlds] += to_numpy(rewards).mean(axis=1)[worlds]
        self._sum_of_returns += float(self._running_returns[finished].sum())
        self._episodes += int(finished.sum())

    def add_metrics(self, metrics: dict[str, float]) -> None:
        """Count the metrics of an episode that has just ended."""
        self._metrics.append(metrics)

    def add_ended_subgoals(self, reached: np.ndarray) -> None:
        """Count the subgoals that have just ended, given whether each was reached."""
        if self._can_be_reached:
            self._ended_subgoals += len(reached)
            self._reached_subgoals += int(reached.sum())

    def figures(self) -> dict[str, Any]:
        """Return entries for ``metrics.jsonl``. An unknown figure is ``None``, or is absent."""
        ended = self._ended_subgoals
        return {
            "train_episodes": self._episodes,
            "train_return": self._sum_of_returns / self._episodes if self._episodes else None,
            "subgoals_reached": self._reached_subgoals / ended if ended else None,
            **metric_entries(mean_metrics(self._metrics), self._score, prefix="train_"),
        }
