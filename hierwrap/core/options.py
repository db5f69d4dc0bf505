"""The options that a user's function offers: their names, and a rule that keeps to them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from hierwrap.core.errors import InputError, quote
from hierwrap.core.functions import as_list
from hierwrap.core.parts import Planner
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.values import text_of, value_of

Options = Callable[[Any, dict[str, Any]], Iterable[Subgoal]]

_MAX_LISTED = 12


def named_options(options: Options, situation: Situation) -> dict[str, Subgoal]:
    """Return the subgoals that are available in a situation, by the names that a planner sees.

    A name is the subgoal's text. Different subgoals that print alike are told apart by a number.
    """
    named: dict[str, Subgoal] = {}
    for option in as_list("options", options(situation.obs, situation.info)):
        text = text_of(option)
        name = text
        numbers = itertools.count(2)
        while name in named and value_of(named[name]) != value_of(option):
            name = numbered(text, next(numbers))
        named[name] = option
    return named


def numbered(text: str, number: int) -> str:
    """Return the name of the second, third, ... option that prints as ``text``."""
    return f"{text} ({number})"


class CheckedRule:
    """A rule that may answer only with options, like the planners that it is compared with.

    It has the rule's own attributes, such as a ``fingerprint``.
    """

    def __init__(self, rule: Planner, options: Options) -> None:
        self._rule = rule
        self._options = options
        self.source = getattr(rule, "source", type(rule).__qualname__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._rule, name)

    def plan(self, situations: Situations) -> list[Plan]:
        plans = list(self._rule.plan(situations))
        if len(plans) != len(situations):
            return plans  # the Hierarchy names this mistake
        return list(map(self._check, plans, situations))

    def _check(self, plan: Plan, situation: Situation) -> Plan:
        if plan is None:
            return None
        available = named_options(self._options, situation)
        option = _find(plan, available)
        if option is not None:
            return [option] if isinstance(option, list) else option  # a bare list is a queue
        if not isinstance(plan, list):
            raise _no_option(plan, available)
        queue = []
        for subgoal in plan:
            queue.append(_find(subgoal, available))
            if queue[-1] is None:
                raise _no_option(subgoal, available)
        return queue


def _find(answer: Subgoal, available: dict[str, Subgoal]) -> Subgoal | None:
    """Return the option that equals an answer, or else the one that the answer names."""
    value = value_of(answer)
    for option in available.values():
        if value_of(option) == value:
            return option
    namesake = available.get(text_of(answer))
    return namesake if isinstance(answer, str) or isinstance(namesake, str) else None


def _no_option(answer: Subgoal, available: dict[str, Subgoal]) -> InputError:
    listed = [quote(option) for option in available.values()]
    if len(listed) > _MAX_LISTED:
        listed[_MAX_LISTED:] = ["..."]
    return InputError(
        f"rule gave {quote(answer)}, which is not an option here. The options are: "
        f"{', '.join(listed) or 'none'}. Return one of them, or None to let the fallback decide."
    )
