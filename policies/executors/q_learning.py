"""QMIX, VDN and independent Q-learning, as Tianshou algorithms on a team's joint step.

The three differ only in their mixer, which turns the agents' Q-values into the value that is fitted
to the team's reward. The file reads in the order of one update: the formulas, the mixers, the
policy that collects data, and the algorithm that learns from it.

A batch's ``obs`` has three entries: ``obs`` is ``[batch, agents, features]``, ``state`` is
``[batch, state size]``, and the optional ``mask`` is ``[batch, agents, actions]``.
"""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm, Policy, TrainingStats
from tianshou.algorithm.optim import OptimizerFactory
from tianshou.data import Batch, ReplayBuffer
from torch import nn

from hierwrap.core.arrays import Array
from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.policies.executors.networks import ImageEncoder, as_input, masked
from hierwrap.wrappers.features import Image


def values_of(actions: torch.Tensor, q_values: torch.Tensor) -> torch.Tensor:
    """Return the Q-values ``[...]`` of actions ``[...]``, given all values ``[..., actions]``."""
    return q_values.gather(-1, actions[..., None]).squeeze(-1)


def double_q(online: torch.Tensor, target: torch.Tensor, mask: Array | None) -> torch.Tensor:
    """Return Q_target(argmax_a Q_online(a)), over the allowed actions.

    This is the bootstrap value of double DQN (van Hasselt et al., 2016).

    Args:
        online, target: The two networks' Q-values, ``[..., actions]``.
        mask: True for the allowed actions, or ``None`` if all are allowed.

    >>> online = torch.tensor([[9.0, 2.0, 1.0]])
    >>> target = torch.tensor([[4.0, 5.0, 6.0]])
    >>> double_q(online, target, [[False, True, True]])
    tensor([5.])
    """
    best_actions = masked(online, mask).argmax(dim=-1)
    return values_of(best_actions, target)


def td_loss(td_errors: torch.Tensor, weights: torch.Tensor | float = 1.0) -> torch.Tensor:
    """Return the weighted mean of the squared TD errors (QMIX, equation 6, as a mean).

    Args:
        td_errors: Mixed values minus their targets: ``[batch, 1]``, or ``[batch, agents]`` for
            independent Q-learning.
        weights: The importance weights of prioritised replay, ``[batch]``.

    >>> td_loss(torch.tensor([[1.0], [-3.0]]))
    tensor(5.)
    """
    sample_losses = td_errors.square().mean(dim=1)
    return (sample_losses * weights).mean()


def check_loss(loss: torch.Tensor) -> None:
    """Refuse a loss that is NaN or infinite, before a gradient step spoils the weights."""
    if not loss.isfinite():
        raise HierwrapError("The loss is not finite. Lower learning_rate, or check rewards.")


def mix(
    values: torch.Tensor,
    weights: tuple[torch.Tensor, torch.Tensor],
    biases: tuple[torch.Tensor, torch.Tensor],
) -> torch.Tensor:
    """Return QMIX's team value ``|W₂| · elu(|W₁| · values + b₁) + b₂``, as ``[batch, 1]``.

    Args:
        values: The agents' Q-values, ``[batch, agents]``.
        weights: W₁ as ``[batch, agents, width]``, and W₂ as ``[batch, width]``.
        biases: b₁ as ``[batch, width]``, and b₂ as ``[batch, 1]``.
    """
    first_weights, second_weights = weights
    first_bias, second_bias = biases
    weighted_values = (values[..., None] * first_weights.abs()).sum(dim=1)
    hidden = nn.functional.elu(weighted_values + first_bias)
    return (hidden * second_weights.abs()).sum(dim=1, keepdim=True) + second_bias


class NoMixer(nn.Module):
    """Independent Q-learning (Tan, 1993): the agents' values stay apart, ``[batch, agents]``."""

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        return values


class SumMixer(nn.Module):
    """VDN (Sunehag et al., 2018): the team's value is the sum of the agents', ``[batch, 1]``."""

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        return values.sum(dim=1, keepdim=True)


