"""The rules under which ScienceWorld scores are published."""

from hierwrap.core.errors import check_choice
from hierwrap.envs.scienceworld.tasks import TOPICS
from hierwrap.envs.text.task import Protocol

_MULTI2_TOPICS = ("Electricity", "Measurement", "Classification")
_NOT_IN_GLIDER = ("inclined-plane", "mendelian", "measure-melting-point-unknown")
_MULTI2_TASKS = {
    task: topic for task, topic in TOPICS.items() if topic in _MULTI2_TOPICS or "lifespan" in task
}

PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("multi2", _MULTI2_TASKS, max_steps=100, mean_of_topics=True),
        Protocol(
            "multi2-random", _MULTI2_TASKS, max_steps=100, mean_of_topics=True, at_random=True
        ),
        Protocol(
            "multi2-all",
            {
                t: "The 7" if t.startswith(("find-", "lifespan-")) else "The other 23"
                for t in TOPICS
            },
            max_steps=50,
            max_moves=50,
            mean_of_episodes=True,
            at_random=True,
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
