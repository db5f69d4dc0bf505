"""The Decision contract: one record for each subgoal, from its choice to its end."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Ending, Subgoal


@dataclass
class Decision:
    """A subgoal that an agent was given, and what came of it.

    Attributes:
        obs: The agent's flat observation when the subgoal was chosen.
        prompt, options: What the translator asked and offered; ``None`` where it has none.
        source: Who chose, as in ``info["subgoal_source"]``.
        env_reward, subgoal_reward: The agent's sums over the subgoal's ``steps``.
        ending: Why the subgoal ended; ``NOT_YET`` if only the episode did.
        terminated, truncated: Whether the agent's episode ended with it. A reset truncates.
    """

    world: int
    agent: int
    obs: Any
    prompt: str | None
    options: tuple[str, ...] | None
    subgoal: Subgoal
    source: str
    steps: int = 0
    env_reward: float = 0.0
    subgoal_reward: float = 0.0
    ending: Ending = Ending.NOT_YET
    terminated: bool = False
    truncated: bool = False


Listener = Callable[[Decision], None]


class DecisionLog:
    """Keeps each agent's open Decision, and hands it to the listeners when it is complete."""

    def __init__(self, shape: tuple[int, int], translator: Translator | None) -> None:
        self.listeners: list[Listener] = []
        self._translator = translator
        self._decisions = np.full(shape, None, object)
        self._is_open = np.zeros(shape, bool)
        self._sums = np.zeros((*shape, 3))

    def open(self, situations: Situations) -> None:
        """Start a record for each of these agents, which have just been given subgoals."""
        subgoals, translator = situations.subgoals, self._translator
        for situation in situations:
            place = situation.world, situation.agent
            options = translator.choices(situation) if translator else None
            self._decisions[place] = Decision(
                *place,
                obs=copy.deepcopy(situation.obs),
                prompt=translator.prompt(situation) if translator else None,
                options=None if options is None else tuple(options),
                subgoal=subgoals.items[place],
                source=subgoals.sources[place],
            )
        self._is_open[situations.places], self._sums[situations.places] = True, 0

    def add_step(self, worlds: np.ndarray, env_rewards: Array, subgoal_rewards: Array) -> None:
        """Add a step's rewards, ``[world, agent]``, to the records in a mask of worlds."""
        rewards = to_numpy(env_rewards), to_numpy(subgoal_rewards)
        self._sums[worlds] += np.stack([np.ones(self._is_open.shape), *rewards], axis=-1)[worlds]

    def close(self, agents: np.ndarray, endings: np.ndarray, **flags: bool) -> None:
        """Complete the open records in a ``[world, agent]`` mask."""
        for place in map(tuple, np.argwhere(agents & self._is_open).tolist()):
            decision, self._is_open[place] = self._decisions[place], False
            steps, decision.env_reward, decision.subgoal_reward = self._sums[place].tolist()
            vars(decision).update(flags, steps=int(steps), ending=Ending(endings[place]))
            for listener in self.listeners:
                listener(decision)
