"""The subgoals that the agents of N worlds hold."""

from collections import deque
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hierwrap.core.arrays import Array, namespace, to_numpy

Subgoal: TypeAlias = Any
"""A sentence, a position or a user's own type. Its text form is ``str(subgoal)``."""

Plan: TypeAlias = Any
"""A subgoal, a ``list`` of subgoals to pursue in turn, or ``None`` for no answer."""

MAX_SUBGOAL_LENGTH = 1000
HISTORY_LENGTH = 256


class Ending(IntEnum):
    """Why a subgoal ended."""

    NOT_YET = 0
    EXPIRED = 1
    STUCK = 2
    DECLARED = 3
    REACHED = 4


class Attempt(NamedTuple):
    subgoal: Subgoal
    ending: Ending


class Subgoals:
    """Each agent's subgoal, queue and history. Arrays are indexed ``[world, agent]``."""

    def __init__(self, worlds: int, names: Sequence[Hashable]) -> None:
        shape = worlds, len(names)
        self.names = list(names)
        self.items = np.full(shape, None, object)
        self.texts = np.full(shape, "", object)
        self.sources = np.full(shape, "none", object)
        self.active = np.zeros(shape, bool)
        self.targets: Array = None
        """The numeric form, ``[world, agent, features]``, where subgoals have one."""
        self.queues: list[list[list[Subgoal]]] = [[[] for _ in names] for _ in range(worlds)]
        self.histories: list[list[deque[Attempt]]] = [
            [deque(maxlen=HISTORY_LENGTH) for _ in names] for _ in range(worlds)
        ]

    def clear(self, agents: np.ndarray) -> None:
        """Forget everything about the agents in a ``[world, agent]`` mask."""
        self.items[agents], self.texts[agents], self.sources[agents] = None, "", "none"
        self.active[agents] = False
        for world, agent in np.argwhere(agents).tolist():
            self.queues[world][agent] = []
            self.histories[world][agent].clear()

    def follow(self, world: int, agent: int, plan: Plan, source: str) -> None:
        """Give an agent the first subgoal of a plan, and queue the others."""
        subgoal, *self.queues[world][agent] = plan if isinstance(plan, list) else [plan]
        self.items[world, agent] = subgoal
        self.texts[world, agent] = "" if subgoal is None else str(subgoal)
        self.sources[world, agent] = source
        self.active[world, agent] = subgoal is not None

    def aim(self, worlds: np.ndarray, agents: np.ndarray, targets: Array) -> np.ndarray:
        """Store the numeric form of these agents' subgoals. Return which of them differ."""
        if self.targets is None:
            shape, zeros = (*self.active.shape, targets.shape[-1]), namespace(targets).zeros
            self.targets = zeros(shape, dtype=targets.dtype, device=targets.device)
        moved = (self.targets[worlds, agents] != targets).any(-1)
        self.targets[worlds, agents] = targets
        return to_numpy(moved)
