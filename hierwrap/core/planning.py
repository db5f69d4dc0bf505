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
        teacher: The planner that labels each decision within ``hierarchy.listen(teacher=...)``.
            It may keep a memory or draw random numbers, so it is not asked a second time. If it
            is ``planner`` itself, ``teacher_plans`` is the answer.
        teacher_plans: The teacher's answer for each of the situations that ``plan`` will get.
            A ``StudentPlanner``, which builds on a teacher's answers, is given them too.
        wants_exchanges: Whether to keep the prompts and replies of the planner's language model.

    Attributes:
        exchanges: Those prompts and replies, after ``plan``. It is empty if none were kept.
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
        """Return a plan for each situation: a subgoal, a list of them, or ``None`` for no answer.

        An empty list of subgoals becomes ``None``.
        """
        plans = list(self._call(situations))
        if len(plans) != len(situations):
            raise PlannerError(
                f"{name_of(self._planner)}.plan returned {len(plans)} plans for {len(situations)} "
                "situations. Return one for each: a subgoal, a list of subgoals, or None."
            )
        if are_texts(plans):  # Plain strings are the usual case, and skip the slower loop below.
            return plans
        return [None if isinstance(plan, list) and not plan else plan for plan in plans]

    def _call(self, situations: Situations) -> Sequence[Plan]:
        """Return the planner's unchecked answers, reusing the teacher's where that is possible."""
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
    """Return a planner's running counts. A count that the planner does not keep is 0.

    Returns:
        ``calls`` counts the prompts that its model answered, ``cache_hits`` those that a cache
        answered, and ``rejected`` the replies that failed verification. A planner that counts a
        server's billed tokens also has ``tokens``, which may be ``None``.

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
