"""Subgoal rewards that cannot be farmed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, namespace
from hierwrap.core.functions import as_number
from hierwrap.core.scene import Scene, Situations, View
from hierwrap.core.subgoals import Subgoal, Subgoals

Progress = Callable[[Subgoal, Any, dict[str, Any]], float]
Reached = Callable[[Subgoal, Any, dict[str, Any]], bool]


def payable(now: Array, before: Array, paid_up_to: Array) -> Array:
    """Return the signed progress of a step, less any ground that was paid for before.

    Signed progress alone can be farmed: walk back under another subgoal, and be paid for the same
    ground when the first one returns. So a loss always counts, and a gain only above the level
    that this subgoal has been paid up to.

    >>> payable(np.array([3.0, 3.0, 1.0]), before=2.0, paid_up_to=np.array([2.0, 5.0, 5.0]))
    array([ 1.,  0., -1.])
    """
    xp = namespace(now)
    return xp.minimum(now - before, xp.clip(now - paid_up_to, 0, None))


@dataclass
class _Account:
    """What one agent has had from one distinct subgoal in this episode."""

    paid_up_to: float
    before: float = 0.0
    was_reached: bool = False


class FunctionReward:
    """Pays for signed progress, and a bonus the first time that each subgoal is reached.

    A subgoal that already holds when it is given earns no bonus.

    Args:
        progress: ``(subgoal, obs, info) -> float``; higher is nearer.
        reached: ``(subgoal, obs, info) -> bool``.
        bonus: The pay for reaching a subgoal.

    >>> reward = FunctionReward(reached=lambda subgoal, obs, info: obs == subgoal, bonus=0.5)
    >>> reward.bonus
    0.5
    """

    def __init__(
        self, progress: Progress | None = None, reached: Reached | None = None, bonus: float = 1.0
    ) -> None:
        self.progress, self.reached, self.bonus = progress, reached, bonus
        self._accounts: dict[int, dict[tuple[int, str], _Account]] = {}

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        for world in np.flatnonzero(worlds).tolist():
            self._accounts[world] = {}

    def assign(self, situations: Situations) -> np.ndarray:
        subgoals, holds = situations.subgoals, np.zeros(len(situations), bool)
        for i, (world, agent) in enumerate(zip(situations.worlds, situations.agents, strict=True)):
            view = situations.scene.view(world, agent)
            now, holds[i] = self._measure(subgoals.items[world, agent], view)
            key = agent, subgoals.texts[world, agent]
            account = self._accounts[world].setdefault(key, _Account(paid_up_to=now))
            account.before = now
            account.was_reached |= holds[i]
        return holds

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        pay, reached = np.zeros(scene.present.shape), np.zeros(scene.present.shape, bool)
        for world, agent in np.argwhere(subgoals.active & scene.present).tolist():
            now, holds = self._measure(subgoals.items[world, agent], scene.view(world, agent))
            account = self._accounts[world][agent, subgoals.texts[world, agent]]
            gain = float(payable(now, account.before, account.paid_up_to))
            pay[world, agent] = gain + self.bonus * (holds and not account.was_reached)
            reached[world, agent] = holds
            account.paid_up_to += gain
            account.before = now
            account.was_reached |= holds
        return pay, reached

    def _measure(self, subgoal: Subgoal, view: View) -> tuple[float, bool]:
        now = as_number("progress", self.progress(subgoal, *view)) if self.progress else 0.0
        if self.reached is None:
            return now, False
        return now, bool(as_number("reached", self.reached(subgoal, *view), "True or False"))
