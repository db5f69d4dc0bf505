"""The evaluation protocols under which papers publish ScienceWorld scores.

Multi², Glider and SwiftSage are published language agents, and each protocol is named after the one
whose evaluation it follows. ``docs/environments/scienceworld.md`` lists the differences.
"""

from dataclasses import dataclass

from hierwrap.core.errors import check_choice
from hierwrap.envs.scienceworld.tasks import TOPICS
from hierwrap.envs.text.task import EvalProtocol


@dataclass(frozen=True)
class ScienceWorldProtocol(EvalProtocol):
    """An `EvalProtocol` that also sets up the simulator.

    The inherited arguments begin with a name, and a dict from each task that is played to the topic
    under which it is reported. By default, the first 10 variations of each task are played, a
    failed episode scores 0, and the total is a mean over tasks. ``at_random`` plays a fixed random
    draw of variations instead, and ``failure_keeps_score`` gives a failed episode its last score.
    ``mean_of_topics`` and ``mean_of_episodes`` make the total a mean over topics or over episodes.

    Args:
        max_moves: The most simulated time in an episode, or ``None`` for no limit. A *move* is a
            tick of the simulator's clock: ``wait`` takes about ten, and looking around takes none.
            The inherited ``max_steps`` counts the agent's actions instead.
        simplifications: The simulator's aids, such as ``"easy"``.
    """

    max_moves: int | None = None
    simplifications: str = ""


_MULTI2_TOPICS = ("Electricity", "Measurement", "Classification")
_MULTI2_TASKS = {
    task: topic for task, topic in TOPICS.items() if topic in _MULTI2_TOPICS or "lifespan" in task
}
# "multi2-all" reports the 7 "find-" and "lifespan-" tasks as one topic, and the rest as another.
_MULTI2_GROUPS = {
    task: "The 7" if task.startswith(("find-", "lifespan-")) else "The other 23" for task in TOPICS
}
_NOT_IN_GLIDER = ("inclined-plane", "mendelian", "measure-melting-point-unknown")
_GLIDER_TASKS = {
    task: topic for task, topic in TOPICS.items() if not task.startswith(_NOT_IN_GLIDER)
}

_ALL = [
    ScienceWorldProtocol("multi2", _MULTI2_TASKS, max_steps=100, mean_of_topics=True),
    ScienceWorldProtocol(
        "multi2-random", _MULTI2_TASKS, max_steps=100, mean_of_topics=True, at_random=True
    ),
    ScienceWorldProtocol(
        "multi2-all",
        _MULTI2_GROUPS,
        max_steps=50,
        max_moves=50,
        mean_of_episodes=True,
        at_random=True,
    ),
    ScienceWorldProtocol("glider", _GLIDER_TASKS, max_steps=50),
    ScienceWorldProtocol(
        "swiftsage",
        TOPICS,
        max_steps=200,
        max_moves=100,
        simplifications="easy",
        failure_keeps_score=True,
    ),
]
PROTOCOLS = {protocol.name: protocol for protocol in _ALL}


def find_protocol(name: str) -> ScienceWorldProtocol:
    """Return the protocol of a name.

    >>> find_protocol("swiftsage").simplifications
    'easy'
    """
    check_choice("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
