"""The Decision contract: one record for each subgoal, from its choice to its end."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, map_tree, pick, to_numpy
from hierwrap.core.options import numbered
from hierwrap.core.parts import Translator
from hierwrap.core.questions import Question, Questions
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Ending, Subgoal
from hierwrap.core.values import is_constant, snapshot


@dataclass
class Decision:
    """A subgoal that an agent was given, and what came of it.

    Attributes:
        obs: The agent's flat observation when the subgoal was chosen.
        prompt, options: What the translator asked and offered; empty where it has none.
        text: The subgoal's text, numbered among options that print alike; empty if it got none.
        source: Who chose, as in ``info["subgoal_source"]``.
        rewards: A row for each step: the task's reward, the subgoal's, and the team's mean of the
            first.
        ending: Why the subgoal ended; ``NOT_YET`` if only the episode did.
        terminated, truncated: Whether the agent's episode ended with it. A reset truncates.
    """

    world: int
    agent: int
    obs: Any
    prompt: str
    options: tuple[str, ...]
    subgoal: Subgoal
    text: str
    source: str
    rewards: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    ending: Ending = Ending.NOT_YET
    terminated: bool = False
    truncated: bool = False

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def env_reward(self) -> float:
        return float(self.rewards[:, 0].sum())

    @property
    def subgoal_reward(self) -> float:
        return float(self.rewards[:, 1].sum())

    @property
    def choice(self) -> int | None:
        """The subgoal's index among the options, if it is one."""
        return self.options.index(self.text) if self.text in self.options else None


Listener = Callable[[Decision], None]


class DecisionLog:
    """Keeps each agent's open Decision, and hands it to the listeners when it is complete."""

    def __init__(self, shape: tuple[int, int], translator: Translator | None) -> None:
        self.listeners: list[Listener] = []
        self._questions = Questions(translator) if translator else None
        self._decisions = np.full(shape, None, object)
        self._is_open = np.zeros(shape, bool)
        self._steps, self._rewards = np.zeros(shape, int), np.zeros((*shape, 8, 3))

    def open(self, situations: Situations) -> None:
        """Start a record for each of these agents, which have just been given subgoals."""
        subgoals, scene, places = situations.subgoals, situations.scene, situations.places
        unasked = [Question("", ())] * len(situations)
        questions = self._questions.ask(situations) if self._questions else unasked
        # A copy, as an environment may write its next observation over this one.
        rows = copy.deepcopy(map_tree(lambda leaf: to_numpy(leaf[places]), scene.obs))
        for row, (world, agent) in enumerate(np.transpose(places).tolist()):
            place = world, agent
            question = questions[row]
            subgoal = subgoals.items[place]
            text = subgoals.texts[place]
            if self._questions is not None and numbered(text, 2) in question.options:
                text = self._questions.option_name([subgoal], question, situations[row])
            if not is_constant(subgoal):
                subgoal = snapshot(subgoal)
            self._decisions[place] = Decision(
                *place, pick(rows, row), *question, subgoal, text, subgoals.sources[place]
            )
        self._is_open[situations.places], self._steps[situations.places] = True, 0

    def add_step(self, worlds: np.ndarray, env_rewards: Array, subgoal_rewards: Array) -> None:
        """Add a step's rewards, ``[world, agent]``, to the records in a mask of worlds."""
        if self._steps.max() == self._rewards.shape[2]:
            self._rewards = np.tile(self._rewards, (1, 1, 2, 1))
        own, places = to_numpy(env_rewards), (worlds[:, None] & self._is_open).nonzero()
        columns = np.broadcast_arrays(own, to_numpy(subgoal_rewards), own.mean(1, keepdims=True))
        self._rewards[*places, self._steps[places]] = np.stack(columns, axis=-1)[places]
        self._steps[places] += 1

    def close(self, agents: np.ndarray, endings: np.ndarray, **flags: bool) -> None:
        """Complete the open records in a ``[world, agent]`` mask."""
        for place in map(tuple, np.argwhere(agents & self._is_open).tolist()):
            decision, self._is_open[place] = self._decisions[place], False
            decision.rewards = self._rewards[place][: self._steps[place]].copy()
            vars(decision).update(flags, ending=Ending(endings[place]))
            for listener in self.listeners:
                listener(decision)
