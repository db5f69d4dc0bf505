"""Describes the ``choices`` of a result: which subgoals a planner chose, and how they ended.

``chosen`` counts the decisions, ``reached`` those whose subgoal was reached, and ``mean_steps`` is
their mean length. ``subgoals`` has the same figures for the most chosen subgoals, and how often
each was ``offered`` as an option. ``first_option_rate`` is the share of the decisions with several
options that took the first, or ``None`` if none had several.
"""

from typing import Any

_HEADINGS = ["subgoal", "offered", "chosen", "reached", "mean steps"]


def choices_table(choices: dict[str, Any]) -> list[list[str]]:
    """Return a row of headings, and a row for each subgoal in a result's ``choices``."""
    keys = [heading.replace(" ", "_") for heading in _HEADINGS[1:]]
    table = [_HEADINGS]
    for subgoal, counts in choices["subgoals"].items():
        cells = [_cell(counts[key]) for key in keys]
        table.append([subgoal or "(none)", *cells])
    return table


def choices_summary(choices: dict[str, Any]) -> str:
    """Return one line with the number of decisions, their mean length and the share reached.

    Without a ``reached`` function no subgoal counts as reached, so a share of 0 names both causes.

    >>> choices = {"chosen": 8, "mean_steps": 2.5, "reached": 0, "first_option_rate": None}
    >>> choices_summary(choices), choices_summary(choices | {"reached": 2})
    ('8, of 2.5 steps; none reached, or no reached= given', '8, of 2.5 steps; 25% reached')
    """
    count = choices["chosen"]
    reached = "none reached, or no reached= given"
    if choices["reached"]:
        reached = f"{choices['reached'] / count:.0%} reached"
    summary = f"{count:,}, of {choices['mean_steps']:.1f} steps; {reached}"
    if choices["first_option_rate"] is not None:
        summary += f"; the first option in {choices['first_option_rate']:.0%}"
    return summary


def _cell(value: float | None) -> str:
    return "" if value is None else f"{round(value, 1):,}"
