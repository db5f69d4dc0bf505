"""Q-learning of every subgoal of ``events=`` from every step, whichever subgoal was asked for.

This is hindsight relabelling (Andrychowicz et al., 2017) with all goals at once (Kaelbling, 1993).
The network has a *head* of Q-values for each event, and a last one for the task without a subgoal.
A step is relabelled for each head with the reward that it would have earned under that subgoal.
Once the event has happened, a head bootstraps from the task's head, so the executor also prefers
the ways of reaching a subgoal that serve the task.
"""

from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm
from tianshou.algorithm.optim import OptimizerFactory
from tianshou.data import Batch, ReplayBuffer
from torch import Tensor, nn

from hierwrap.policies.executors.networks import as_input, make_network, masked
from hierwrap.policies.executors.q_learning import QStats, TeamQPolicy, check_loss, values_of
from hierwrap.wrappers.features import FeatureSpace

_STEPS_KEPT_PER_EVENT = 256
_MAX_KEPT_NUMBERS = 2**24  # which are 64 MiB
_SHARE_OF_EVENTS_IN_A_BATCH = 1 / 8


class SubgoalHeads(nn.Module):
    """A network that gives the Q-values under every subgoal, and acts on those of the one shown.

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
        self.network = make_network(space, (events + 1) * actions, width)
        selector = torch.zeros(space.size, events)
        for start in starts:
            selector[start : start + events] = torch.eye(events)
        self.register_buffer("_subgoal_selector", selector, persistent=False)
        self.register_buffer("_is_state", 1 - selector.sum(dim=1), persistent=False)

    def all_heads(self, features: Tensor) -> Tensor:
        """Map ``[..., features]`` to ``[..., events + 1, actions]``, whatever the subgoal is."""
        outputs, _ = self.network(features * self._is_state)
        return outputs.unflatten(-1, self._shape)

    def forward(self, features: Tensor, memory: None = None) -> tuple[Tensor, None]:
        """Return the Q-values ``[..., actions]`` under the subgoal, and no hidden state."""
        subgoal = self.subgoal(features)
        head = torch.cat([subgoal, 1 - subgoal.sum(dim=-1, keepdim=True)], dim=-1)
        return (self.all_heads(features) * head[..., None]).sum(dim=-2), None

    def subgoal(self, features: Tensor) -> Tensor:
        """Return the subgoal's one-hot vector, ``[..., events]``, which is 0 if there is none."""
        return features @ self._subgoal_selector


class Steps(NamedTuple):
    """Steps of single agents. The first axis of every tensor counts them.

    Attributes:
        rewards: What each step would have earned under each head, ``[steps, events + 1]``.
        rose: 1 for the counters that each step raised, ``[steps, events]``.
        not_terminated: 0 for a step that terminated its episode, and else 1.
        next_mask: 1 for the actions that are allowed after each step, ``[steps, actions]``.
    """

    features: Tensor
    actions: Tensor
    rewards: Tensor
    rose: Tensor
    not_terminated: Tensor
    next_features: Tensor
    next_mask: Tensor


def relabelled_rewards(
    task_rewards: np.ndarray, rose: np.ndarray, undone: np.ndarray, weight: float
) -> np.ndarray:
    """Return what a step would have earned under each subgoal, and last what it would without one.

    Args:
        task_rewards: The environment's rewards, ``[...]``.
        rose: With ``undone``, the attributes of an ``EventReward``.
        weight: The factor on the subgoal reward.

    >>> relabelled_rewards(np.array([0.5]), np.array([[True, False]]), np.array([2]), weight=1)
    array([[ 1.5, -1.5,  0.5]])
    """
    subgoal_rewards = weight * np.where(rose, 1, -undone[..., None])
    no_subgoal = np.zeros_like(subgoal_rewards[..., :1])
    return task_rewards[..., None] + np.concatenate([subgoal_rewards, no_subgoal], axis=-1)


def hindsight_targets(steps: Steps, next_values: Tensor, gamma: float) -> Tensor:
    """Return each head's one-step target, ``[steps, events + 1]``, given its next values."""
    task_values = next_values[:, -1:]
    event_values = torch.where(steps.rose > 0, task_values, next_values[:, :-1])
    bootstrap = torch.cat([event_values, task_values], dim=1)
    return steps.rewards + gamma * steps.not_terminated[:, None] * bootstrap


