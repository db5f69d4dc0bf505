"""The rules under which ScienceWorld scores are published."""

from collections.abc import Mapping
from dataclasses import dataclass

from hierwrap.core.errors import check_choice
from hierwrap.envs.scienceworld.tasks import TOPICS


@dataclass(frozen=True)
class Protocol:
    """Which episodes are played, and how they are scored. Success is always a score of 100.

    Args:
        topics: The topic of each task.
        variations: How many of a task's first variations in the split are played.
        max_steps: The most actions in an episode.
        max_moves: The most simulated time; ``wait`` takes ten moves, and looking none.
        failure_keeps_score: Whether a failed task keeps its last score, instead of counting 0.
        mean_of_topics: Whether the total is a mean over topics, instead of over tasks.

    >>> protocol = find_protocol("multi2")
    >>> len(protocol.tasks), protocol.score([0, 25, -100]), PROTOCOLS["swiftsage"].score([25, -100])
    (14, 0, 25)
    """

    name: str
    topics: Mapping[str, str]
    max_steps: int
    max_moves: int | None = None
    variations: int = 10
    simplifications: str = ""
    failure_keeps_score: bool = False
    mean_of_topics: bool = False

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.topics)

    def score(self, scores: list[int]) -> int:
        """Return an episode's score from the simulator's scores, first to last."""
        counted = [score for score in scores if score >= 0] if self.failure_keeps_score else scores
        return max(0, counted[-1]) if counted else 0


_MULTI2_TOPICS = ("Electricity", "Measurement", "Classification")
_NOT_IN_GLIDER = ("inclined-plane", "mendelian", "measure-melting-point-unknown")

PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol(
            "multi2",
            {t: topic for t, topic in TOPICS.items() if topic in _MULTI2_TOPICS or "lifespan" in t},
            max_steps=100,
            mean_of_topics=True,
        ),
        Protocol(
            "glider",
            {t: topic for t, topic in TOPICS.items() if not t.startswith(_NOT_IN_GLIDER)},
            max_steps=50,
        ),
        Protocol(
            "swiftsage",
            TOPICS,
            max_steps=200,
            max_moves=100,
            simplifications="easy",
            failure_keeps_score=True,
        ),
    ]
}


def find_protocol(name: str) -> Protocol:
    check_choice("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
