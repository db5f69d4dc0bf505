import numpy as np
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import hierwrap
from hierwrap.runs.rollout import play, summarise
from tests.fakes import obedient
from tests.runs.planners import toys


def test_the_single_environment_passes_gymnasiums_check_and_sb3_trains_on_it():
    task = hierwrap.planner_env(
        "HierNavigation-v0", hierwrap.load("navigation").executor, max_steps=20
    )
    check_env(task, skip_render_check=True)
    model = PPO("MlpPolicy", task, n_steps=8, batch_size=8, seed=0)
    before = model.policy.action_net.weight.clone()
    assert not torch.equal(model.learn(8).policy.action_net.weight, before)


def test_one_step_is_one_subgoal():
    task = hierwrap.planner_env("HierNavigation-v0", obedient, num_envs=8, n_agents=2)
    obs, _ = task.reset(seed=0)
    east = task.subgoal_names.index("east")
    goal = task.subgoal_names.index("goal")
    start = task.scene.positions.copy()
    allowed = obs["action_mask"][:, [0, 1], [east, goal]] == 1
    *_, info = task.step(np.tile([east, goal], (8, 1)), autoreset=False)
    moved = task.scene.positions - start
    assert (info["rejected"] == ~allowed).all()
    assert (info["env_steps"] <= 8).all()
    assert (moved[allowed[:, 0], 0, 0] > 0.12).all()
    assert np.abs(moved[~allowed]).max() < 0.1


def test_tianshous_dqn_learns_to_plan():
    torch.manual_seed(0)
    np.random.seed(0)
    task = hierwrap.planner_env("HierNavigation-v0", obedient, num_envs=32, n_agents=2)
    rows = hierwrap.to_tianshou(task, joint=False, infos=False)
    rows.seed(0)
    network = Net(state_shape=rows.observation_space[0].shape, action_shape=9, hidden_sizes=[32])
    policy = DiscreteQLearningPolicy(model=network, action_space=task.action_space, eps_training=1)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=0.01), gamma=0.1)
    planner = hierwrap.PolicyPlanner(
        lambda obs, mask: policy(Batch(obs=Batch(obs=obs, mask=mask), info={})).act
    )

    def mean_return():
        env = hierwrap.batched_env("HierNavigation-v0", 8, planner=planner, max_steps=40)
        return summarise(play(env, obedient, seed=99, count=8))["mean_return"]

    before = mean_return()
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(dqn, rows, VectorReplayBuffer(2000, 64), True),
            max_epochs=1,
            epoch_num_steps=1280,
            collection_step_num_env_steps=640,
            update_step_num_gradient_steps_per_sample=0.15,
            batch_size=256,
            show_progress=False,
        )
    )
    assert mean_return() > max(before + 1, 2)


def test_a_users_id_has_a_planner_env_whose_policy_then_plans():
    task = hierwrap.planner_env("Errands-v0", toys.obedient, errands=1, prize=5.0)
    check_env(task, skip_render_check=True)
    assert task.subgoal_names == ("barn", "mill", "well")
    right = {}
    for seed in range(30):
        obs, _ = task.reset(seed=seed)
        _, reward, terminated, _, info = task.step(np.array([seed % 3]))
        assert terminated
        assert info["env_steps"] == 2
        assert reward == 5 * info["is_success"]
        if reward:
            right[obs.tobytes()] = seed % 3
    planner = hierwrap.PolicyPlanner(
        lambda rows, mask: np.array([right[row.tobytes()] for row in rows]), view=task.view
    )
    env = hierwrap.batched_env("Errands-v0", 8, planner=planner)
    assert summarise(play(env, toys.obedient, seed=99, count=8))["success_rate"] == 1


def test_options_that_vary_are_masked_and_an_unavailable_one_is_flagged():
    task = hierwrap.planner_env("Posts-v0", toys.obedient, 4, options=lambda _, info: info["open"])
    obs, _ = task.reset(seed=0)
    assert len(task.subgoal_names) == 4
    assert (obs["action_mask"].sum(-1) == 2).all()
    *_, info = task.step(np.tile([0, 1], (4, 1)))
    assert (info["rejected"] == (obs["action_mask"][:, [0, 1], [0, 1]] == 0)).all()
    assert info["rejected"].any()