class EventMemory(nn.Module):
    """The latest steps at which each event happened.

    Uniform replay would seldom draw an event that has happened only a few times, and would soon
    forget it.

    Attributes:
        seen: How often each event has happened, ``[events]``.
    """

    _rows: Tensor
    seen: Tensor

    def __init__(self, features: int, events: int, actions: int) -> None:
        super().__init__()
        self._widths = [features, 1, events + 1, events, 1, features, actions]  # those of Steps
        affordable = _MAX_KEPT_NUMBERS // (events * sum(self._widths))
        self._capacity = int(np.clip(affordable, 1, _STEPS_KEPT_PER_EVENT))
        self.register_buffer("_rows", torch.zeros(events, self._capacity, sum(self._widths)))
        self.register_buffer("seen", torch.zeros(events, dtype=torch.long))

    def add(self, steps: Steps) -> None:
        """Keep those of some steps that raised a counter."""
        for step, event in steps.rose.nonzero().tolist():
            row = torch.cat([field[step].reshape(-1).float() for field in steps])
            self._rows[event, self.seen[event] % self._capacity] = row
            self.seen[event] += 1

    def sample(self, count: int) -> Steps | None:
        """Return steps, with the same chance for each event so far. Without any, return None."""
        if count == 0 or not self.seen.any():
            return None
        events = torch.multinomial((self.seen > 0).float(), count, replacement=True)
        kept = self.seen[events].clamp(max=self._capacity)
        places = (torch.rand(count).to(kept.device) * kept).long()
        steps = Steps(*self._rows[events, places].split(self._widths, dim=1))
        return steps._replace(
            actions=steps.actions[:, 0].long(), not_terminated=steps.not_terminated[:, 0]
        )


class EventEpsilonPolicy(TeamQPolicy):
    """Explores more under a subgoal whose event it has seldom seen, as its Q-values mean little.

    After n such events, ε is at least 1 / √(1 + n).
    """

    network: SubgoalHeads

    def __init__(self, network: SubgoalHeads, action_space: gym.Space, memory: EventMemory) -> None:
        super().__init__(network, action_space)
        self.memory = memory

    def epsilons(self, features: np.ndarray) -> np.ndarray:
        subgoal = self.network.subgoal(as_input(features, self))
        floor = subgoal @ (1 + self.memory.seen).rsqrt()
        return floor.clamp(min=self.epsilon).cpu().numpy()


class HindsightQ(OffPolicyAlgorithm):
    """One-step Q-learning of all the heads of a `SubgoalHeads`, for each agent on its own.

    Targets of more steps would follow the subgoal that was asked for, and mislead the other heads.
    There is no target network, which would slow one-step targets down. As in PQN (Gallici et al.,
    2024), LayerNorm keeps the values stable.

    A collected step must have ``rewards`` and ``rose``, as in `Steps`, under its key ``policy``.

    Args:
        policy: The policy whose network is trained.
        optim: Makes the optimiser.
        gamma: The discount.
    """

    def __init__(
        self, *, policy: EventEpsilonPolicy, optim: OptimizerFactory, gamma: float
    ) -> None:
        super().__init__(policy=policy)
        self.optim = self._create_optimizer(policy.network, optim, max_grad_norm=10.0)
        self.gamma = gamma

    def remember(self, step: Batch) -> None:
        """Keep the events of a step that has just been collected."""
        if step.policy.rose.any():
            self.policy.memory.add(self._as_steps(step, slice(None)))

    def _preprocess_batch(self, batch: Batch, buffer: ReplayBuffer, indices: np.ndarray) -> Batch:
        """Return the sampled steps, and some from the memory of events."""
        steps = self._as_steps(buffer, indices)
        events = self.policy.memory.sample(int(_SHARE_OF_EVENTS_IN_A_BATCH * len(indices)))
        if events is not None:
            steps = Steps(*map(torch.cat, zip(steps, events, strict=True)))
        return Batch(steps._asdict())

    def _update_with_batch(self, batch: Batch) -> QStats:
        steps = Steps(**batch)
        network = self.policy.network
        with torch.no_grad():
            next_q = network.all_heads(steps.next_features)
            best_actions = masked(next_q, steps.next_mask[:, None] > 0).argmax(dim=-1)
            next_values = values_of(best_actions, next_q)
            targets = hindsight_targets(steps, next_values, self.gamma)
        actions = steps.actions[:, None].expand_as(targets)
        loss = (values_of(actions, network.all_heads(steps.features)) - targets).square().mean()
        check_loss(loss)
        self.optim.step(loss)
        return QStats(loss=loss.item())

    def _as_steps(self, source: Batch | ReplayBuffer, indices: np.ndarray | slice) -> Steps:
        """Return some of the teams' steps, ``[teams, agents, ...]``, with a row for each agent."""

        def by_agent(values: np.ndarray) -> Tensor:
            return as_input(values[indices], self).flatten(0, 1)

        agents = source.act.shape[1]
        actions = by_agent(source.act).long()
        if "mask" in source.obs_next:
            next_mask = by_agent(source.obs_next.mask)
        else:
            next_mask = actions.new_ones(len(actions), self.policy.action_space.nvec.max()).float()
        return Steps(
            features=by_agent(source.obs.obs),
            actions=actions,
            rewards=by_agent(source.policy.rewards),
            rose=by_agent(source.policy.rose),
            not_terminated=as_input(~source.terminated[indices], self).repeat_interleave(agents),
            next_features=by_agent(source.obs_next.obs),
            next_mask=next_mask,
        )
