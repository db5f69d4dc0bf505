"""Tianshou's and Stable-Baselines3's own helpers on the registered id."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, SubprocVectorEnv
from tianshou.utils.net.common import Net

import hierwrap

ID = "HierScienceWorld-v0"
DISCRETE = {"planner": "rule", "encoder": "hash:64", "actions": "discrete", "max_steps": 4}
STEPS = 10


@pytest.fixture
def on_shared_jvm(world):
    def make(**arguments):
        env = gym.make(ID, **DISCRETE | arguments)
        env.unwrapped._simulator = world.simulator
        return env

    return make


def collect(envs, features=1, random=False):
    actions = envs.action_space[0]
    network = Net(state_shape=features, action_shape=actions.n)
    policy = DiscreteQLearningPolicy(model=network, action_space=actions, eps_inference=0.5)
    buffer = VectorReplayBuffer(STEPS, 1)
    collector = Collector(policy, envs, buffer, exploration_noise=True, raise_on_nan_in_buffer=True)
    np.random.seed(0)
    actions.seed(0)
    collector.reset(gym_reset_kwargs={"seed": 0})
    collector.collect(n_step=STEPS, random=random)
    return buffer[buffer.sample_indices(0)]


@pytest.mark.parametrize("planner", ["rule", "none"])
def test_tianshou_collects_random_discrete_actions(on_shared_jvm, planner):
    envs = DummyVectorEnv([lambda: on_shared_jvm(planner=planner)])
    assert envs.action_space == [gym.spaces.Discrete(192)]
    steps = collect(envs, random=True)
    assert steps.obs.action_encodings.shape == (STEPS, 192, 64)
    assert steps.info.actions.shape == (STEPS, 192)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_tianshou_collects_from_another_process():
    envs = SubprocVectorEnv([lambda: gym.make(ID, **DISCRETE)])
    try:
        steps = collect(envs, random=True)
    finally:
        envs.close()
    assert set(steps.info.task_name) == {"find-plant"}


def test_tianshous_dqn_plays_only_allowed_actions(on_shared_jvm):
    envs = DummyVectorEnv([lambda: hierwrap.TianshouObservation(on_shared_jvm())])
    steps = collect(envs, envs.observation_space[0]["obs"].shape)
    assert steps.obs.mask.mean() < 0.5
    assert steps.obs.mask[np.arange(STEPS), steps.act].all()


def test_make_vec_env_withdraws_the_render_mode_that_it_offers():
    envs = make_vec_env(ID, env_kwargs=DISCRETE)
    assert envs.action_space == gym.spaces.Discrete(192)


def test_the_spec_has_the_horizon():
    assert gym.make(ID, planner="rule").spec.max_episode_steps == 100


@pytest.mark.parametrize("arguments", [{"prompt": "raw"}, {"describe": lambda obs, info: ""}])
def test_constrain_is_refused_where_it_has_no_effect(arguments):
    with pytest.raises(hierwrap.HierwrapError, match="no effect"):
        gym.make(ID, planner="rule", constrain=True, **arguments)
