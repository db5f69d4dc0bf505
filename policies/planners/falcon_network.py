"""TD-FALCON (Tan, Lu and Xiao, 2008): nodes that each tie a state and an action to a value."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hierwrap.core import settings as checks

_NUDGE = 1e-6
_Fraction = Annotated[float, checks.above(0, 1)]


@dataclass(frozen=True)
class Settings(checks.Settings):
    """The constants of the network, each from 0 to 1. A fingerprint holds this class's name.

    The usual state vigilance, 0.2, leaves too few nodes to tell eight bearings apart.

    Args:
        choice: α, which favours nodes that have generalised little.
        state_vigilance, action_vigilance, value_vigilance: ρ, how well a node must match.
        learning_rate: β, for a node's weights.
        td_rate, discount: η and δ, in the update of a value.
        reward_scale: A factor on rewards. Values end at 1, so a return must not pass it by much.
    """

    choice: _Fraction = 0.1
    state_vigilance: _Fraction = 0.9
    action_vigilance: _Fraction = 0.2
    value_vigilance: _Fraction = 0.5
    learning_rate: _Fraction = 1.0
    td_rate: _Fraction = 0.5
    discount: _Fraction = 0.9
    reward_scale: _Fraction = 1.0


class Falcon:
    """Its three channels of weights have a row for each node. The last node is uncommitted.

    >>> network = Falcon(features=2, actions=2, settings=Settings())
    >>> network.learn(np.array([1.0, 0.0]), action=1, value=0.75)
    >>> network.values(np.array([1.0, 0.0])).tolist()
    [0.5, 0.75]
    """

    def __init__(self, features: int, actions: int, settings: Settings) -> None:
        self.settings = settings
        self.weights = [np.ones((1, size), np.float32) for size in (2 * features, actions, 2)]

    def values(self, state: np.ndarray) -> np.ndarray:
        """Return each action's value, as read from the best of the nodes that resonate with it."""
        states, actions, values = self.weights
        choice, match = self._compare(complement_code(state), states)
        choice += self._compare(np.ones(2, np.float32), values)[0]
        # An action is one-hot, so its overlap with a node is that node's weight for it.
        choices = choice[:, None] + actions / (self.settings.choice + actions.sum(1, keepdims=True))
        resonant = (match >= self.settings.state_vigilance)[:, None] & (
            actions >= self.settings.action_vigilance
        )
        winners = values[np.where(resonant, choices, -1).argmax(axis=0)]
        return winners[:, 0] / np.maximum(winners.sum(axis=1), _NUDGE)

    def update(self, state: np.ndarray, action: int, reward: float, next_value: float) -> None:
        """Learn from one step, by bounded Q-learning. ``next_value`` is 0 after a termination."""
        value = self.values(state)[action]
        error = self.settings.reward_scale * reward + self.settings.discount * next_value - value
        self.learn(
            state, action, np.clip(value + self.settings.td_rate * error * (1 - value), 0, 1)
        )

    def learn(self, state: np.ndarray, action: int, value: float) -> None:
        one_hot = np.eye(self.weights[1].shape[1], dtype=np.float32)[action]
        inputs = complement_code(state), one_hot, complement_code(np.array([value]))
        node, overwrite = self._search(inputs)
        if is_new := node == len(self.weights[0]) - 1:
            self.weights = [np.vstack([channel, channel[-1]]) for channel in self.weights]
        rate = 1 if is_new else self.settings.learning_rate
        for channel, x in zip(self.weights, inputs, strict=True):
            channel[node] += rate * (np.minimum(x, channel[node]) - channel[node])
        if overwrite:
            self.weights[2][node] = inputs[2]

    def _search(self, inputs: tuple[np.ndarray, ...]) -> tuple[int, bool]:
        """Return the node that learns, and whether its value is to be overwritten."""
        settings = self.settings
        choices, (state, action, value) = zip(
            *map(self._compare, inputs, self.weights), strict=True
        )
        choice, vigilance = np.sum(choices, axis=0), settings.state_vigilance
        choice[action < settings.action_vigilance] = -1
        while True:
            node = int(np.where(state >= vigilance, choice, -1).argmax())
            if value[node] >= settings.value_vigilance - _NUDGE:
                return node, False
            if state[node] >= 1 - _NUDGE:
                return node, True
            vigilance = min(state[node] + _NUDGE, 1 - _NUDGE)  # match tracking

    def _compare(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each node, one channel's part of the choice function, and its match."""
        overlap = np.minimum(x, weights).sum(axis=1)
        return overlap / (self.settings.choice + weights.sum(axis=1)), overlap / x.sum()


def complement_code(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, 1 - values], dtype=np.float32)
