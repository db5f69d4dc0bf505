"""QMIX, VDN and independent Q-learning, as Tianshou algorithms on a team's joint step."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm, Policy, TrainingStats
from tianshou.algorithm.optim import OptimizerFactory
from tianshou.data import Batch, ReplayBuffer
from torch import nn

from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.policies.executors.mixers import MonotonicMixer, NoMixer, SumMixer
from hierwrap.policies.executors.networks import as_input, masked
from hierwrap.wrappers.features import Image


class TeamQPolicy(Policy):
    """Each agent takes its best allowed action or, in training, with chance ``epsilon``, any.

    Args:
        network: An AgentNetwork, which all agents share.
        action_space: The team's, with one entry for each agent.
    """

    def __init__(self, network: Any, action_space: gym.Space, epsilon: float = 0.05) -> None:
        if not isinstance(action_space, gym.spaces.MultiDiscrete):
            raise InputError(
                f"Q-learning needs a discrete action for each agent of a team, not {action_space}. "
                "Use discrete actions, or an executor of the PPO family."
            )
        super().__init__(action_space=action_space)
        self.network, self.epsilon = network, epsilon

    @torch.no_grad()
    def forward(self, batch: Batch, state: np.ndarray | None = None) -> Batch:
        before = None if state is None else as_input(state, self)
        values, memory = self.network(as_input(batch.obs.obs, self), before)
        result = Batch(act=masked(values, batch.obs.get("mask")).argmax(dim=-1).cpu().numpy())
        if memory is not None:
            # In numpy, because Tianshou's collector fails to clear a tensor between episodes.
            result.state = memory.cpu().numpy()
            result.policy = Batch(memory=np.zeros_like(result.state) if state is None else state)
        return result

    def add_exploration_noise(self, act: np.ndarray, batch: Batch) -> np.ndarray:
        if not self.is_within_training_step:
            return act
        draws = np.random.random((*act.shape, self.action_space.nvec.max()))
        anything = (draws + batch.obs.get("mask", 0)).argmax(axis=-1)
        return np.where(np.random.random(act.shape) < self.epsilon, anything, act)


@dataclass(kw_only=True)
class QStats(TrainingStats):
    loss: float


class TeamQLearning(OffPolicyAlgorithm):
    """Double Q-learning through a mixer. A time-out is bootstrapped, and a termination is not.

    Args:
        n_step: How many real rewards a target holds.
        target_every: The updates between two copies to the target networks.
        context: How many earlier steps a recurrent network replays, from its stored memory.
    """

    def __init__(
        self,
        *,
        policy: TeamQPolicy,
        mixer: nn.Module,
        optim: OptimizerFactory,
        gamma: float = 0.9,
        n_step: int = 3,
        target_every: int = 100,
        max_grad_norm: float = 10.0,
        context: int = 4,
    ) -> None:
        super().__init__(policy=policy)
        self.online = nn.ModuleDict({"agents": policy.network, "mixer": mixer})
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optim = self._create_optimizer(self.online, optim, max_grad_norm)
        self.gamma, self.n_step, self.target_every = gamma, n_step, target_every
        self.context = context
        self.register_buffer("updates", torch.tensor(0))

    def _preprocess_batch(self, batch: Batch, buffer: ReplayBuffer, indices: np.ndarray) -> Batch:
        batch = self.compute_nstep_return(
            batch, buffer, indices, self._next_value, self.gamma, self.n_step
        )
        if self.policy.network.recurrent:
            batch.memory = self._memory_before(self.online, buffer, indices)
        return batch

    def _update_with_batch(self, batch: Batch) -> QStats:
        values, _ = self.online["agents"](as_input(batch.obs.obs, self), batch.get("memory"))
        actions = torch.as_tensor(batch.act, device=values.device)
        team = self.online["mixer"](_take(values, actions), as_input(batch.obs.state, self))
        errors = team - batch.returns
        loss = (errors.square().mean(dim=1) * batch.get("weight", 1.0)).mean()
        if not loss.isfinite():
            raise HierwrapError("The loss is not finite. Lower learning_rate, or check rewards.")
        self.optim.step(loss)
        batch.weight = errors.detach().abs().mean(dim=1)  # what a prioritised buffer reads
        self.updates += 1
        if self.updates % self.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())
        return QStats(loss=loss.item())

    def _next_value(self, buffer: ReplayBuffer, indices: np.ndarray) -> torch.Tensor:
        after = buffer.obs_next[indices]
        online, target = (
            networks["agents"](
                as_input(after.obs, self), self._memory_after(networks, buffer, indices)
            )[0]
            for networks in (self.online, self.target)
        )
        values = double_q(online, target, after.get("mask"))
        return self.target["mixer"](values, as_input(after.state, self))

    def _memory_after(self, networks: Any, buffer: ReplayBuffer, indices: np.ndarray) -> Any:
        """Return the agents' memory after the steps at these indices, if they have one."""
        if not self.policy.network.recurrent:
            return None
        seen = as_input(buffer.obs.obs[indices], self)
        return networks["agents"](seen, self._memory_before(networks, buffer, indices))[1]

    def _memory_before(
        self, networks: Any, buffer: ReplayBuffer, indices: np.ndarray
    ) -> torch.Tensor:
        """Return the memory before these steps, by R2D2's replay from a stored state."""
        trail = [indices]
        for _ in range(self.context):
            trail.insert(0, buffer.prev(trail[0]))
        memory = as_input(buffer.policy.memory[trail[0]], self)
        for now, later in itertools.pairwise(trail):
            _, updated = networks["agents"](as_input(buffer.obs.obs[now], self), memory)
            # prev() stands still at the start of an episode.
            moved = torch.as_tensor(now != later, device=memory.device)
            memory = torch.where(moved[:, None, None], updated, memory)
        return memory


class QMIX(TeamQLearning):
    """Mixes the agents' values monotonically, given a global state of ``state_size`` features.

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
        **arguments: Any,
    ) -> None:
        mixer = MonotonicMixer(len(policy.action_space), state_size, images=state_images)
        super().__init__(policy=policy, mixer=mixer.to(as_input(0, policy).device), **arguments)


class VDN(TeamQLearning):
    """Adds the agents' values up."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(mixer=SumMixer(), **arguments)


class IndependentQ(TeamQLearning):
    """Fits each agent's value to the team's reward on its own."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(mixer=NoMixer(), **arguments)


def double_q(online: torch.Tensor, target: torch.Tensor, mask: object) -> torch.Tensor:
    """Return the target's value of the best allowed online action (van Hasselt et al., 2016).

    >>> online, target = torch.tensor([[9.0, 2.0, 1.0]]), torch.tensor([[4.0, 5.0, 6.0]])
    >>> double_q(online, target, [[False, True, True]])
    tensor([5.])
    """
    return _take(target, masked(online, mask).argmax(dim=-1))


def _take(values: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    return values.gather(-1, actions[..., None]).squeeze(-1)
