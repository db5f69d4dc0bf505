"""The subgoal reward: the change in progress, and a bonus for reaching the subgoal.

Within an episode, repeating a subgoal rewards neither the same progress nor the same achievement
twice. Otherwise a planner and an executor could earn without end by going back and forth.

A *view* is one agent's ``(obs, info)``. A subgoal *holds* in a state where ``reached`` is true. Its
*value* is a hashable key that equal subgoals share.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hierwrap.core.arrays import Array, namespace, true_indices
from hierwrap.core.functions import as_flags, as_numbers
from hierwrap.core.rewording import Wordings, progress_reward
from hierwrap.core.scene import Info, Observation, Scene, Situation, Situations, View
from hierwrap.core.subgoals import Places, Subgoal, Subgoals, places_of
from hierwrap.core.values import value_of

Progress = Callable[[Subgoal, Observation, Info], float]
Reached = Callable[[Subgoal, Observation, Info], bool]
Meaning = Callable[[Subgoal, Observation, Info], Hashable]
Choices = Callable[[Situation], Sequence[str] | None]

_FLOATS = {float, np.float32, np.float64}
_BOOLEANS = {bool, np.bool_}

_Measurement = tuple[int, int, Subgoal, View, float, bool]
"""A world, an agent, its subgoal, its view, its progress, and whether the subgoal holds."""


def progress_rewards(now: Array, before: Array, rewarded_up_to: Array) -> Array:
    """Return the reward for a step's progress: ``rewording.progress_reward``, for arrays.

    Args:
        now: The progress after the step.
        before: The progress before the step.
        rewarded_up_to: The level of progress up to which this subgoal has been rewarded.

    >>> progress_rewards(np.array([3.0, 3.0, 1.0]), 2.0, np.array([2.0, 5.0, 5.0]))
    array([ 1.,  0., -1.])
    """
    library = namespace(now)
    # A loss always counts in full. A gain counts only as far as it lies above ``rewarded_up_to``.
    unrewarded = library.maximum(now, rewarded_up_to) - rewarded_up_to
    return library.minimum(now - before, unrewarded)


@dataclass
class _RewardHistory:
    """What one agent has been rewarded for in one episode.

    Attributes:
        achieved: The meanings that have held. By default, a subgoal's meaning is its value.
        rewarded_up_to: The level of progress that was rewarded, for each subgoal's value.
        wordings: Replaces ``rewarded_up_to`` for the subgoals that are free text. It recognises
            a rewording by comparing what ``progress`` and ``reached`` answer for the two texts.
        is_free_text: Whether the current subgoal is free text.
        value: The current subgoal's value.
        progress: The current subgoal's progress at the latest state.
    """

    achieved: set[Hashable] = field(default_factory=set)
    rewarded_up_to: dict[Hashable, float] = field(default_factory=dict)
    wordings: Wordings | None = None
    is_free_text: bool = False
    value: Hashable = None
    progress: float = 0.0

    def reward_progress(self, progress: float, view: View) -> float:
        """Return the reward for the progress that a step has led to, and remember it."""
        if self.is_free_text and self.wordings is not None:
            return self.wordings.reward_progress(progress, view)
        reward = progress_reward(progress, self.progress, self.rewarded_up_to[self.value])
        self.rewarded_up_to[self.value] += reward
        self.progress = progress
        return reward


class FunctionReward:
    """Rewards the change in progress, and adds a bonus the first time that a subgoal is reached.

    A subgoal that already holds when it is given earns no bonus. Subgoals are compared by value,
    and a free text that only rewords an earlier subgoal counts as that subgoal.

    Args:
        progress: ``(subgoal, obs, info) -> float``, higher when the subgoal is nearer.
        reached: ``(subgoal, obs, info) -> bool``.
        bonus: The reward for reaching a subgoal.
        meaning: ``(subgoal, obs, info) ->`` what a reached subgoal has achieved. Each new meaning
            earns one bonus, whether the subgoal is new or not.
        choices: Returns the texts of a situation's options. Any other string is free text.

    Attributes:
        newly_achieved: The mask of the agents that earned the bonus in the last step.

    >>> import gymnasium as gym, hierwrap
    >>> reward = FunctionReward(reached=lambda cell, obs, info: obs == cell, bonus=0.5)
    >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
    >>> env = hierwrap.SubgoalWrapper(lake, "rule", rule=lambda obs, info: 1, reward=reward)
    >>> _ = env.reset(seed=0)
    >>> env.step(2)[-1]["subgoal_reward"]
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
        self._histories: dict[int, list[_RewardHistory]] = {}

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        """Forget what was rewarded in the worlds of a mask."""
        agents = scene.present.shape[1]
        for world in true_indices(worlds):
            self._histories[world] = [_RewardHistory() for _ in range(agents)]

    def assign(self, situations: Situations) -> np.ndarray:
        """Measure where new subgoals start. Return, for each, whether it already holds."""
        holding = np.zeros(len(situations), bool)
        if self.progress is None and self.reached is None:
            return holding
        subgoals = situations.subgoals
        measurements = self._measure(situations.scene, subgoals, situations.places)
        for row, (world, agent, subgoal, view, progress, holds) in enumerate(measurements):
            history = self._histories[world][agent]
            history.value = subgoals.values[world, agent]
            history.progress = progress
            history.is_free_text = (
                isinstance(subgoal, str)
                and history.value not in history.rewarded_up_to
                and not self._is_option(subgoal, situations, row)
            )
            if history.is_free_text:
                if history.wordings is None:
                    history.wordings = Wordings(self.progress, self.reached)
                history.wordings.start(subgoal, progress, holds, view)
            else:
                history.rewarded_up_to.setdefault(history.value, progress)
            if holds:
                holding[row] = True
                self._achieve(history, subgoal, view)
        return holding

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        """Return the last step's rewards, and who reached a subgoal, each ``[world, agent]``."""
        shape = scene.present.shape
        rewards = np.zeros(shape)
        reached = np.zeros(shape, bool)
        self.newly_achieved = np.zeros(shape, bool)
        if self.progress is None and self.reached is None:
            return rewards, reached
        places = places_of(subgoals.active & scene.present)
        for world, agent, subgoal, view, progress, holds in self._measure(scene, subgoals, places):
            history = self._histories[world][agent]
            reward = history.reward_progress(progress, view)
            if holds:
                reached[world, agent] = True
                if self._achieve(history, subgoal, view):
                    self.newly_achieved[world, agent] = True
                    reward += self.bonus
            rewards[world, agent] = reward
        return rewards, reached

    def _measure(self, scene: Scene, subgoals: Subgoals, places: Places) -> list[_Measurement]:
        """Call ``progress`` and ``reached``, and return a measurement for each of some agents."""
        items = subgoals.items[places].tolist()
        observations, infos = scene.views(places)
        progress = [0.0] * len(items)
        if self.progress is not None:
            progress = _read_progress(list(map(self.progress, items, observations, infos)))
        holds = [False] * len(items)
        if self.reached is not None:
            holds = _read_reached(list(map(self.reached, items, observations, infos)))
        worlds, agents = places
        views = zip(observations, infos, strict=True)
        columns = worlds.tolist(), agents.tolist(), items, views, progress, holds
        return list(zip(*columns, strict=True))

    def _is_option(self, text: str, situations: Situations, row: int) -> bool:
        """Return whether a text is among the options of ``situations[row]``."""
        if self._choices is None:
            return False
        return text in (self._choices(situations[row]) or ())

    def _achieve(self, history: _RewardHistory, subgoal: Subgoal, view: View) -> bool:
        """Note that an agent's subgoal holds. Return whether that is a new achievement."""
        meanings = [self._meaning_of(subgoal, history.value, view)]
        if meanings[0] in history.achieved:
            return False
        if history.is_free_text and history.wordings is not None:
            # A synonym is an earlier text for the same goal. A text is its own value.
            for synonym in history.wordings.achieve(view):
                meanings.append(self._meaning_of(synonym, synonym, view))
        is_new = history.achieved.isdisjoint(meanings)
        history.achieved.update(meanings)
        return is_new

    def _meaning_of(self, subgoal: Subgoal, value: Hashable, view: View) -> Hashable:
        """Return the key under which a reached subgoal counts as achieved."""
        return value if self.meaning is None else value_of(self.meaning(subgoal, *view))


def _read_progress(answers: list[float]) -> list[float]:
    """Return what ``progress`` answered as finite floats. The usual answers need no array."""
    if set(map(type, answers)) <= _FLOATS and all(map(math.isfinite, answers)):
        return list(map(float, answers))
    return as_numbers("progress", answers).tolist()


def _read_reached(answers: list[bool]) -> list[bool]:
    """Return what ``reached`` answered as booleans. The usual answers need no array."""
    if set(map(type, answers)) <= _BOOLEANS:
        return answers
    return as_flags("reached", answers).tolist()
