"""Team assignment: one planner chooses for a whole team, agent by agent.

An *assignment* maps some of a team's agents to subgoals. The user's function ``forbid`` says which
assignments are not allowed. A *turn* plans for one agent, in all the worlds where it needs a plan.
"""

import numpy as np

from hierwrap.core.parts import Planner
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.translators import AssignmentTranslator


class AssignmentPlanner:
    """Asks another planner about one agent of each world at a time, and enforces ``forbid``.

    The Hierarchy calls ``plan`` once for each turn, and gives out those subgoals
    before the next turn. So each agent's prompt shows what its teammates were given before it.

    Args:
        planner: The planner that chooses.
        translator: Knows which assignments are forbidden.

    >>> import hierwrap, pettingzoo
    >>> env = hierwrap.ParallelSubgoalWrapper(
    ...     pettingzoo.make("parallel", "classic/rps-v2"),
    ...     planner="first",
    ...     describe=lambda obs, info: "A new round.",
    ...     options=lambda obs, info: ["copy", "beat"],
    ...     forbid=lambda assignment: len(set(assignment.values())) < len(assignment),
    ... )
    >>> [obs["subgoal"] for obs in env.reset(seed=0)[0].values()]
    ['copy', 'beat']
    """

    def __init__(self, planner: Planner, translator: AssignmentTranslator) -> None:
        self.planner = planner
        self.translator = translator

    def split_into_turns(self, situations: Situations) -> list[Situations]:
        """Return the situations of the first agent of all worlds, then of the second, and so on."""
        return [situations[situations.agents == agent] for agent in np.unique(situations.agents)]

    def plan(self, situations: Situations) -> list[Plan]:
        """Return the plans of one turn. A forbidden plan becomes ``None``, for the fallback."""
        plans = self.planner.plan(situations)
        return [
            None if self.translator.forbids(plan, situation) else plan
            for plan, situation in zip(plans, situations, strict=True)
        ]
