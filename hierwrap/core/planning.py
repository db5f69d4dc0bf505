"""One call of a planner by the Hierarchy: how it is asked, and what is made of its answer."""

from collections.abc import Sequence
from typing import Any

from hierwrap.core.abilities import (
    CountsCacheHits,
    CountsCalls,
    CountsRejections,
    CountsTokens,
    HasSource,
    implements,
)
from hierwrap.core.errors import PlannerError
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Exchange, Planner, StudentPlanner, TranscribingPlanner
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan, are_texts


class PlannerCall:
    """A Planner that asks another planner once, and checks the form of its answer.

    Args:
        planner: The planner to ask.
        teacher: A listener's teacher, if there is one. It has been asked already.
        teacher_plans: The teacher's answer for each of the situations that ``plan`` will get.
        wants_exchanges: Whether to keep the planner's exchanges with its language model.

    Attributes:
        exchanges: Those exchanges, after ``plan``.
    """

    def __init__(
        self,
        planner: Planner,
        teacher: Planner | None = None,
        teacher_plans: Sequence[Plan] | None = None,
        wants_exchanges: bool = False,
    ) -> None:
        self._planner = planner
        self._teacher = teacher
        self._teacher_plans = teacher_plans
        self._wants_exchanges = wants_exchanges
        self.exchanges: list[Exchange] = []

    def plan(self, situations: Situations) -> list[Plan]:
        """Return one plan for each situation. An empty list of subgoals counts as no answer."""
        plans = list(self._call(situations))
        if len(plans) != len(situations):
            raise PlannerError(
                f"{name_of(self._planner)}.plan returned {len(plans)} plans for {len(situations)} "
                "situations. Return one for each: a subgoal, a list of subgoals, or None."
            )
        if are_texts(plans):
            return plans
        return [None if isinstance(plan, list) and not plan else plan for plan in plans]

    def _call(self, situations: Situations) -> Sequence[Plan]:
        planner = self._planner
        if self._teacher_plans is not None:
            if planner is self._teacher:
                return self._teacher_plans
            if implements(planner, StudentPlanner):
                return planner.plan_from_teacher(situations, list(self._teacher_plans))
        if self._wants_exchanges and implements(planner, TranscribingPlanner):
            plans, self.exchanges = planner.plan_and_transcribe(situations)
            return plans
        return self._planner.plan(situations)


def source_of(planner: Planner) -> str:
    """Return a planner's name in ``info["subgoal_source"]``."""
    return planner.source if implements(planner, HasSource) else name_of(planner)


def costs_of(planner: Planner | None) -> dict[str, Any]:
    """Return a planner's running counts. ``tokens`` is there only if a server has counted any.

    >>> costs_of(None)
    {'calls': 0, 'cache_hits': 0, 'rejected': 0}
    """
    costs: dict[str, Any] = {
        "calls": planner.calls if implements(planner, CountsCalls) else 0,
        "cache_hits": planner.cache_hits if implements(planner, CountsCacheHits) else 0,
        "rejected": planner.rejected if implements(planner, CountsRejections) else 0,
    }
    if implements(planner, CountsTokens):
        costs["tokens"] = planner.tokens
    return costs
