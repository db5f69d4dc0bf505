"""A planner's exploration bonuses: `Novelty` for policy gradients, `Rarity` for ``event-values``.

An *event* is a rise of one of the counters of ``events=``. Without those, it is a subgoal that was
reached.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import torch
from torch import Tensor

from hierwrap.core.decisions import Decision
from hierwrap.core.subgoals import Ending
from hierwrap.policies.training import State

_FAMILIAR = 20
"""An event is new until this many episodes have had it."""
_REPEAT_BONUS = 0.125
_REPEAT_DECAY = 0.7

_RECENT_EPISODES = 300
_SMALLEST_RATE = 0.01
_RARITY_BONUS = 0.5
_RARITY_REPEAT_BONUS = 0.1
_RARITY_REPEAT_DECAY = 0.8


class Novelty:
    """Values an event by how late it was discovered, which is a sign of how deep it lies.

    The first time that an event happens in an episode, it earns d / n. Here n is the number of
    episodes so far, and d is how many it took until 20 of them had had the event. So easy events
    soon earn next to nothing, and the planner hurries to the deepest one that it knows.

    The next link of a chain may need several easy things. So the k-th time that an event happens
    in an episode also earns 0.125 · 0.7^(k − 1), which sums to less than 0.42.

    >>> novelty = Novelty()
    >>> for episode in range(200):
    ...     _ = novelty.count("agent", "wood")
    ...     novelty.end_episode("agent")
    >>> [novelty.count("agent", event) for event in ["wood", "wood", "stone"]]
    [0.225, 0.0875, 1.125]
    """

    def __init__(self) -> None:
        self._episodes = 0
        self._episodes_with: Counter[str] = Counter()
        self._familiar_since: dict[str, int] = {}
        self._running: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        """How often each event has happened in each agent's unfinished episode."""

    def is_new(self, event: str) -> bool:
        """Return whether only a few episodes have had an event, or none."""
        return event not in self._familiar_since

    def count(self, agent: Hashable, event: str) -> float:
        """Add an event to an agent's episode, and return its bonus."""
        earlier = self._running[agent][event]
        self._running[agent][event] += 1
        bonus = _REPEAT_BONUS * _REPEAT_DECAY**earlier
        if earlier == 0:
            bonus += 1 if self.is_new(event) else self._familiar_since[event] / self._episodes
        return bonus

    def end_episode(self, agent: Hashable) -> None:
        """Count the events of an agent's episode."""
        self._episodes += 1
        for event in self._running.pop(agent, ()):
            self._episodes_with[event] += 1
            if self._episodes_with[event] == _FAMILIAR:
                self._familiar_since[event] = self._episodes

    def end_all_episodes(self) -> None:
        """Count the unfinished episodes too, as an epoch's end cuts them off."""
        for agent in list(self._running):
            self.end_episode(agent)

    def state_dict(self) -> State:
        return {
            "episodes": self._episodes,
            "episodes_with": dict(self._episodes_with),
            "familiar_since": dict(self._familiar_since),
        }

    def load_state_dict(self, state: State) -> None:
        self._episodes = state["episodes"]
        self._episodes_with = Counter(state["episodes_with"])
        self._familiar_since = dict(state["familiar_since"])


class Rarity:
    """Values an event by how few of the recent episodes have had it.

    An event's *rate* is the share of about the last 300 episodes that had it.
    """

    def __init__(self) -> None:
        self._episodes = 0
        self._rates: dict[str, float] = {}
        self._totals: Counter[str] = Counter()
        self._running: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)

    @staticmethod
    def bonuses(rates: Tensor, happened: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """Return each decision's bonus for rare events, and its bonus for repeating events.

        Args:
            rates: ``[events]``.
            happened: 1 for each event that happened, ``[decisions, events]``.
            earlier: How often the episode had had each before, ``[decisions, events]``.
        """
        rarities = _RARITY_BONUS * ((rates + _SMALLEST_RATE).rsqrt() - 1)
        first_bonuses = (happened * (earlier == 0)) @ rarities
        repeat_bonuses = happened * _RARITY_REPEAT_BONUS * _RARITY_REPEAT_DECAY**earlier
        return first_bonuses, repeat_bonuses.sum(dim=1)

    def rates(self, events: Iterable[str]) -> Tensor:
        return torch.tensor([self._rates.get(event, 0.0) for event in events])

    def newness(self, events: Iterable[str]) -> list[float]:
        """Return 1 for each event that has never happened, and less the more often one has."""
        return [1 / (1 + self._totals[event] / _FAMILIAR) for event in events]

    def count(self, agent: Hashable, event: str) -> int:
        """Add an event to an agent's episode, and return how often it had happened there."""
        self._totals[event] += 1
        self._running[agent][event] += 1
        return self._running[agent][event] - 1

    def end_episode(self, agent: Hashable) -> None:
        self._episodes += 1
        weight = 1 / min(self._episodes, _RECENT_EPISODES)
        counts = self._running.pop(agent, Counter())
        for event in self._totals:
            rate = self._rates.get(event, 0.0)
            self._rates[event] = rate + weight * ((event in counts) - rate)

    def drop_running_episodes(self) -> None:
        self._running.clear()

    def state_dict(self) -> State:
        return {"episodes": self._episodes, "rates": self._rates, "totals": dict(self._totals)}

    def load_state_dict(self, state: State) -> None:
        self._episodes = state["episodes"]
        self._rates = dict(state["rates"])
        self._totals = Counter(state["totals"])


class OptionNovelty:
    """Tells when an agent is offered a set of options that it has not had in its episode.

    Where options depend on the state, a new set shows that something has been found or changed.
    Walking about, or doing and undoing something, leads only to sets that are known.

    >>> novelty = OptionNovelty()
    >>> offers = [("open",), ("enter", "close"), ("open",)]
    >>> [novelty.is_new("agent", options) for options in offers]
    [True, True, False]
    """

    def __init__(self) -> None:
        self._offered: defaultdict[Hashable, set[frozenset[str]]] = defaultdict(set)

    def is_new(self, agent: Hashable, options: Iterable[str]) -> bool:
        """Add an offer to an agent's episode, and return whether it is the first of its kind."""
        offer = frozenset(options)
        is_new = offer not in self._offered[agent]
        self._offered[agent].add(offer)
        return is_new

    def end_episode(self, agent: Hashable) -> None:
        self._offered.pop(agent, None)


def events_of(decision: Decision) -> list[str]:
    """Return the events that happened during a decision that has ended."""
    if not decision.events and decision.ending == Ending.REACHED:
        return [decision.text]
    return decision.events
