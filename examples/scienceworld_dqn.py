"""Train Tianshou's unmodified DQN on ScienceWorld, in a Tianshou vector env with action masks."""

import argparse

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import hierwrap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train for a few steps")
steps = 30 if parser.parse_args().quick else 10_000


def make_env():
    env = gym.make(
        "HierScienceWorld-v0",
        task="use-thermometer",
        planner="rule",
        encoder="hash:64",
        actions="discrete",
        max_actions=64,
        max_steps=30,
    )
    # Doors keep their indices, so a plain network can learn to walk without the actions' encodings.
    env = gym.wrappers.FilterObservation(env, ["observation", "summary", "subgoal"])
    return hierwrap.TianshouObservation(env)


np.random.seed(0)
torch.manual_seed(0)
envs = DummyVectorEnv([make_env])
envs.seed(0)
observations = envs.observation_space[0]["obs"]
actions = envs.action_space[0]

network = Net(state_shape=observations.shape, action_shape=actions.n, hidden_sizes=[128])
policy = DiscreteQLearningPolicy(model=network, action_space=actions, eps_training=0.3)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=0.8, target_update_freq=100)
buffer = VectorReplayBuffer(steps, len(envs))
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, envs, buffer, exploration_noise=True),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=10,
        update_step_num_gradient_steps_per_sample=0.3,
        batch_size=32,
    )
)
envs.close()

played = buffer[buffer.sample_indices(0)]
last_scores = played.info.score[played.done][-20:].clip(min=0)
print(f"mean task score of the last {len(last_scores)} training episodes: {last_scores.mean():.1f}")
