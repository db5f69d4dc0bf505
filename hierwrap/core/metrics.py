"""The user's own figures of an episode, from ``metrics=``, and a score of them, from ``score=``."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hierwrap.core.errors import InputError, quote
from hierwrap.core.functions import as_numbers, check_function
from hierwrap.core.scene import Info, Observation, Scene
from hierwrap.core.subgoals import places_of

EpisodeMetrics = Callable[[Observation, Info], Mapping[str, float]]
"""Returns an agent's figures by name, given its last observation and info of an episode."""

Score = Callable[[dict[str, float]], float]
"""Returns one number, given each metric's mean over some episodes."""


class MetricsTracker:
    """Reads each agent's metrics as its episode ends, and keeps them until its world is reset.

    Args:
        worlds: The number of worlds.
        metrics: ``(obs, info) -> dict`` of numbers.

    >>> tracker = MetricsTracker(1, metrics=lambda obs, info: {"coins": obs})
    >>> scene = Scene.from_views([[(1, {}), (4, {})]])  # the (obs, info) of two agents in a world
    >>> tracker.read(scene, agents=scene.present)
    >>> tracker.of_team(world=0)
    {'coins': 2.5}
    """

    def __init__(self, worlds: int, metrics: EpisodeMetrics | None) -> None:
        self._metrics = metrics
        self._names: list[str] | None = None
        # For each world, the metrics of the agents that have finished, by the agent's index.
        self._finished: list[dict[int, dict[str, float]]] = [{} for _ in range(worlds)]

    def begin(self, worlds: np.ndarray) -> None:
        """Start new episodes in some worlds, given as a boolean mask ``[worlds]``."""
        for world in np.flatnonzero(worlds):
            self._finished[world].clear()

    def read(self, scene: Scene, agents: np.ndarray) -> None:
        """Read the metrics of the agents in a mask, ``[worlds, agents]``, from their last scene."""
        if self._metrics is None or not agents.any():
            return
        places = places_of(agents)  # (world indices, agent indices)
        observations, infos = scene.views(places)
        for world, agent, obs, info in zip(*places, observations, infos, strict=True):
            self._finished[world][agent] = self._checked(self._metrics(obs, info))

    def of_team(self, world: int) -> dict[str, float]:
        """Return the metrics of a world's finished episode, as means over the agents that acted."""
        return mean_metrics(list(self._finished[world].values()))

    def _checked(self, answer: object) -> dict[str, float]:
        """Return a copy of the function's answer, with floats as its values."""
        if not isinstance(answer, Mapping):
            raise InputError(f"metrics gave {quote(answer)}. Return a dict of numbers by name.")
        if self._names is None:
            _check_names(list(answer))
            self._names = list(answer)
        differing = answer.keys() ^ set(self._names)
        if differing:
            raise InputError(
                f"metrics gave {quote(min(differing, key=str))} for only some episodes or agents. "
                "Return the same names every time, with 0 for what did not happen."
            )
        return {
            name: as_numbers(f"metrics[{quote(name)}]", [answer[name]]).item()
            for name in self._names
        }


def check_metrics_and_score(metrics: EpisodeMetrics | None, score: Score | None) -> None:
    """Refuse values of the arguments ``metrics`` and ``score`` that cannot work."""
    if metrics is not None:
        check_function("metrics", metrics)
    if score is not None:
        check_function("score", score)
        if metrics is None:
            raise InputError("score= is computed from the means of metrics. Give metrics= too.")


def mean_metrics(
    rows: Sequence[Mapping[str, float]], weights: Sequence[int] | None = None
) -> dict[str, float]:
    """Return each metric's mean over the rows that have it.

    Args:
        rows: The metrics of agents or of episodes, or the means of several episodes.
        weights: The number of episodes behind each row. The default is one.

    >>> mean_metrics([{"coins": 1.0}, {"coins": 5.0}], weights=[3, 1])
    {'coins': 2.0}
    """
    sums: dict[str, float] = {}
    counts: dict[str, int] = {}
    for row, weight in zip(rows, weights or [1] * len(rows), strict=True):
        for name, value in row.items():
            sums[name] = sums.get(name, 0.0) + weight * value
            counts[name] = counts.get(name, 0) + weight
    return {name: total / counts[name] for name, total in sums.items()}


def score_of(means: Mapping[str, float], score: Score) -> float:
    """Return what the user's function ``score`` makes of the metrics' means, as a finite float."""
    return as_numbers("score", [score(dict(means))]).item()


def metric_entries(
    means: dict[str, float], score: Score | None, prefix: str = ""
) -> dict[str, dict[str, float] | float]:
    """Return the entries ``metrics`` and ``score`` of a result or a log, as far as they exist.

    >>> metric_entries({"coins": 2.0}, score=lambda means: 10 * means["coins"], prefix="train_")
    {'train_metrics': {'coins': 2.0}, 'train_score': 20.0}
    """
    entries: dict[str, dict[str, float] | float] = {}
    if means:
        entries[f"{prefix}metrics"] = means
    if means and score is not None:
        entries[f"{prefix}score"] = score_of(means, score)
    return entries


def _check_names(names: list[object]) -> None:
    """Refuse names that a result could not store, or that a table could not show."""
    for name in names:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(
                f"metrics gave the name {quote(name)}. Name each metric with one line of text."
            )
