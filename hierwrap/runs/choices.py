"""The entry ``choices`` of a result, which tells what a planner chose and what came of it."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hierwrap.core.decisions import Decision
from hierwrap.core.episodes import Episode
from hierwrap.core.errors import quote
from hierwrap.core.subgoals import Ending

_MAX_SUBGOALS = 30
_FEWEST_DECISIONS_FOR_A_HABIT = 8
_NEARLY_ALWAYS = 0.98
_SCRIPTED = ("rule", "first")  # these may repeat one choice by design, so get no warning


def describe_choices(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return ``{"choices": ...}`` for a result, or ``{}`` if the episodes hold no decision.

    It warns if the planner seems to ignore its prompt.
    """
    # An episode pairs each decision with the step at which it was made.
    decisions = [timed.decision for episode in episodes for timed in episode.decisions]
    if not decisions:
        return {}

    by_subgoal: defaultdict[str, list[Decision]] = defaultdict(list)
    offers = Counter[str]()
    for decision in decisions:
        by_subgoal[decision.text].append(decision)
        offers.update(decision.options)
    # The most chosen come first. The second sort is stable, so ties stay in alphabetical order.
    names = sorted({*by_subgoal, *offers})
    names.sort(key=lambda name: len(by_subgoal[name]), reverse=True)
    subgoals = {
        name: {"offered": offers[name], **_outcomes(by_subgoal[name])}
        for name in names[:_MAX_SUBGOALS]
    }

    # A decision's choice is the index of its subgoal among the options, or None if it is not one.
    # With a single option, the choice shows no preference.
    real_choices = [decision for decision in decisions if len(decision.options) > 1]
    unscripted = [decision for decision in real_choices if decision.source not in _SCRIPTED]
    warning = _habit_warning(unscripted)
    if warning is not None:
        warnings.warn(warning, stacklevel=2)
    choices = {
        **_outcomes(decisions),
        "first_option_rate": _mean([decision.choice == 0 for decision in real_choices]),
        "warning": warning,
        "subgoals": subgoals,
    }
    return {"choices": choices}


def _outcomes(decisions: Sequence[Decision]) -> dict[str, Any]:
    return {
        "chosen": len(decisions),
        "reached": sum(decision.ending == Ending.REACHED for decision in decisions),
        "mean_steps": _mean([decision.steps for decision in decisions]),
    }


def _habit_warning(decisions: Sequence[Decision]) -> str | None:
    """Return a warning if nearly every decision took the first option, or one same subgoal."""
    habits = Counter({"the first option": sum(decision.choice == 0 for decision in decisions)})
    habits.update(quote(decision.text) for decision in decisions if decision.choice is not None)
    habit, count = habits.most_common(1)[0]
    if len(decisions) < _FEWEST_DECISIONS_FOR_A_HABIT or count < _NEARLY_ALWAYS * len(decisions):
        return None
    return (
        f"The planner took {habit} {count:,} times in {len(decisions):,}, so it seems to ignore "
        "its prompt. Check it with 'hierwrap compare', or train with --tune-planner."
    )


def _mean(values: Sequence[float]) -> float | None:
    return round(float(np.mean(values)), 4) if values else None
