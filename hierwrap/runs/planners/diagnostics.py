"""Tells whether a planner does anything: what it chose, and what came of it."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import quote
from hierwrap.core.subgoals import Ending

_MAX_SUBGOALS = 30
_LEAST_CHOICES, _NEARLY_ALWAYS = 8, 0.98


def summarise_decisions(decisions: Sequence[Decision]) -> dict[str, Any]:
    """Return the entry ``choices`` of a result, and warn if the planner ignores its prompt.

    ``first_option_rate`` is over the decisions that had several options. Free text has none.
    """
    by_subgoal: dict[str, list[Decision]] = {}
    offers = Counter(option for decision in decisions for option in decision.options)
    for decision in decisions:
        by_subgoal.setdefault(decision.text, []).append(decision)
    names = sorted(by_subgoal | offers, key=lambda name: -len(by_subgoal.get(name, ())))
    free = [d for d in decisions if len(d.options) > 1]
    if warning := _ignores_prompt([d for d in free if d.source != "rule"]):
        warnings.warn(warning, stacklevel=2)
    return _outcomes(decisions) | {
        "first_option_rate": _mean([decision.choice == 0 for decision in free]),
        "warning": warning,
        "subgoals": {
            name: {"offered": offers[name], **_outcomes(by_subgoal.get(name, []))}
            for name in names[:_MAX_SUBGOALS]
        },
    }


def _outcomes(decisions: Sequence[Decision]) -> dict[str, Any]:
    return {
        "chosen": len(decisions),
        "reached": sum(decision.ending == Ending.REACHED for decision in decisions),
        "mean_steps": _mean([decision.steps for decision in decisions]),
    }


def _ignores_prompt(decisions: Sequence[Decision]) -> str | None:
    habits = Counter({"the first option": sum(decision.choice == 0 for decision in decisions)})
    habits.update(quote(d.text) for d in decisions if d.choice is not None)
    habit, count = habits.most_common(1)[0]
    if len(decisions) < _LEAST_CHOICES or count < _NEARLY_ALWAYS * len(decisions):
        return None
    return (
        f"The planner took {habit} {count:,} times in {len(decisions):,}, so it seems to ignore "
        "its prompt. Check it with 'hierwrap compare', or train with --tune-planner."
    )


def _mean(values: Sequence[float]) -> float | None:
    return round(float(np.mean(values)), 4) if values else None
