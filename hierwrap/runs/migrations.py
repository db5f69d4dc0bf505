"""Reads what earlier releases stored, so that the rest of the code knows today's formats alone."""

from typing import Any

KEYS_SINCE_FORMAT_2 = ("deterministic", "episode_seeds")
"""The keys of a config that a resumed run keeps as it began, unless they are given."""

# A run stores every key, and a config that a person writes has few of these.
_KEYS_OF_EVERY_STORED_CONFIG = {"planner", "seed", "device", "threads", "pictures", "summary"}
_EXECUTORS_OF_FORMAT_1 = {
    *("qmix", "vdn", "independent-q", "independent-ppo", "mappo", "sb3-ppo", "dqn", "sac"),
}


def config_from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    """Return a config's table with what format 1 implied, if a run stored it.

    Such a run drew 64-bit seeds, and was evaluated on its executor's likeliest actions.
    """
    if not table.keys() >= _KEYS_OF_EVERY_STORED_CONFIG:
        return table
    # A user's own Tianshou policy acted as it chose to, so the dev episodes decide for it now.
    is_built_in = table.get("executor") in _EXECUTORS_OF_FORMAT_1
    return {"deterministic": is_built_in or "auto", "episode_seeds": "64-bit", **table}
