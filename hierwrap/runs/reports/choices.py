"""A planner's choices as a table, for the report and the terminal."""

from typing import Any

_HEADINGS = ["subgoal", "offered", "chosen", "reached", "mean steps"]


def choices_table(choices: dict[str, Any]) -> list[list[str]]:
    """Return a row of headings, and a row for each subgoal in a result's ``choices``."""
    keys = [heading.replace(" ", "_") for heading in _HEADINGS[1:]]
    rows = choices["subgoals"].items()
    return [_HEADINGS, *([name or "(none)", *(_cell(own[k]) for k in keys)] for name, own in rows)]


def choices_summary(choices: dict[str, Any]) -> str:
    """Return one line on all the decisions. Without ``reached=``, none counts as reached.

    >>> choices = {"chosen": 8, "mean_steps": 2.5, "reached": 0, "first_option_rate": None}
    >>> choices_summary(choices), choices_summary(choices | {"reached": 2})
    ('8, of 2.5 steps; none seen to be reached', '8, of 2.5 steps; 25% reached')
    """
    count, first = choices["chosen"], choices["first_option_rate"]
    share = f"{choices['reached'] / count:.0%}" if choices["reached"] else "none seen to be"
    line = f"{count:,}, of {choices['mean_steps']:.1f} steps; {share} reached"
    return line if first is None else f"{line}; the first option in {first:.0%}"


def _cell(value: float | None) -> str:
    return "" if value is None else f"{round(value, 1):,}"
