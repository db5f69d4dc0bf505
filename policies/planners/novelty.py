"""A planner's exploration bonus, for events that few episodes have had.

An *event* is a rise of one of the counters of ``events=``. Without those, it is a subgoal that was
reached. The second log of wood in an episode is another *milestone* than the first, so the bonus
leads along chains in which something is needed several times.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from hierwrap.policies.training import State

_RARE = 0.05
"""A milestone earns the whole bonus while no more than this share of the episodes has had it."""


class Novelty:
    """Counts the episodes that had each milestone, and values a milestone by its rarity.

    The bonus for the k-th time that an event happens in an episode is ``min(1, 0.05 / p) / k²``,
    where p is the share of episodes in which it happened k times. So repeating an event without
    end earns little, and less the more often that has been done.

    >>> novelty = Novelty()
    >>> novelty.bonus("agent", ["wood"]), novelty.bonus("agent", ["wood"])
    (1.0, 0.25)
    >>> novelty.end_episode("agent")
    >>> novelty.bonus("agent", ["wood"]), novelty.bonus("agent", ["stone"])
    (0.05, 1.0)
    """

    def __init__(self) -> None:
        self._episodes = 0
        self._episodes_with: Counter[tuple[str, int]] = Counter()
        self._running: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        """How often each event has happened in each agent's unfinished episode."""

    def bonus(self, agent: Hashable, events: Iterable[str]) -> float:
        """Add some events to an agent's episode, and return the sum of their bonuses."""
        total = 0.0
        for event in events:
            self._running[agent][event] += 1
            times = self._running[agent][event]
            share = self._episodes_with[event, times] / max(self._episodes, 1)
            total += _RARE / max(share, _RARE) / times**2
        return total

    def end_episode(self, agent: Hashable) -> None:
        """Count the milestones of an agent's episode."""
        self._episodes += 1
        for event, count in self._running.pop(agent, Counter()).items():
            self._episodes_with.update((event, times + 1) for times in range(count))

    def end_all_episodes(self) -> None:
        """Count the unfinished episodes too, as an epoch's end cuts them off."""
        for agent in list(self._running):
            self.end_episode(agent)

    def state_dict(self) -> State:
        milestones = [[*milestone, count] for milestone, count in self._episodes_with.items()]
        return {"episodes": self._episodes, "milestones": milestones}

    def load_state_dict(self, state: State) -> None:
        self._episodes = state["episodes"]
        self._episodes_with = Counter(
            {(event, times): count for event, times, count in state["milestones"]}
        )
