"""Subgoal rewards that count each achievement, and each stretch of progress, once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, namespace
from hierwrap.core.functions import as_flags, as_numbers
from hierwrap.core.rewording import Wordings, new_ground
from hierwrap.core.scene import Scene, Situation, Situations, View
from hierwrap.core.subgoals import Places, Subgoal, Subgoals
from hierwrap.core.values import value_of

Progress = Callable[[Subgoal, Any, dict[str, Any]], float]
Reached = Callable[[Subgoal, Any, dict[str, Any]], bool]
Meaning = Callable[[Subgoal, Any, dict[str, Any]], Hashable]
Choices = Callable[[Situation], Sequence[str] | None]

_Row = tuple[int, int, Subgoal, View, float, bool]
"""A world, an agent, its subgoal, what it sees, its progress, and whether the subgoal holds."""


def payable(now: Array, before: Array, paid_up_to: Array) -> Array:
    """Return the signed progress of a step, less any ground that was paid for before.

    Signed progress alone can be farmed: walk back under another subgoal, and be paid for the same
    ground when the first one returns. So a loss always counts, and a gain only above the level
    that this subgoal has been paid up to.

    >>> payable(np.array([3.0, 3.0, 1.0]), before=2.0, paid_up_to=np.array([2.0, 5.0, 5.0]))
    array([ 1.,  0., -1.])
    """
    xp = namespace(now)
    return xp.minimum(now - before, xp.maximum(now, paid_up_to) - paid_up_to)


@dataclass
class _Ledger:
    """What one agent has been rewarded for in one episode."""

    achieved: set[Hashable] = field(default_factory=set)
    """The meanings that have held. Without ``meaning``, a subgoal's meaning is its value."""
    rewarded_up_to: dict[Hashable, float] = field(default_factory=dict)
    """The level of progress that was rewarded, for each subgoal that is not free text."""
    wordings: Wordings | None = None
    """The same for free text."""
    is_free_text: bool = False
    value: Hashable = None
    progress: float = 0.0
    """The last three describe the current subgoal, at the latest state."""


class FunctionReward:
    """Rewards the change in progress, and adds a bonus the first time that a subgoal is reached.

    A subgoal that already holds when it is given earns no bonus. Subgoals are compared by value,
    and a free text that only rewords an earlier subgoal counts as that subgoal.

    Args:
        progress: ``(subgoal, obs, info) -> float``; higher is nearer.
        reached: ``(subgoal, obs, info) -> bool``.
        bonus: The reward for reaching a subgoal.
        meaning: ``(subgoal, obs, info) ->`` what a subgoal that holds has achieved. Each new
            meaning earns one bonus, whether the subgoal is new or not.
        choices: Returns the texts of a situation's options. Any other string is free text.

    Attributes:
        newly_achieved: A ``[world, agent]`` mask of who earned the bonus in the last step.

    >>> reward = FunctionReward(reached=lambda subgoal, obs, info: obs == subgoal, bonus=0.5)
    >>> reward.bonus
    0.5
    """

    def __init__(
        self,
        progress: Progress | None = None,
        reached: Reached | None = None,
        bonus: float = 1.0,
        meaning: Meaning | None = None,
        choices: Choices | None = None,
    ) -> None:
        self.progress = progress
        self.reached = reached
        self.bonus = bonus
        self.meaning = meaning
        self.newly_achieved: np.ndarray = np.zeros((0, 0), bool)
        self._choices = choices
        self._ledgers: dict[int, list[_Ledger]] = {}

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        agents = scene.present.shape[1]
        for world in np.flatnonzero(worlds).tolist():
            self._ledgers[world] = [_Ledger() for _ in range(agents)]

    def assign(self, situations: Situations) -> np.ndarray:
        if self.progress is None and self.reached is None:
            return np.zeros(len(situations), bool)
        subgoals = situations.subgoals
        rows, holding = self._measure(situations.scene, subgoals, situations.places)
        for index, (world, agent, subgoal, view, progress, holds) in enumerate(rows):
            ledger = self._ledgers[world][agent]
            ledger.value = subgoals.values[world, agent]
            ledger.progress = progress
            ledger.is_free_text = (
                isinstance(subgoal, str)
                and ledger.value not in ledger.rewarded_up_to
                and not self._is_option(subgoal, situations, index)
            )
            if ledger.is_free_text:
                ledger.wordings = ledger.wordings or Wordings(self.progress, self.reached)
                ledger.wordings.start(subgoal, progress, holds, view)
            else:
                ledger.rewarded_up_to.setdefault(ledger.value, progress)
            if holds:
                self._achieve(ledger, subgoal, view)
        return holding

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        rewards = np.zeros(scene.present.shape)
        reached = np.zeros(scene.present.shape, bool)
        self.newly_achieved = np.zeros(scene.present.shape, bool)
        if self.progress is None and self.reached is None:
            return rewards, reached
        worlds, agents = (subgoals.active & scene.present).nonzero()
        rows, _ = self._measure(scene, subgoals, (worlds, agents))
        for world, agent, subgoal, view, progress, holds in rows:
            ledger = self._ledgers[world][agent]
            reward = self._gain(ledger, progress, view)
            if holds:
                reached[world, agent] = True
                if self._achieve(ledger, subgoal, view):
                    self.newly_achieved[world, agent] = True
                    reward += self.bonus
            rewards[world, agent] = reward
        return rewards, reached

    def _is_option(self, text: str, situations: Situations, index: int) -> bool:
        return self._choices is not None and text in (self._choices(situations[index]) or ())

    def _gain(self, ledger: _Ledger, progress: float, view: View) -> float:
        """Return the reward for a step's progress, and note it in the ledger."""
        if ledger.is_free_text and ledger.wordings is not None:
            return ledger.wordings.gain(progress, view)
        gain = new_ground(progress, ledger.progress, ledger.rewarded_up_to[ledger.value])
        ledger.rewarded_up_to[ledger.value] += gain
        ledger.progress = progress
        return gain

    def _achieve(self, ledger: _Ledger, subgoal: Subgoal, view: View) -> bool:
        """Note that the current subgoal holds. Return whether that is a new achievement."""
        meanings = [self._meaning(subgoal, ledger.value, view)]
        if meanings[0] in ledger.achieved:
            return False
        if ledger.is_free_text and ledger.wordings is not None:
            meanings += [self._meaning(text, text, view) for text in ledger.wordings.achieve(view)]
        is_new = ledger.achieved.isdisjoint(meanings)
        ledger.achieved.update(meanings)
        return is_new

    def _meaning(self, subgoal: Subgoal, value: Hashable, view: View) -> Hashable:
        return value if self.meaning is None else value_of(self.meaning(subgoal, *view))

    def _measure(
        self, scene: Scene, subgoals: Subgoals, places: Places
    ) -> tuple[Iterable[_Row], np.ndarray]:
        """Return a row for each of some agents, and a vector of whether their subgoals hold."""
        items = subgoals.items[places].tolist()
        observations, infos = scene.views(places)
        progress = [0.0] * len(items)
        if self.progress is not None:
            answers = list(map(self.progress, items, observations, infos))
            progress = as_numbers("progress", answers).tolist()
        if self.reached is None:
            holding = np.zeros(len(items), bool)
        else:
            holding = as_flags("reached", list(map(self.reached, items, observations, infos)))
        worlds, agents = places
        views = zip(observations, infos, strict=True)
        columns = worlds.tolist(), agents.tolist(), items, views, progress, holding.tolist()
        return zip(*columns, strict=True), holding
