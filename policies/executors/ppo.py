"""The actor and the critic that make Tianshou's PPO into independent PPO and MAPPO.

Tianshou sees each agent as one environment, so a batch has one row for each agent and all agents
share the actor. The two methods differ only in whether the critic also reads the global state.

An observation is a Tianshou ``Batch``. Its ``obs`` holds the agents' features, ``state`` the global
state, and ``mask`` the allowed actions, if the environment gives a mask.
"""

import gymnasium as gym
import torch
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.data import Batch
from torch import nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from hierwrap.policies.executors.networks import as_input, make_network, masked, split_logits
from hierwrap.wrappers.features import FeatureSpace

_INITIAL_LOG_DEVIATION = -0.5  # a standard deviation of about 0.6


class PPOActor(nn.Module):
    """Gives a distribution over one agent's allowed actions.

    Args:
        network: Outputs logits, or the means of continuous actions.
        action_space: One agent's ``Discrete``, ``MultiDiscrete`` or ``Box``. A ``Box`` gets a
            Gaussian with a learnt standard deviation that does not depend on the observation.
    """

    def __init__(self, network: nn.Module, action_space: gym.Space) -> None:
        super().__init__()
        self.network = network
        self.space = action_space
        if isinstance(action_space, gym.spaces.Box):
            initial = torch.full(action_space.shape, _INITIAL_LOG_DEVIATION)
            self.log_deviation = nn.Parameter(initial)

    def forward(
        self, obs: Batch, state: object = None, info: object = None
    ) -> tuple[torch.Tensor, None]:
        """Return the masked outputs ``[batch, outputs]``, and no hidden state."""
        outputs, _ = self.network(as_input(obs.obs, self))
        return masked(outputs, obs.get("mask")), None

    def distribution(self, outputs: torch.Tensor) -> Distribution:
        """Return the distribution over whole actions that `forward`'s outputs describe."""
        if isinstance(self.space, gym.spaces.MultiDiscrete):
            components = Categorical(logits=split_logits(outputs, self.space), validate_args=False)
            return Independent(components, reinterpreted_batch_ndims=1)
        if isinstance(self.space, gym.spaces.Box):
            dimensions = Normal(outputs, self.log_deviation.exp(), validate_args=False)
            return Independent(dimensions, reinterpreted_batch_ndims=1)
        return Categorical(logits=outputs, validate_args=False)


class PPOCritic(nn.Module):
    """Estimates the value of one agent's observation.

    Args:
        features: The space of one agent's features.
        state: The space of the global state, for MAPPO's centralised critic (Yu et al., 2022).
            ``None`` gives the critic of independent PPO.
        width: The units in each hidden layer.
        standardizer: What the agent's features pass through first, if anything.
    """

    def __init__(
        self,
        features: FeatureSpace,
        state: FeatureSpace | None,
        width: int,
        standardizer: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.standardizer = standardizer or nn.Identity()
        self.is_centralised = state is not None
        inputs = features if state is None else features + state
        self.network = make_network(inputs, outputs=1, width=width)

    def forward(self, obs: Batch) -> torch.Tensor:
        """Return the values, ``[batch, 1]``."""
        inputs = self.standardizer(as_input(obs.obs, self))
        if self.is_centralised:
            inputs = torch.cat([inputs, as_input(obs.state, self)], dim=-1)
        values, _ = self.network(inputs)
        return values


def shared_policy(network: nn.Module, action_space: gym.Space) -> ProbabilisticActorPolicy:
    """Return the Tianshou policy that every agent follows, given one agent's action space."""
    actor = PPOActor(network, action_space)
    return ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=actor.distribution,
        action_space=action_space,
        deterministic_eval=True,
        # The action codec scales and clips continuous actions.
        action_scaling=False,
        action_bound_method=None,
    )
