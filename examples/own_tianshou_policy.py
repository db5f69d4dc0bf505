"""Trains Tianshou's stock DQN as an executor, with one network shared by all the agents.

Only `make_envs` uses hierwrap. The rest is an ordinary Tianshou script.
"""

import sys

from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import hierwrap

STEPS = 100 if "--quick" in sys.argv else 40_000


def make_envs():
    """Return four worlds as a Tianshou vector environment, with one entry for each agent."""
    worlds = hierwrap.batched_env("HierNavigation-v0", num_envs=4)
    return hierwrap.to_tianshou(worlds, joint=False)


train_envs = make_envs()
test_envs = make_envs()
observation_space = train_envs.observation_space[0]
action_space = train_envs.action_space[0]

network = Net(
    state_shape=observation_space.shape, action_shape=action_space.n, hidden_sizes=[64, 64]
)
policy = DiscreteQLearningPolicy(model=network, action_space=action_space, eps_training=0.2)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=0.9, target_update_freq=100)
buffer = VectorReplayBuffer(20_000, len(train_envs))
stats = dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, train_envs, buffer, exploration_noise=True),
        test_collector=Collector(dqn, test_envs),
        test_step_num_episodes=len(test_envs),
        max_epochs=1,
        epoch_num_steps=STEPS,
        collection_step_num_env_steps=10 * len(train_envs),
        update_step_num_gradient_steps_per_sample=0.05,
    )
)
print(f"best mean return, subgoal rewards included: {stats.best_reward:.2f}")
