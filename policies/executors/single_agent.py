"""Builds Tianshou's own DQN and SAC, as ``hierwrap.register_executor`` asks."""

from typing import Any

import gymnasium as gym
import torch
from tianshou.algorithm import DQN, SAC, DiscreteSAC
from tianshou.algorithm.modelfree.discrete_sac import DiscreteSACPolicy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.sac import SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.networks import TianshouNetwork, as_input
from hierwrap.policies.executors.settings import DQNSettings, SACSettings
from hierwrap.wrappers.action_parts import UNBOUNDED
from hierwrap.wrappers.features import FeatureSpace

_LOG_DEVIATIONS = -20, 2


def dqn(observations: FeatureSpace, actions: gym.spaces.Discrete, settings: DQNSettings) -> DQN:
    """Return double DQN (van Hasselt et al., 2016)."""
    network = TianshouNetwork(observations, int(actions.n), settings.width)
    return DQN(
        policy=DiscreteQLearningPolicy(model=network, action_space=actions),
        optim=AdamOptimizerFactory(lr=settings.learning_rate),
        gamma=settings.gamma,
        n_step_return_horizon=settings.n_step,
        target_update_freq=settings.target_every,
    )


def sac(observations: FeatureSpace, actions: Any, settings: SACSettings) -> SAC | DiscreteSAC:
    """Return soft actor-critic (Haarnoja et al., 2018), in its discrete form for Discrete."""
    size, width = gym.spaces.flatdim(actions), settings.width
    if is_discrete := isinstance(actions, gym.spaces.Discrete):
        policy = DiscreteSACPolicy(
            actor=TianshouNetwork(observations, size, width), action_space=actions
        )
        critics = [_Critic(observations, size, width) for _ in range(2)]
    elif actions.high.max() < UNBOUNDED:
        policy = SACPolicy(
            actor=_GaussianActor(observations, 2 * size, width), action_space=actions
        )
        critics = [_Critic(observations + FeatureSpace(size), 1, width) for _ in range(2)]
    else:
        raise InputError("SAC squashes actions into their bounds. Give the Box finite ones.")
    optim = AdamOptimizerFactory(lr=settings.learning_rate)
    return (DiscreteSAC if is_discrete else SAC)(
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


class _GaussianActor(TianshouNetwork):
    def forward(self, obs: Any, state: Any = None, info: Any = None) -> tuple[Any, None]:
        means, log_deviations = super().forward(obs)[0].chunk(2, dim=-1)
        return (means, log_deviations.clamp(*_LOG_DEVIATIONS).exp()), None


class _Critic(TianshouNetwork):
    def forward(self, *obs_and_action: Any) -> torch.Tensor:  # type: ignore[override]
        return super().forward(torch.cat([as_input(x, self) for x in obs_and_action], dim=-1))[0]
