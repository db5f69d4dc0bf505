"""Scores by task and by topic, with confidence intervals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.task import EvalProtocol

_RESAMPLES = 2000


def tabulate(protocol: EvalProtocol, episodes: Iterable[Episode]) -> dict[str, Any]:
    """Return the rows ``total``, ``topics`` and ``tasks``.

    Intervals are 95% percentile bootstraps that redraw episodes within each task (Agarwal et al.,
    2021), so they speak of other variations of these same tasks.
    """
    scores: dict[str, list[int]] = {task: [] for task in protocol.tasks}
    for episode in sorted(episodes, key=lambda episode: episode.variation):
        scores[episode.task].append(
            protocol.score([s.score for s in (episode.start, *episode.steps)])
        )
    rng = np.random.default_rng(0)
    tasks = {task: _Estimate.of(own, rng) for task, own in scores.items() if own}
    members, pooled = defaultdict(list), protocol.mean_of_episodes
    for task, estimate in tasks.items():
        members[protocol.topics[task]].append(estimate)
    topics = {topic: _Estimate.mean(own, pooled) for topic, own in members.items()}
    total = _Estimate.mean(list((topics if protocol.mean_of_topics else tasks).values()), pooled)
    return {
        "total": total.row(),
        "topics": {name: estimate.row() for name, estimate in topics.items()},
        "tasks": {name: estimate.row() for name, estimate in tasks.items()},
    }


def knows_success(verdicts: Sequence[Mapping[str, Any]]) -> bool:
    """Return whether the episodes that score 100 are all the successes, and no others.

    An environment may state success only at its last step, or only when it is won. Once any
    episode has such a signal, an episode without one is therefore a failure.

    >>> unsure = {"success": None, "has_signal": False}
    >>> knows_success([unsure]), knows_success([unsure, {"success": True, "has_signal": True}])
    (False, True)
    """
    inferred = [verdict["success"] for verdict in verdicts if not verdict["has_signal"]]
    if len(inferred) < len(verdicts):
        return not any(inferred)
    return None not in inferred


class _Estimate(NamedTuple):
    """A mean score and success rate, ``[2, 1 + resamples]``: as played, and then as redrawn."""

    means: np.ndarray
    episodes: int

    @classmethod
    def of(cls, scores: Sequence[int], rng: np.random.Generator) -> "_Estimate":
        draws = np.vstack([scores, rng.choice(scores, (_RESAMPLES, len(scores)))])
        return cls(np.stack([draws, draws == 100]).mean(axis=-1), len(scores))

    @classmethod
    def mean(cls, parts: Sequence["_Estimate"], pooled: bool) -> "_Estimate":
        counts = [part.episodes for part in parts]
        means = np.average([p.means for p in parts], axis=0, weights=counts if pooled else None)
        return cls(means, sum(counts))

    def row(self) -> dict[str, Any]:
        score, success = self.means[:, 0].round(4).tolist()
        intervals = np.percentile(self.means[:, 1:], [2.5, 97.5], axis=1).T.round(4).tolist()
        return {
            "episodes": self.episodes,
            "score": score,
            "score_interval": intervals[0],
            "success_rate": success,
            "success_interval": intervals[1],
        }
