"""A result's figures by task, by topic and in total, each with a confidence interval.

The intervals show how a figure would vary over other episodes of the same tasks, played by the same
agent, and not how it would vary over training seeds. A success rate has Wilson's 95% interval,
which errs on the wide side for a mean of unlike tasks. The other figures have 95% percentile
bootstraps that redraw episodes within each task (Agarwal et al., 2021). A *topic* is a set of
related tasks.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hierwrap.core.episodes import Episode
from hierwrap.core.metrics import Score, mean_metrics, score_of
from hierwrap.envs.text.task import EvalProtocol

Figures = Mapping[str, Sequence[float]]
"""Each episode's value of each figure, by the figure's name."""

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2**22  # Resampling in chunks of this many episodes limits the memory used.
_INTERVAL_NAMES = {"score": "score_interval", "mean_return": "return_interval"}
_NORMAL_QUANTILE = 1.959964  # of 97.5%


def tabulate(protocol: EvalProtocol, episodes: Iterable[Episode]) -> dict[str, Any]:
    """Return the entries ``total``, ``topics`` and ``tasks`` of a text environment's result."""
    scores: dict[str, list[int]] = {task: [] for task in protocol.tasks}
    for episode in sorted(episodes, key=lambda episode: episode.variation):
        step_scores = [step.score for step in (episode.start, *episode.steps)]
        scores[episode.task].append(protocol.score(step_scores))

    rng = np.random.default_rng(0)
    tasks = {}
    tasks_by_topic = defaultdict(list)
    for task, task_scores in scores.items():
        if task_scores:
            successes = [score == 100 for score in task_scores]
            tasks[task] = _bootstrap({"score": task_scores, "success_rate": successes}, rng)
            tasks_by_topic[protocol.topics[task]].append(tasks[task])

    by_episode = protocol.mean_of_episodes
    topics = {topic: _average(parts, by_episode) for topic, parts in tasks_by_topic.items()}
    parts_of_total = topics if protocol.mean_of_topics else tasks
    return {
        "total": _average(list(parts_of_total.values()), by_episode).row(),
        "topics": {name: means.row() for name, means in topics.items()},
        "tasks": {name: means.row() for name, means in tasks.items()},
    }


def tabulate_one_task(
    task: str, episodes: Sequence[Episode], score: Score | None = None
) -> dict[str, Any]:
    """Return the entries ``total`` and ``tasks`` of a numeric environment's result.

    Args:
        score: The user's function of the metrics' means. It is applied to each resample's means.
    """
    figures: dict[str, Sequence[float]] = {}
    if all(episode.success is not None for episode in episodes):
        figures["success_rate"] = [bool(episode.success) for episode in episodes]
    figures["mean_return"] = [episode.total_return for episode in episodes]
    means = _bootstrap(figures, np.random.default_rng(0))
    metric_means = _bootstrap_metrics(episodes)
    if score is not None and metric_means:
        resamples = np.transpose(list(metric_means.values())).tolist()  # [1 + resamples, metrics]
        named = [dict(zip(metric_means, values, strict=True)) for values in resamples]
        means.by_figure["score"] = np.array([score_of(values, score) for values in named])
    row = means.row()
    return {"total": row, "tasks": {task: row}}


def tabulate_metrics(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return a result's entries ``metrics`` and ``metrics_intervals``, if there are any metrics.

    Every episode has the same weight, whatever its task.
    """
    intervals = {
        name: np.percentile(means[1:], [2.5, 97.5]).tolist()
        for name, means in _bootstrap_metrics(episodes).items()
    }
    if not intervals:
        return {}
    means = mean_metrics([episode.metrics for episode in episodes])
    return {"metrics": {name: means[name] for name in intervals}, "metrics_intervals": intervals}


def wilson_interval(rate: float, episodes: float) -> list[float]:
    """Return the 95% score interval of a success rate (Wilson, 1927).

    A bootstrap would claim certainty whenever all the episodes were won, or all were lost.

    >>> wilson_interval(1.0, episodes=10)
    [0.7225, 1.0]
    """
    shrinkage = _NORMAL_QUANTILE**2 / episodes
    centre = rate + shrinkage / 2
    half_width = math.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4)
    ends = np.array([centre - half_width, centre + half_width]) / (1 + shrinkage)
    return ends.clip(0, 1).round(4).tolist()


def _bootstrap_metrics(episodes: Sequence[Episode]) -> dict[str, np.ndarray]:
    """Return the means, ``[1 + resamples]``, of each metric that all the episodes have."""
    figures = {
        name: [episode.metrics[name] for episode in episodes]
        for name in episodes[0].metrics
        if all(name in episode.metrics for episode in episodes)
    }
    return _bootstrap(figures, np.random.default_rng(0)).by_figure if figures else {}


class _Means(NamedTuple):
    """The figures of a task, a topic or a whole protocol.

    Attributes:
        by_figure: The means, ``[1 + resamples]``: of the real episodes, then of each resample.
        effective_episodes: How many episodes of equal weight would give as precise a mean
            (Kish, 1965). That is fewer than ``episodes`` if the weights differ.
    """

    by_figure: dict[str, np.ndarray]
    episodes: int
    effective_episodes: float

    def row(self) -> dict[str, Any]:
        """Return the number of episodes, and each figure's mean and 95% interval."""
        row: dict[str, Any] = {"episodes": self.episodes}
        for name, means in self.by_figure.items():
            row[name] = means[0].round(4).item()
            if name == "success_rate":
                row["success_interval"] = wilson_interval(means[0], self.effective_episodes)
            else:
                row[_INTERVAL_NAMES[name]] = np.percentile(means[1:], [2.5, 97.5]).round(4).tolist()
        return row


def _bootstrap(figures: Figures, rng: np.random.Generator) -> _Means:
    """Return each figure's mean over the episodes, and over resamples drawn with replacement."""
    values = np.array(list(figures.values()), float)  # [figures, episodes]
    episodes = values.shape[1]
    means = [values.mean(axis=1, keepdims=True)]
    resamples_at_once = max(1, _DRAWS_AT_ONCE // episodes)
    for done in range(0, _RESAMPLES, resamples_at_once):
        resamples = min(resamples_at_once, _RESAMPLES - done)
        drawn = rng.choice(episodes, (resamples, episodes))
        means.append(np.array([row[drawn].mean(axis=1) for row in values]))  # [figures, resamples]
    return _Means(dict(zip(figures, np.hstack(means), strict=True)), episodes, episodes)


def _average(parts: Sequence[_Means], by_episode: bool) -> _Means:
    """Return the mean of some tasks or topics, weighted by their sizes if ``by_episode``."""
    counts = [part.episodes for part in parts]
    weights = np.array(counts) if by_episode else np.ones(len(parts))
    by_figure = {}
    for name in parts[0].by_figure:
        means = [part.by_figure[name] for part in parts]
        by_figure[name] = np.average(means, axis=0, weights=weights)
    shares = weights / weights.sum()
    effective_episodes = 1 / np.sum(shares**2 / [part.effective_episodes for part in parts])
    return _Means(by_figure, sum(counts), effective_episodes)