class MonotonicMixer(nn.Module):
    """QMIX (Rashid et al., 2018): a two-layer network whose weights hypernetworks compute.

    The weights are never negative, so each agent's best action is also the team's (equation 5).

    Args:
        agents: The number of agents.
        state: The number of features in the global state, which the hypernetworks read.
        width: The hidden units of the mixing network.
        hyper_width: The hidden units of the hypernetworks that compute its weights.
        images: The images among the state's features.

    >>> list(MonotonicMixer(agents=4, state=32)(torch.zeros(7, 4), torch.zeros(7, 32)).shape)
    [7, 1]
    """

    def __init__(
        self,
        agents: int,
        state: int,
        width: int = 32,
        hyper_width: int = 64,
        images: Sequence[Image] = (),
    ) -> None:
        super().__init__()
        self.images = ImageEncoder(state, images)
        encoded_size = self.images.size
        self.first_weights = _hypernetwork(encoded_size, hyper_width, agents * width)
        self.first_bias = nn.Linear(encoded_size, width)
        self.second_weights = _hypernetwork(encoded_size, hyper_width, width)
        self.second_bias = _hypernetwork(encoded_size, width, 1)

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        """Map values ``[batch, agents]`` and a state ``[batch, features]`` to ``[batch, 1]``."""
        agents = values.shape[1]
        encoded = self.images(state)
        first_weights = self.first_weights(encoded).unflatten(1, (agents, -1))
        first_bias = self.first_bias(encoded)
        second_bias = self.second_bias(encoded)
        second_weights = self.second_weights(encoded)
        return mix(values, (first_weights, second_weights), (first_bias, second_bias))


