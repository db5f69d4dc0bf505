"""The network of an executor that learns in hindsight, and how that executor explores."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
import torch
from tianshou.data import Batch
from torch import Tensor, nn

from hierwrap.core.arrays import Array
from hierwrap.policies.executors.event_memory import EventMemory
from hierwrap.policies.executors.executor import sample_logits
from hierwrap.policies.executors.networks import Standardizer, as_input, make_network, masked
from hierwrap.policies.executors.q_learning import TeamQPolicy
from hierwrap.wrappers.features import FeatureSpace

_TEMPERATURE = 0.02
_SHARE_OF_NEGLECTED_ACTIONS = 0.05


class SubgoalHeads(nn.Module):
    """A network that gives the Q-values under every subgoal, and acts on those of the one shown.

    It has a *head* of Q-values for each event, and a last one for the task without a subgoal.

    Args:
        space: The space of one agent's features.
        starts: Where the subgoal's one-hot vector starts in them, for each group of agents.
        events: The length of that vector.
        actions: The number of actions.
        width: The units in each hidden layer.

    >>> network = SubgoalHeads(FeatureSpace(5), starts=[3], events=2, actions=4, width=8)
    >>> features = torch.tensor([[0.5, 0.5, 0.5, 0, 1]])
    >>> torch.equal(network(features)[0], network.all_heads(features)[:, 1])
    True
    """

    recurrent = False
    _subgoal_selector: Tensor
    _is_state: Tensor

    def __init__(
        self, space: FeatureSpace, starts: Sequence[int], events: int, actions: int, width: int
    ) -> None:
        super().__init__()
        self._shape = events + 1, actions
        self.standardizer = Standardizer(space)
        self.network = make_network(space, (events + 1) * actions, width)
        selector = torch.zeros(space.size, events)
        for start in starts:
            selector[start : start + events] = torch.eye(events)
        self.register_buffer("_subgoal_selector", selector, persistent=False)
        self.register_buffer("_is_state", 1 - selector.sum(dim=1), persistent=False)

    def all_heads(self, features: Tensor) -> Tensor:
        """Map ``[..., features]`` to ``[..., events + 1, actions]``, whatever the subgoal is."""
        outputs, _ = self.network(self.standardizer(features) * self._is_state)
        return outputs.unflatten(-1, self._shape)

    def forward(self, features: Tensor, memory: None = None) -> tuple[Tensor, None]:
        """Return the Q-values ``[..., actions]`` under the subgoal, and no hidden state."""
        subgoal = self.subgoal(features)
        head = torch.cat([subgoal, 1 - subgoal.sum(dim=-1, keepdim=True)], dim=-1)
        return (self.all_heads(features) * head[..., None]).sum(dim=-2), None

    def subgoal(self, features: Tensor) -> Tensor:
        """Return the subgoal's one-hot vector, ``[..., events]``, which is 0 if there is none."""
        return features @ self._subgoal_selector


def break_ties(outputs: Tensor, mask: Array | None) -> Tensor:
    """Return noisy Q-values, whose argmax is a sample of a nearly greedy softmax.

    A greedy agent could repeat an action that does nothing until its episode ends.
    """
    return sample_logits(outputs / _TEMPERATURE, mask)


class EventPolicy(TeamQPolicy):
    """Explores where that can lead to a new event.

    Under a subgoal whose event it has seen n times, ε is at least 1 / (1 + n). A few more of its
    actions are *neglected* ones, which it seldom prefers and which have seldom caused an event.
    """

    network: SubgoalHeads
    _times_preferred: Tensor
    _events_caused: Tensor

    def __init__(self, network: SubgoalHeads, action_space: gym.Space, memory: EventMemory) -> None:
        super().__init__(network, action_space)
        self.memory = memory
        actions = int(self.action_space.nvec.max())
        self.register_buffer("_times_preferred", torch.zeros(actions, dtype=torch.long))
        self.register_buffer("_events_caused", torch.zeros(actions, dtype=torch.long))

    @torch.no_grad()
    def forward(self, batch: Batch, state: np.ndarray | None = None) -> Batch:
        """Return the actions as ``act``, ``[batch, agents]``, before ε has its effect."""
        mask = batch.obs.get("mask")
        q_values, _ = self.network(as_input(batch.obs.obs, self))
        actions = break_ties(masked(q_values, mask), mask).argmax(dim=-1)
        self._times_preferred += actions.flatten().bincount(minlength=len(self._times_preferred))

        neglect = -0.5 * (self._times_preferred.log1p() + self._events_caused.log1p())
        neglected = sample_logits(masked(neglect.expand_as(q_values), mask), mask).argmax(dim=-1)
        explores = torch.rand_like(q_values[..., 0]) < _SHARE_OF_NEGLECTED_ACTIONS
        return Batch(act=torch.where(explores, neglected, actions).cpu().numpy())

    def epsilons(self, features: np.ndarray) -> np.ndarray:
        subgoal = self.network.subgoal(as_input(features, self))
        floor = subgoal @ (1 / (1 + self.memory.seen))
        return floor.clamp(min=self.epsilon).cpu().numpy()

    def count_causes(self, actions: Tensor) -> None:
        """Note some actions, each of which has raised a counter."""
        self._events_caused += actions.long().bincount(minlength=len(self._events_caused))
