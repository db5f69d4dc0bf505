import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
from tianshou.trainer import OffPolicyTrainerParams

import hierwrap
from hierwrap.policies.executors.mixers import MonotonicMixer, mix
from hierwrap.policies.executors.networks import AgentNetwork
from hierwrap.policies.executors.q_learning import QMIX, VDN, TeamQPolicy
from tests.runs.learners.toys import cue


def test_the_mixer_against_numbers_worked_out_on_paper():
    # |W1| = [[1, 2], [3, 0]], so the hidden layer is elu([1 + 6 + 0, 2 + 0 - 3]) = [7, 1/e - 1].
    weights = torch.tensor([[[1.0, -2.0], [3.0, 0.0]]]), torch.tensor([[-0.5, 1.0]])
    biases = torch.tensor([[0.0, -3.0]]), torch.tensor([[10.0]])
    assert mix(torch.tensor([[1.0, 2.0]]), weights, biases).item() == pytest.approx(12.5 + 1 / np.e)


@given(st.integers(0, 1000))
def test_the_teams_value_never_falls_when_an_agents_rises(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        values = torch.randn(16, 3, requires_grad=True)
        MonotonicMixer(3, 5)(values, torch.randn(16, 5)).sum().backward()
    assert (values.grad >= 0).all()


@pytest.mark.parametrize(
    ("ending", "mask", "target"),
    [
        ("terminated", [1, 1, 1], 1),
        ("truncated", [1, 1, 1], 1 + 0.5 * 2 * 30),
        ("truncated", [1, 1, 0], 1 + 0.5 * 2 * 10),
    ],
)
def test_the_target_is_double_q_over_allowed_actions_and_bootstraps_at_a_time_out(
    ending, mask, target
):
    policy = TeamQPolicy(AgentNetwork(1, 3), gym.spaces.MultiDiscrete([3, 3]))
    vdn = VDN(policy=policy, optim=AdamOptimizerFactory(), gamma=0.5, n_step=1)
    for networks, values in ((vdn.online, [2.0, 1.0, 3.0]), (vdn.target, [10.0, 99.0, 30.0])):
        networks["agents"].head.weight.data.zero_()
        networks["agents"].head.bias.data = torch.tensor(values)
    obs = Batch(obs=np.zeros((1, 2, 1)), state=np.zeros((1, 1)), mask=np.array([[mask] * 2], bool))
    flags = {name: [name == ending] for name in ("terminated", "truncated")}
    buffer = VectorReplayBuffer(4, 1)
    buffer.add(Batch(obs=obs, obs_next=obs, act=[[0, 0]], rew=[1.0], **flags))
    batch, indices = buffer.sample(1)
    assert vdn._preprocess_batch(batch, buffer, indices).returns.item() == target


@pytest.mark.parametrize(
    "buffer",
    [VectorReplayBuffer(800, 8), PrioritizedVectorReplayBuffer(800, 8, alpha=0.5, beta=0.4)],
    ids=["uniform", "prioritised"],
)
def test_qmix_learns_under_tianshous_stock_collector_buffer_and_trainer(buffer):
    torch.manual_seed(0), np.random.seed(0)
    rows, test_rows = (hierwrap.to_tianshou(cue(8, "cpu", masked=True)) for _ in range(2))
    policy = TeamQPolicy(AgentNetwork(3, 3, width=16), rows.action_space[0], epsilon=0.5)
    qmix = QMIX(policy=policy, state_size=6, optim=AdamOptimizerFactory(lr=0.01))
    stats = qmix.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(qmix, rows, buffer, exploration_noise=True),
            test_collector=Collector(qmix, test_rows),
            test_step_num_episodes=20,
            max_epochs=1,
            epoch_num_steps=400,
            collection_step_num_env_steps=40,
            update_step_num_gradient_steps_per_sample=0.2,
            show_progress=False,
        )
    )
    assert (stats.best_reward, stats.test_episode) == (1, 40)
