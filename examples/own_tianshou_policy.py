"""Trains Tianshou's own DQN as an executor, with one network shared by all the agents."""

import sys

from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import hierwrap

steps = 100 if "--quick" in sys.argv else 40_000
train_rows, test_rows = (
    hierwrap.to_tianshou(hierwrap.batched_env("HierNavigation-v0", num_envs=4), joint=False)
    for _ in range(2)
)
observations, actions = train_rows.observation_space[0], train_rows.action_space[0]
network = Net(state_shape=observations.shape, action_shape=actions.n, hidden_sizes=[64, 64])
policy = DiscreteQLearningPolicy(model=network, action_space=actions, eps_training=0.2)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=0.9, target_update_freq=100)
buffer = VectorReplayBuffer(20_000, len(train_rows))
stats = dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, train_rows, buffer, exploration_noise=True),
        test_collector=Collector(dqn, test_rows),
        test_step_num_episodes=len(test_rows),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=10 * len(train_rows),
        update_step_num_gradient_steps_per_sample=0.05,
    )
)
print(f"best mean reward, subgoal pay included: {stats.best_reward:.2f}")
