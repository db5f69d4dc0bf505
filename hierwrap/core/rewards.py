"""Subgoal rewards that do not pay twice for the same ground."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, namespace
from hierwrap.core.functions import as_numbers
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.subgoals import Places, Subgoal, Subgoals, value_of
from hierwrap.core.trees import objects

Progress = Callable[[Subgoal, Any, dict[str, Any]], float]
Reached = Callable[[Subgoal, Any, dict[str, Any]], bool]
Meaning = Callable[[Subgoal, Any, dict[str, Any]], Hashable]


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


class FunctionReward:
    """Pays for signed progress, and a bonus the first time that each subgoal is reached.

    A subgoal that already holds when it is given earns no bonus. Subgoals are compared by value.

    Args:
        progress: ``(subgoal, obs, info) -> float``; higher is nearer.
        reached: ``(subgoal, obs, info) -> bool``.
        bonus: The pay for reaching a subgoal.
        meaning: ``(subgoal, obs, info) ->`` what a subgoal that holds has achieved. Subgoals with
            one meaning share one bonus.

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
    ) -> None:
        self.progress, self.reached, self.bonus, self.meaning = progress, reached, bonus, meaning
        self._achieved: dict[int, set[tuple[int, Any]]] = {}
        """Each world's meanings that have held, with their agents."""
        self._ledgers: list[dict[tuple[int, Any], tuple[float, float]]] = []
        """Each world's accounts, by agent and subgoal: the progress paid for, and times reached."""

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        shape = scene.present.shape
        if len(self._ledgers) != len(worlds):
            self._ledgers, self._keys = [{}] * len(worlds), np.empty(shape, object)
            self._accounts, self._before = np.zeros((*shape, 2)), np.zeros(shape)
        self._keys[worlds] = None
        for world in np.flatnonzero(worlds).tolist():
            self._ledgers[world], self._achieved[world] = {}, set()

    def assign(self, situations: Situations) -> np.ndarray:
        places, subgoals = situations.places, situations.subgoals
        now, holds = self._measure(situations.scene, subgoals, places)
        keys = objects([value_of(subgoal) for subgoal in subgoals.items[places]])
        columns = *places, self._keys[places], self._accounts[places], keys, now
        rows, accounts = zip(*(column.tolist() for column in columns), strict=True), []
        for world, agent, old_key, old_account, key, start in rows:
            self._ledgers[world][agent, old_key] = old_account
            accounts.append(self._ledgers[world].get((agent, key), (start, 0)))
        self._keys[places], self._accounts[places] = keys, accounts
        self._accounts[*places, 1] += holds
        self._before[places] = now
        self._note_meanings(situations.scene, subgoals, places, holds)
        return holds

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        rewards, reached = np.zeros(scene.present.shape), np.zeros(scene.present.shape, bool)
        worlds, agents = places = (subgoals.active & scene.present).nonzero()
        now, holds = self._measure(scene, subgoals, (worlds, agents))
        is_new = self._note_meanings(scene, subgoals, (worlds, agents), holds)
        paid_up_to, times_reached = self._accounts[places].T
        gain = payable(now, self._before[places], paid_up_to)
        rewards[places] = gain + self.bonus * (is_new & (times_reached == 0))
        reached[places] = holds
        self._accounts[*places, 0] += gain
        self._accounts[..., 1] += reached
        self._before[places] = now
        return rewards, reached

    def _note_meanings(
        self, scene: Scene, subgoals: Subgoals, places: Places, holds: np.ndarray
    ) -> np.ndarray:
        """Remember what the subgoals that hold have achieved. Return for which that is new."""
        if self.meaning is None:
            return holds
        is_new = holds.copy()
        for index in np.flatnonzero(holds):
            world, agent = (int(axis[index]) for axis in places)
            meaning = self.meaning(subgoals.items[world, agent], *scene.view(world, agent))
            is_new[index] = (key := (agent, value_of(meaning))) not in self._achieved[world]
            self._achieved[world].add(key)
        return is_new

    def _measure(self, scene: Scene, subgoals: Subgoals, places: Places) -> tuple[Array, Array]:
        """Return some agents' progress, and whether their subgoals hold."""
        arguments = subgoals.items[places].tolist(), *scene.views(places)
        now = holds = np.zeros(len(places[0]))
        if self.progress is not None:
            now = as_numbers("progress", list(map(self.progress, *arguments)))
        if self.reached is not None:
            holds = as_numbers("reached", list(map(self.reached, *arguments)), "True or False")
        return now, holds != 0