def _hypernetwork(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class TeamQPolicy(Policy):
    """An epsilon-greedy policy for a team: each agent acts on its Q-values, independently.

    Args:
        network: An `AgentNetwork`, which all agents share, with one output for each action.
        action_space: The team's ``MultiDiscrete``, with one entry for each agent.
        epsilon: In training, the probability that an agent takes a random allowed action.

    >>> from hierwrap.policies.executors.networks import AgentNetwork
    >>> policy = TeamQPolicy(AgentNetwork(8, 9), gym.spaces.MultiDiscrete([9] * 4))
    >>> policy(Batch(obs=Batch(obs=np.zeros((5, 4, 8))))).act.shape
    (5, 4)
    """

    def __init__(self, network: nn.Module, action_space: gym.Space, epsilon: float = 0.05) -> None:
        if not isinstance(action_space, gym.spaces.MultiDiscrete):
            raise InputError(
                f"Q-learning needs a discrete action for each agent of a team, not {action_space}. "
                "Use discrete actions, or an executor of the PPO family."
            )
        super().__init__(action_space=action_space)
        self.network = network
        self.epsilon = epsilon

    @torch.no_grad()
    def forward(self, batch: Batch, state: np.ndarray | None = None) -> Batch:
        """Return the greedy actions as ``act``, ``[batch, agents]``.

        For a recurrent network, ``state`` is the hidden state before this step. The result then
        holds the next hidden state as ``state``, and the given one as ``policy.memory``, which
        Tianshou's collector stores in the replay buffer.
        """
        hidden = None if state is None else as_input(state, self)
        q_values, next_hidden = self.network(as_input(batch.obs.obs, self), hidden)
        actions = masked(q_values, batch.obs.get("mask")).argmax(dim=-1)
        result = Batch(act=actions.cpu().numpy())
        if next_hidden is not None:
            # In numpy, because Tianshou's collector fails to clear a tensor between episodes.
            result.state = next_hidden.cpu().numpy()
            result.policy = Batch(memory=np.zeros_like(result.state) if state is None else state)
        return result

    def add_exploration_noise(self, act: np.ndarray, batch: Batch) -> np.ndarray:
        """In training, replace each action by a random allowed one with probability ``epsilon``."""
        if not self.is_within_training_step:
            return act
        # The mask adds 1 to each allowed action's uniform draw, so the largest is an allowed one.
        draws = np.random.random((*act.shape, self.action_space.nvec.max()))
        random_actions = (draws + batch.obs.get("mask", 0)).argmax(axis=-1)
        explores = np.random.random(act.shape) < self.epsilons(batch.obs.obs)
        return np.where(explores, random_actions, act)

    def epsilons(self, features: np.ndarray) -> np.ndarray:
        """Return each agent's ε, ``[batch, agents]``, given its features."""
        return np.full(features.shape[:2], self.epsilon)


@dataclass(kw_only=True)
class QStats(TrainingStats):
    """What one update reports to Tianshou's trainer."""

    loss: float


class TeamQLearning(OffPolicyAlgorithm):
    """N-step double Q-learning through a mixer. It bootstraps at truncation, not at termination.

    Tianshou calls `_preprocess_batch` for the targets, and `_update_with_batch` for the step.

    Args:
        policy: The policy whose network is trained.
        optim: Makes the optimiser, such as Tianshou's ``AdamOptimizerFactory``.
        mixer: Maps the agents' values and the global state to what is fitted to the team's reward.
            The default is the algorithm's ``default_mixer``.
        gamma: The discount.
        n_step: How many rewards a target sums before it bootstraps.
        target_every: The updates between two copies to the target networks.
        max_grad_norm: The norm to which gradients are clipped.
        context: The burn-in steps that a recurrent network replays from a stored hidden state.
    """

    default_mixer: ClassVar[type[nn.Module]] = NoMixer

    def __init__(
        self,
        *,
        policy: TeamQPolicy,
        optim: OptimizerFactory,
        mixer: nn.Module | None = None,
        gamma: float = 0.9,
        n_step: int = 3,
        target_every: int = 100,
        max_grad_norm: float = 10.0,
        context: int = 4,
    ) -> None:
        super().__init__(policy=policy)
        if mixer is None:
            mixer = self.default_mixer()
        self.online = nn.ModuleDict({"agents": policy.network, "mixer": mixer})
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optim = self._create_optimizer(self.online, optim, max_grad_norm)
        self.gamma = gamma
        self.n_step = n_step
        self.target_every = target_every
        self.context = context
        self.register_buffer("updates", torch.tensor(0))

    def _preprocess_batch(self, batch: Batch, buffer: ReplayBuffer, indices: np.ndarray) -> Batch:
        """Add ``returns``: the discounted sum of n rewards, plus γⁿ times the bootstrap value."""
        batch = self.compute_nstep_return(
            batch, buffer, indices, self._bootstrap_value, self.gamma, self.n_step
        )
        if self.policy.network.recurrent:
            batch.memory = self._burn_in(self.online["agents"], buffer, indices)
        return batch

    def _update_with_batch(self, batch: Batch) -> QStats:
        """Take one gradient step towards the batch's ``returns``."""
        q_values, _ = self.online["agents"](as_input(batch.obs.obs, self), batch.get("memory"))
        actions = torch.as_tensor(batch.act, device=q_values.device)
        agent_values = values_of(actions, q_values)
        mixed_values = self.online["mixer"](agent_values, as_input(batch.obs.state, self))
        td_errors = mixed_values - batch.returns
        loss = td_loss(td_errors, batch.get("weight", 1.0))
        check_loss(loss)
        self.optim.step(loss)

        batch.weight = td_errors.detach().abs().mean(dim=1)  # new priorities, if the buffer has any
        self.updates += 1
        if self.updates % self.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())
        return QStats(loss=loss.item())

    def _bootstrap_value(self, buffer: ReplayBuffer, indices: np.ndarray) -> torch.Tensor:
        """Return the mixed target value of the observations that follow these transitions."""
        next_obs = buffer.obs_next[indices]
        features = as_input(next_obs.obs, self)
        online_network = self.online["agents"]
        target_network = self.target["agents"]
        online_q, _ = online_network(features, self._hidden_after(online_network, buffer, indices))
        target_q, _ = target_network(features, self._hidden_after(target_network, buffer, indices))
        agent_values = double_q(online_q, target_q, next_obs.get("mask"))
        return self.target["mixer"](agent_values, as_input(next_obs.state, self))

    def _hidden_after(
        self, network: nn.Module, buffer: ReplayBuffer, indices: np.ndarray
    ) -> torch.Tensor | None:
        """Return a network's hidden state after these transitions, if it is recurrent."""
        if not self.policy.network.recurrent:
            return None
        hidden_before = self._burn_in(network, buffer, indices)
        _, hidden = network(as_input(buffer.obs.obs[indices], self), hidden_before)
        return hidden

    def _burn_in(
        self, network: nn.Module, buffer: ReplayBuffer, indices: np.ndarray
    ) -> torch.Tensor:
        """Return a network's hidden state before these transitions, ``[batch, agents, width]``.

        As in R2D2 (Kapturowski et al., 2019), the network starts from the hidden state that was
        stored ``context`` steps earlier, and replays the observations since then.
        """
        steps = [indices]  # buffer indices, [batch], for each step up to these, oldest first
        for _ in range(self.context):
            steps.insert(0, buffer.prev(steps[0]))
        hidden = as_input(buffer.policy.memory[steps[0]], self)
        for step, next_step in itertools.pairwise(steps):
            _, next_hidden = network(as_input(buffer.obs.obs[step], self), hidden)
            # At the start of an episode, prev() returns the same index, and nothing is replayed.
            advanced = torch.as_tensor(step != next_step, device=hidden.device)
            hidden = torch.where(advanced[:, None, None], next_hidden, hidden)
        return hidden


