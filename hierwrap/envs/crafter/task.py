"""The entry point of ``HierCrafter-v0``, whose subgoals are Crafter's 22 achievements.

Nothing here knows a recipe, or where a thing is found. The shipped weights were trained on the
exact text of ``describe``.
"""

from collections.abc import Sequence
from typing import Any

import hierwrap
from hierwrap.envs.crafter.flat import CrafterEnv
from hierwrap.envs.crafter.scores import achievements, crafter_score

_VITALS = ("health", "food", "drink", "energy")
_NIGHT = 0.5  # of the daylight


def events(obs: object, info: dict[str, Any]) -> dict[str, int]:
    """Return a counter for each achievement.

    A material's counter is the amount in the inventory, and not how much was ever collected. So
    an executor that is asked for stone gains nothing by placing one and collecting it again.

    >>> counts = {"collect_wood": 3, "collect_drink": 2}
    >>> events(None, {"achievements": counts, "inventory": {"wood": 1, "drink": 9}})
    {'collect wood': 1, 'collect drink': 2}
    """
    counters = {}
    for name, count in info["achievements"].items():
        material = name.removeprefix("collect_")
        is_material = material in info["inventory"] and material not in _VITALS
        counters[_in_words(name)] = info["inventory"][material] if is_material else count
    return counters


def describe(obs: object, info: dict[str, Any]) -> str:
    """Return the agent's vitals, its inventory, what it sees, and its missing achievements."""
    inventory = info["inventory"]
    vitals = [f"{name} {inventory[name]}" for name in _VITALS]
    items = [
        f"{_in_words(name)} {amount}"
        for name, amount in inventory.items()
        if amount and name not in _VITALS
    ]
    missing = [_in_words(name) for name, count in info["achievements"].items() if not count]
    lines = [
        f"It is {'night' if info['daylight'] < _NIGHT else 'day'}. {_sentences(vitals)}",
        f"You hold: {_sentences(items)}",
        f"You see: {_sentences(info['nearby'])}",
        f"Not done yet: {_sentences(missing)}",
    ]
    return "\n".join(lines)


def make(
    planner: Any = "hf:google/flan-t5-small",
    observation: str = "symbolic",
    render_mode: str | None = None,
    **parts: Any,
) -> hierwrap.SubgoalWrapper:
    """Return Crafter, whose results have the 22 achievement rates and the Crafter score.

    Args:
        planner: What gives the subgoals, as for ``SubgoalWrapper``.
        observation: ``"symbolic"`` is a vector about the agent's own 9 × 7 view, its inventory and
            its achievements. ``"pixels"`` is the benchmark's picture, ``[64, 64, 3]``.
        render_mode: ``"rgb_array"`` draws the screen, which has no effect on the episode.
        **parts: The other arguments of ``SubgoalWrapper``.

    >>> obs, info = make(planner="none").reset(seed=0)
    >>> info["achievements"]["collect_wood"]
    0
    """
    arguments: dict[str, Any] = {
        "describe": describe,
        "events": events,
        "metrics": achievements,
        "score": crafter_score,
    }
    arguments.update(parts)
    return hierwrap.SubgoalWrapper(CrafterEnv(observation, render_mode), planner, **arguments)


def _in_words(name: str) -> str:
    return name.replace("_", " ")


def _sentences(phrases: Sequence[str]) -> str:
    return f"{'. '.join(phrases) or 'nothing'}."
