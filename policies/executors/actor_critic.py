"""The actor and critics that make Tianshou's PPO into independent PPO and MAPPO."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.data import Batch
from torch import nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from hierwrap.policies.executors.networks import as_input, make_network, masked, split_logits
from hierwrap.wrappers.features import FeatureSpace

_FIRST_LOG_DEVIATION = -0.5


class Actor(nn.Module):
    """Gives a distribution over one agent's allowed actions."""

    def __init__(self, network: nn.Module, action_space: gym.Space) -> None:
        super().__init__()
        self.network, self.space = network, action_space
        if isinstance(action_space, gym.spaces.Box):
            first = torch.full(action_space.shape, _FIRST_LOG_DEVIATION)
            self.log_deviation = nn.Parameter(first)

    def forward(self, obs: Batch, state: Any = None, info: Any = None) -> tuple[torch.Tensor, None]:
        outputs, _ = self.network(as_input(obs.obs, self))
        return masked(outputs, obs.get("mask")), None

    def distribution(self, outputs: torch.Tensor) -> Distribution:
        if isinstance(self.space, gym.spaces.MultiDiscrete):
            return Independent(
                Categorical(logits=split_logits(outputs, self.space), validate_args=False), 1
            )
        if isinstance(self.space, gym.spaces.Box):
            return Independent(Normal(outputs, self.log_deviation.exp(), validate_args=False), 1)
        return Categorical(logits=outputs, validate_args=False)


class Critic(nn.Module):
    """Values one agent's observation. MAPPO's (Yu et al., 2022) is also given the global state."""

    def __init__(self, features: FeatureSpace, state: FeatureSpace | None, width: int) -> None:
        super().__init__()
        self.central = state is not None
        self.network = make_network(features if state is None else features + state, 1, width)

    def forward(self, obs: Batch) -> torch.Tensor:
        seen = np.concatenate([obs.obs, obs.state], axis=-1) if self.central else obs.obs
        return self.network(as_input(seen, self))[0]


def shared_policy(network: nn.Module, action_space: gym.Space) -> ProbabilisticActorPolicy:
    """Return the Tianshou policy for one agent's row. The action codec clips continuous actions."""
    actor = Actor(network, action_space)
    return ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=actor.distribution,
        action_space=action_space,
        deterministic_eval=True,
        action_scaling=False,
        action_bound_method=None,
    )
