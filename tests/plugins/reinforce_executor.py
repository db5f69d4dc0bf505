"""An executor in one file: its settings, its network, and Tianshou's REINFORCE to train it."""

import torch
from tianshou.algorithm import Reinforce
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.utils.net.common import Net

import hierwrap


def build(observation_space, action_space, settings):
    network = Net(
        state_shape=observation_space.shape,
        action_shape=action_space.n,
        hidden_sizes=[settings.width] * settings.depth,
    )
    policy = ProbabilisticActorPolicy(
        actor=network,
        dist_fn=lambda logits: torch.distributions.Categorical(logits=logits),
        action_space=action_space,
        action_scaling=False,
    )
    optimizer = AdamOptimizerFactory(lr=settings.learning_rate)
    return Reinforce(policy=policy, optim=optimizer, gamma=settings.gamma)


hierwrap.register_executor(
    "reinforce", build, actions="discrete", settings={"depth": 1, "learning_rate": 0.02}
)
