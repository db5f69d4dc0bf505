"""Builds the ``dqn`` and ``sac`` executors from Tianshou's unmodified algorithms.

Each builder has the signature that ``hierwrap.register_executor`` asks for, so they also serve as
examples. A builder is given one agent's spaces, and all agents share the policy.

A `FeatureSpace` is the Box of one flat vector, and the sum of two is the space of their vectors
concatenated. A network from `make_network` returns its outputs and a hidden state, which is
``None`` here because no network is recurrent.
"""

import gymnasium as gym
import torch
from tianshou.algorithm import DQN, SAC, DiscreteSAC
from tianshou.algorithm.modelfree.discrete_sac import DiscreteSACPolicy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.sac import SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from torch import nn

from hierwrap.core.arrays import Array
from hierwrap.core.errors import InputError
from hierwrap.policies.executors.networks import TianshouNetwork, as_input, make_network
from hierwrap.policies.executors.settings import DQNSettings, SACSettings
from hierwrap.wrappers.action_codecs import UNBOUNDED
from hierwrap.wrappers.features import FeatureSpace

# The range of the log standard deviation of SAC's Gaussian, as in Tianshou's own actor.
_MIN_LOG_DEVIATION = -20
_MAX_LOG_DEVIATION = 2


def dqn(observations: FeatureSpace, actions: gym.spaces.Discrete, settings: DQNSettings) -> DQN:
    """Return double DQN (van Hasselt et al., 2016).

    >>> type(dqn(FeatureSpace(8), gym.spaces.Discrete(3), DQNSettings())).__name__
    'DQN'
    """
    network = TianshouNetwork(observations, int(actions.n), settings.width)
    return DQN(
        policy=DiscreteQLearningPolicy(model=network, action_space=actions),
        optim=AdamOptimizerFactory(lr=settings.learning_rate),
        gamma=settings.gamma,
        n_step_return_horizon=settings.n_step,
        target_update_freq=settings.target_every,
    )


def sac(
    observations: FeatureSpace, actions: gym.spaces.Discrete | gym.spaces.Box, settings: SACSettings
) -> SAC | DiscreteSAC:
    """Return soft actor-critic (Haarnoja et al., 2018), in its discrete form for ``Discrete``.

    >>> type(sac(FeatureSpace(8), gym.spaces.Discrete(3), SACSettings())).__name__
    'DiscreteSAC'
    """
    action_size = gym.spaces.flatdim(actions)
    width = settings.width
    if isinstance(actions, gym.spaces.Discrete):
        algorithm_class = DiscreteSAC
        actor = TianshouNetwork(observations, action_size, width)
        policy = DiscreteSACPolicy(actor=actor, action_space=actions)
        critics = [_SACCritic(observations, action_size, width) for _ in range(2)]
    elif actions.high.max() < UNBOUNDED:  # UNBOUNDED stands in for an infinite bound
        algorithm_class = SAC
        gaussian_actor = _SACGaussianActor(observations, action_size, width)
        policy = SACPolicy(actor=gaussian_actor, action_space=actions)
        observations_and_actions = observations + FeatureSpace(action_size)
        critics = [_SACCritic(observations_and_actions, outputs=1, width=width) for _ in range(2)]
    else:
        raise InputError("SAC squashes actions into their bounds. Give the Box finite ones.")
    optim = AdamOptimizerFactory(lr=settings.learning_rate)
    return algorithm_class(
        policy=policy,
        policy_optim=optim,
        critic=critics[0],
        critic2=critics[1],
        critic_optim=optim,
        tau=settings.tau,
        gamma=settings.gamma,
        alpha=settings.alpha,
        n_step_return_horizon=settings.n_step,
    )


class _SACGaussianActor(nn.Module):
    """Gives the means and standard deviations of continuous actions, each ``[batch, size]``."""

    def __init__(self, observations: FeatureSpace, action_size: int, width: int) -> None:
        super().__init__()
        self.network = make_network(observations, 2 * action_size, width)

    def forward(
        self, obs: Array, state: object = None, info: object = None
    ) -> tuple[tuple[torch.Tensor, torch.Tensor], None]:
        outputs, _ = self.network(as_input(obs, self))
        means, log_deviations = outputs.chunk(2, dim=-1)
        deviations = log_deviations.clamp(_MIN_LOG_DEVIATION, _MAX_LOG_DEVIATION).exp()
        return (means, deviations), None


class _SACCritic(nn.Module):
    """Gives Q(obs, action) for continuous actions, or all of Q(obs, ·) for discrete ones."""

    def __init__(self, inputs: FeatureSpace, outputs: int, width: int) -> None:
        super().__init__()
        self.network = make_network(inputs, outputs, width)

    def forward(self, obs: Array, action: Array | None = None) -> torch.Tensor:
        inputs = as_input(obs, self)
        if action is not None:
            inputs = torch.cat([inputs, as_input(action, self)], dim=-1)
        q_values, _ = self.network(inputs)
        return q_values
