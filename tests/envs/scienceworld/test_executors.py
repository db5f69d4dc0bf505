"""Other libraries' learners, unmodified, on vector observations and masked actions."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net


class Audit(gym.Wrapper):
    """Notes whether each action was on offer."""

    def step(self, action):
        self.allowed.append(self.env.get_wrapper_attr("action_masks")()[action])
        obs, *outcome = self.env.step(action)
        assert obs in self.observation_space
        return obs, *outcome


@pytest.fixture
def env(world):
    arguments = {"encoder": "hash:16", "actions": "discrete", "max_actions": 32, "max_steps": 10}
    env = Audit(gym.make("HierScienceWorld-v0", planner="rule", **arguments))
    env.unwrapped._simulator = world.simulator
    env.allowed = []
    return env


def changed(before, module):
    return any(not torch.equal(before[name], now) for name, now in module.state_dict().items())


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
def test_stable_baselines3_trains(env, algorithm):
    model = algorithm("MultiInputPolicy", env, n_steps=16, batch_size=16, n_epochs=1, seed=0)
    before = copy.deepcopy(model.policy.state_dict())
    model.learn(32)
    assert changed(before, model.policy)
    assert len(env.allowed) == 32
    assert all(env.allowed) == (algorithm is MaskablePPO)


def test_tianshous_dqn_trains(env):
    def convert(obs):
        return {"obs": np.append(obs["summary"], obs["subgoal"]), "mask": obs["action_mask"]}

    net = Net(state_shape=32, action_shape=32)
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space, eps_training=0.5)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(), target_update_freq=5)
    envs = DummyVectorEnv([lambda: gym.wrappers.TransformObservation(env, convert, None)])
    collector = Collector(dqn, envs, VectorReplayBuffer(100, 1), exploration_noise=True)
    before = copy.deepcopy(net.state_dict())
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=32,
            collection_step_num_env_steps=16,
            update_step_num_gradient_steps_per_sample=0.25,
            show_progress=False,
        )
    )
    assert changed(before, net)
    assert len(env.allowed) == 32
    assert all(env.allowed)