class IndependentQ(TeamQLearning):
    """Fits each agent's Q-value to the team's reward. It takes `TeamQLearning`'s arguments.

    >>> from tianshou.algorithm.optim import AdamOptimizerFactory
    >>> from hierwrap.policies.executors.networks import AgentNetwork
    >>> policy = TeamQPolicy(AgentNetwork(8, 9), gym.spaces.MultiDiscrete([9] * 4))
    >>> IndependentQ(policy=policy, optim=AdamOptimizerFactory()).online["mixer"]
    NoMixer()
    """

    default_mixer = NoMixer


class VDN(TeamQLearning):
    """Fits the sum of the agents' Q-values to the team's reward, with `TeamQLearning`'s arguments.

    >>> from tianshou.algorithm.optim import AdamOptimizerFactory
    >>> from hierwrap.policies.executors.networks import AgentNetwork
    >>> policy = TeamQPolicy(AgentNetwork(8, 9), gym.spaces.MultiDiscrete([9] * 4))
    >>> VDN(policy=policy, optim=AdamOptimizerFactory()).online["mixer"]
    SumMixer()
    """

    default_mixer = SumMixer


class QMIX(TeamQLearning):
    """Fits a monotonic mix of the agents' Q-values to the team's reward, given the global state.

    The arguments that are not listed here are those of `TeamQLearning`.

    Args:
        state_size: The number of features in the global state.
        state_images: The images among those features, which are read by convolution.

    >>> from tianshou.algorithm.optim import AdamOptimizerFactory
    >>> from hierwrap.policies.executors.networks import AgentNetwork
    >>> policy = TeamQPolicy(AgentNetwork(8, 9), gym.spaces.MultiDiscrete([9] * 4))
    >>> QMIX(policy=policy, state_size=32, optim=AdamOptimizerFactory()).n_step
    3
    """

    def __init__(
        self,
        *,
        policy: TeamQPolicy,
        state_size: int,
        state_images: Sequence[Image] = (),
        optim: OptimizerFactory,
        gamma: float = 0.9,
        n_step: int = 3,
        target_every: int = 100,
        max_grad_norm: float = 10.0,
        context: int = 4,
    ) -> None:
        agents = len(policy.action_space)
        device = next(policy.parameters()).device
        super().__init__(
            policy=policy,
            optim=optim,
            mixer=MonotonicMixer(agents, state_size, images=state_images).to(device),
            gamma=gamma,
            n_step=n_step,
            target_every=target_every,
            max_grad_norm=max_grad_norm,
            context=context,
        )
