"""A planner's choices as a table, for the report and the terminal."""

from typing import Any

_HEADINGS = ["subgoal", "offered", "chosen", "reached", "mean steps"]


def choices_table(choices: dict[str, Any]) -> list[list[str]]:
    """Return a row of headings, and a row for each subgoal in a result's ``choices``."""
    keys = [heading.replace(" ", "_") for heading in _HEADINGS[1:]]
    rows = choices["subgoals"].items()
    return [_HEADINGS, *([name or "(none)", *(_cell(own[k]) for k in keys)] for name, own in rows)]


def choices_summary(choices: dict[str, Any]) -> str:
    """Return one line on all the decisions."""
    count, first = choices["chosen"], choices["first_option_rate"]
    line = (
        f"{count:,}, of {choices['mean_steps']:.1f} steps; {choices['reached'] / count:.0%} reached"
    )
    return line if first is None else f"{line}; the first option in {first:.0%}"


def _cell(value: float | None) -> str:
    return "" if value is None else f"{round(value, 1):,}"
