"""The subgoals that a user's ``options`` function offers: their names, and a check on rules."""

from collections.abc import Callable, Iterable
from typing import Any

from hierwrap.core.abilities import HasSource, implements
from hierwrap.core.errors import InputError, quote
from hierwrap.core.functions import as_list
from hierwrap.core.parts import Planner
from hierwrap.core.scene import Info, Observation, Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.values import text_of, value_of

Options = Callable[[Observation, Info], Iterable[Subgoal]]

_MAX_LISTED = 12


def named_options(options: Options, situation: Situation) -> dict[str, Subgoal]:
    """Return the subgoals that are available in a situation, by the names that a planner sees.

    A name is the subgoal's text. Different subgoals that print alike are told apart by a number.

    >>> from hierwrap.core.scene import Scene
    >>> situation = Situation(Scene.from_views([[(0, {})]]), 0, 0, "agent", [], None)
    >>> named_options(lambda obs, info: [1, "1", "wait"], situation)
    {'1': 1, '1 (2)': '1', 'wait': 'wait'}
    """
    named: dict[str, Subgoal] = {}
    for option in as_list("options", options(situation.obs, situation.info)):
        text = text_of(option)
        name = text
        number = 1
        while name in named and value_of(named[name]) != value_of(option):
            number += 1
            name = numbered(text, number)
        named[name] = option
    return named


def numbered(text: str, number: int) -> str:
    """Return the name of the second, third, ... option that prints as ``text``."""
    return f"{text} ({number})"


class CheckedRule:
    """A rule that may answer only with options, like the planners that it is compared with.

    It forwards the rule's other attributes, such as a ``fingerprint``.

    Args:
        rule: A scripted planner.
        options: ``(obs, info) -> list``, the subgoals that are available in a state.
    """

    def __init__(self, rule: Planner, options: Options) -> None:
        self.rule = rule
        self._options = options
        # The name under which the rule's subgoals are reported, in ``info["subgoal_source"]``.
        self.source = rule.source if implements(rule, HasSource) else type(rule).__qualname__

    def __getattr__(self, name: str) -> Any:
        # A copy that is being unpickled has no ``rule`` yet.
        if name.startswith("_") or name == "rule":
            raise AttributeError(name)
        return getattr(self.rule, name)

    def plan(self, situations: Situations) -> list[Plan]:
        """Return the rule's plans as options, or raise an error that lists the options."""
        plans = list(self.rule.plan(situations))
        if len(plans) != len(situations):
            return plans  # the Hierarchy reports this mistake
        return list(map(self._as_options, plans, situations))

    def _as_options(self, plan: Plan, situation: Situation) -> Plan:
        """Return a plan with each subgoal replaced by the option that it stands for."""
        if plan is None:
            return None
        available = named_options(self._options, situation)
        option = _find_option(plan, available)
        if option is not None:
            # An option that is itself a list would be taken for a queue of several subgoals.
            return [option] if isinstance(option, list) else option
        if not isinstance(plan, list):
            raise _not_an_option(plan, available)
        queue = []
        for subgoal in plan:
            option = _find_option(subgoal, available)
            if option is None:
                raise _not_an_option(subgoal, available)
            queue.append(option)
        return queue


def _find_option(answer: Subgoal, available: dict[str, Subgoal]) -> Subgoal | None:
    """Return the option that a rule's answer stands for, or ``None`` if there is none.

    An equal option comes first. An option named by the answer's text also counts, if one of the
    two is a string: the answer ``"3"`` finds the option ``3``, and the other way round.
    """
    value = value_of(answer)
    for option in available.values():
        if value_of(option) == value:
            return option
    namesake = available.get(text_of(answer))
    return namesake if isinstance(answer, str) or isinstance(namesake, str) else None


def _not_an_option(answer: Subgoal, available: dict[str, Subgoal]) -> InputError:
    listed = [quote(option) for option in available.values()]
    if len(listed) > _MAX_LISTED:
        listed[_MAX_LISTED:] = ["..."]
    return InputError(
        f"rule gave {quote(answer)}, which is not an option here. The options are: "
        f"{', '.join(listed) or 'none'}. Return one of them, or None to let the fallback decide."
    )
