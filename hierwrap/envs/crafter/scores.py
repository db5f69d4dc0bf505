"""Crafter's 22 achievements as the metrics of an episode, and the benchmark's score of them."""

import math
from collections.abc import Mapping
from typing import Any


def achievements(obs: object, info: dict[str, Any]) -> dict[str, float]:
    """Return 1.0 for each achievement that the episode has unlocked, and 0.0 for each other.

    >>> achievements(None, {"achievements": {"collect_wood": 3, "eat_cow": 0}})
    {'collect_wood': 1.0, 'eat_cow': 0.0}
    """
    return {name: float(count > 0) for name, count in info["achievements"].items()}


def crafter_score(rates: Mapping[str, float]) -> float:
    """Return the score from 0 to 100, exp(mean(ln(1 + rate in percent))) − 1 (Hafner, 2022).

    Args:
        rates: For each achievement, the share of the episodes that unlocked it, from 0 to 1.

    >>> round(crafter_score({"collect_wood": 0.99, "eat_cow": 0.0}), 6)
    9.0
    """
    logarithms = [math.log1p(100 * rate) for rate in rates.values()]
    return math.expm1(sum(logarithms) / len(logarithms))
