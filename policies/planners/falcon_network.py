"""TD-FALCON (Tan, Lu and Xiao, 2008), a baseline planner in L2M2 (Geng et al., 2025).

It is a network of fusion ART (adaptive resonance theory): a growing list of nodes, each of which
ties a region of states and an action to a value. The state, the action and the value are the
network's three *channels*, which have nothing to do with a subgoal's channel.

In each channel, the *overlap* of an input x with a node's weights w is the sum of min(x, w). The
*match* is the overlap divided by the sum of x, and the input *resonates* with the node if the match
reaches a threshold, the *vigilance*. Of the nodes that resonate, the winner has the highest
*choice*, which is overlap / (α + the sum of w), added over the channels. A choice is never
negative, so -1 rules a node out.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hierwrap.core import settings as checks

_EPSILON = 1e-6
_Fraction = Annotated[float, checks.above(0, 1)]


@dataclass(frozen=True)
class Settings(checks.Settings):
    """The constants of the network, each above 0 and at most 1.

    A planner's fingerprint depends on this class's name, so renaming it would change fingerprints.

    Attributes:
        choice: α, which favours nodes that have generalised little.
        state_vigilance: ρ for states. The usual 0.2 leaves too few nodes to tell eight compass
            directions apart.
        action_vigilance: ρ for actions.
        value_vigilance: ρ for values.
        learning_rate: β, for a node's weights.
        td_rate: η, the learning rate of a value.
        discount: δ, the discount for each decision.
        reward_scale: A factor on rewards. Values are capped at 1, so a scaled return must not
            exceed 1 by much.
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
    """Estimates Q(state, action) for states whose features lie between 0 and 1.

    Attributes:
        weights: Three arrays with a row for each node: its complement-coded state
            ``[nodes, 2 * features]``, its action ``[nodes, actions]``, and its complement-coded
            value ``[nodes, 2]``. The last node is uncommitted: its ones match anything.

    >>> network = Falcon(features=2, actions=2, settings=Settings())
    >>> network.learn(np.array([1.0, 0.0]), action=1, value=0.75)
    >>> network.values(np.array([1.0, 0.0])).tolist()
    [0.5, 0.75]
    """

    def __init__(self, features: int, actions: int, settings: Settings) -> None:
        self.settings = settings
        self.weights = [np.ones((1, size), np.float32) for size in (2 * features, actions, 2)]

    def values(self, state: np.ndarray) -> np.ndarray:
        """Return each action's value, as read from the best of the nodes that resonate with it.

        ``state`` is ``[features]``, and the result is ``[actions]``.
        """
        state_weights, action_weights, value_weights = self.weights
        node_choice, state_match = self._compare(complement_code(state), state_weights)
        # The value is what is sought, so its input is all ones, which covers any node's weights.
        value_choice, _ = self._compare(np.ones(2, np.float32), value_weights)
        node_choice += value_choice

        # From here on, arrays are [nodes, actions]. An action is one-hot, so its overlap with a
        # node is that node's weight for it.
        action_norms = self.settings.choice + action_weights.sum(1, keepdims=True)
        choice = node_choice[:, None] + action_weights / action_norms
        state_resonates = (state_match >= self.settings.state_vigilance)[:, None]
        action_resonates = action_weights >= self.settings.action_vigilance
        winners = np.where(state_resonates & action_resonates, choice, -1).argmax(axis=0)

        # A value v is stored as (v, 1 - v). Learning shrinks the pair, so it is divided by its sum.
        # The uncommitted node's (1, 1) thus gives 0.5 for an action that has not been tried.
        coded_values = value_weights[winners]  # [actions, 2]
        return coded_values[:, 0] / np.maximum(coded_values.sum(axis=1), _EPSILON)

    def update(self, state: np.ndarray, action: int, reward: float, next_value: float) -> None:
        """Learn from one step, by bounded Q-learning. ``next_value`` is 0 after a termination."""
        value = self.values(state)[action]
        error = self.settings.reward_scale * reward + self.settings.discount * next_value - value
        # The factor 1 - value is the bound: it shrinks the step as the value nears 1.
        new_value = value + self.settings.td_rate * error * (1 - value)
        self.learn(state, action, np.clip(new_value, 0, 1))

    def learn(self, state: np.ndarray, action: int, value: float) -> None:
        """Move the best resonating node toward a state, an action and its value."""
        actions = self.weights[1].shape[1]
        inputs = (
            complement_code(state),
            np.eye(actions, dtype=np.float32)[action],
            complement_code(np.array([value])),
        )
        node, overwrite_value = self._search(inputs)
        rate = self.settings.learning_rate
        if node == len(self.weights[0]) - 1:
            # The uncommitted node learns the input whole, and a new uncommitted node is added.
            self.weights = [np.vstack([channel, channel[-1]]) for channel in self.weights]
            rate = 1
        for channel, x in zip(self.weights, inputs, strict=True):
            channel[node] += rate * (np.minimum(x, channel[node]) - channel[node])
        if overwrite_value:
            self.weights[2][node] = inputs[2]

    def _search(self, inputs: tuple[np.ndarray, ...]) -> tuple[int, bool]:
        """Return the node that learns, and whether its value is to be overwritten.

        ``inputs`` holds the coded state, action and value, in the order of ``weights``.
        """
        settings = self.settings
        state_choice, state_match = self._compare(inputs[0], self.weights[0])
        action_choice, action_match = self._compare(inputs[1], self.weights[1])
        value_choice, value_match = self._compare(inputs[2], self.weights[2])
        choice = state_choice + action_choice + value_choice
        choice[action_match < settings.action_vigilance] = -1

        vigilance = settings.state_vigilance
        while True:
            node = int(np.where(state_match >= vigilance, choice, -1).argmax())
            if value_match[node] >= settings.value_vigilance - _EPSILON:
                return node, False
            if state_match[node] >= 1 - _EPSILON:  # no node can fit the state better
                return node, True
            # Match tracking: raise the vigilance just enough to rule this node out.
            vigilance = min(state_match[node] + _EPSILON, 1 - _EPSILON)

    def _compare(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each node, one channel's part of the choice, and its match: ``[nodes]``."""
        overlap = np.minimum(x, weights).sum(axis=1)
        choice = overlap / (self.settings.choice + weights.sum(axis=1))
        match = overlap / x.sum()
        return choice, match


def complement_code(values: np.ndarray) -> np.ndarray:
    """Return ``values`` followed by ``1 - values``, so that every input has the same sum."""
    return np.concatenate([values, 1 - values], dtype=np.float32)
