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
from hierwrap.policies.executors.networks import AgentNetwork
from hierwrap.policies.executors.q_learning import (
    QMIX,
    VDN,
    IndependentQ,
    MonotonicMixer,
    TeamQPolicy,
    mix,
    td_loss,
)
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


def test_the_loss_against_numbers_worked_out_on_paper():
    td_errors = torch.tensor([[1.0, -3.0], [2.0, 0.0]])
    # The samples' mean squares are 5 and 2, so the weighted mean is (0.2 × 5 + 1 × 2) / 2.
    assert td_loss(td_errors, torch.tensor([0.2, 1.0])).item() == pytest.approx(1.5)


def with_constant_q_values(algorithm_class, n_step=1):
    """Two agents, whose online Q-values are [2, 1, 3] and whose target ones are [10, 99, 30]."""
    policy = TeamQPolicy(AgentNetwork(1, 3), gym.spaces.MultiDiscrete([3, 3]))
    optim = AdamOptimizerFactory()
    algorithm = algorithm_class(policy=policy, optim=optim, gamma=0.5, n_step=n_step)
    set_q_values(algorithm.online["agents"], [2.0, 1.0, 3.0])
    set_q_values(algorithm.target["agents"], [10.0, 99.0, 30.0])
    return algorithm


def set_q_values(network, q_values):
    network.head.weight.data.zero_()
    network.head.bias.data = torch.tensor(q_values)


def first_step_with_target(algorithm, rewards, ending, mask=(1, 1, 1)):
    """Store one episode, in which the agents take actions 0 and 1, and return its first step."""
    masks = np.array([[mask, mask]], bool)
    obs = Batch(obs=np.zeros((1, 2, 1)), state=np.zeros((1, 1)), mask=masks)
    buffer = VectorReplayBuffer(4, 1)
    for step, reward in enumerate(rewards, start=1):
        flags = {"terminated": [False], "truncated": [False]}
        flags[ending] = [step == len(rewards)]
        buffer.add(Batch(obs=obs, obs_next=obs, act=[[0, 1]], rew=[reward], **flags))
    indices = np.array([0])
    return algorithm._preprocess_batch(buffer[indices], buffer, indices)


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
    vdn = with_constant_q_values(VDN)
    assert first_step_with_target(vdn, [1.0], ending, mask).returns.item() == target


@pytest.mark.parametrize(
    ("rewards", "ending", "target"),
    [
        ([1.0, 2.0, 4.0, 99.0], "terminated", 1 + 0.5 * 2 + 0.25 * 4 + 0.125 * 2 * 30),
        ([1.0, 2.0], "terminated", 1 + 0.5 * 2),
        ([1.0, 2.0], "truncated", 1 + 0.5 * 2 + 0.25 * 2 * 30),
    ],
)
def test_a_three_step_target_stops_at_the_end_of_its_episode(rewards, ending, target):
    vdn = with_constant_q_values(VDN, n_step=3)
    assert first_step_with_target(vdn, rewards, ending).returns.item() == target


@pytest.mark.parametrize(
    ("algorithm_class", "loss"),
    [
        (VDN, (2 + 1 - 31) ** 2),  # the team's target is 1 + 0.5 × (30 + 30)
        (IndependentQ, ((2 - 16) ** 2 + (1 - 16) ** 2) / 2),  # each agent's is 1 + 0.5 × 30
    ],
)
def test_an_update_fits_the_taken_actions_values_to_the_target(algorithm_class, loss):
    algorithm = with_constant_q_values(algorithm_class)
    batch = first_step_with_target(algorithm, [1.0], "truncated")
    assert algorithm._update_with_batch(batch).loss == loss


@pytest.mark.parametrize(
    "buffer",
    [VectorReplayBuffer(800, 8), PrioritizedVectorReplayBuffer(800, 8, alpha=0.5, beta=0.4)],
    ids=["uniform", "prioritised"],
)
def test_qmix_learns_under_tianshous_stock_collector_buffer_and_trainer(buffer):
    torch.manual_seed(0)
    np.random.seed(0)
    rows = hierwrap.to_tianshou(cue(8, "cpu", masked=True))
    test_rows = hierwrap.to_tianshou(cue(8, "cpu", masked=True))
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
    assert stats.best_reward == 1
    assert stats.test_episode == 40
