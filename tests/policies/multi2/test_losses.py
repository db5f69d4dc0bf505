"""Each formula against numbers worked out on paper."""

import pytest
import torch
from torch import tensor

from hierwrap.policies.multi2 import implicit_q


def test_td_loss_bootstraps_unless_done():
    q = tensor([1.0, 1.0], requires_grad=True)
    next_value = tensor([4.0, 4.0], requires_grad=True)
    loss = implicit_q.td_loss(
        q, tensor([2.0, 2.0]), next_value, tensor([False, True]), discount=0.5
    )
    assert loss.tolist() == [9, 1]  # (2 + 2 − 1)² and (2 − 1)²
    loss.sum().backward()
    assert q.grad.tolist() == [-6, -2]
    assert next_value.grad is None


def test_expectile_loss_weighs_the_two_sides():
    q = tensor([3.0, -2.0], requires_grad=True)
    value = tensor([1.0, 1.0], requires_grad=True)
    loss = implicit_q.expectile_loss(q, value, expectile=0.8)
    assert loss.tolist() == pytest.approx([3.2, 1.8])  # 0.8 × 2² and 0.2 × 3²
    loss.sum().backward()
    assert q.grad is None


def test_the_expectile_of_a_fair_coin_is_tau():
    candidates = torch.linspace(0, 1, 101)
    loss = implicit_q.expectile_loss(tensor([[0.0], [1.0]]), candidates, expectile=0.9).sum(dim=0)
    assert candidates[loss.argmin()].item() == pytest.approx(0.9)


def test_actor_loss_weighs_by_advantage_and_clips():
    advantage = tensor([0.0, 0.5, -0.5, 1000.0], requires_grad=True)
    loss = implicit_q.actor_loss(torch.full((4,), -2.0), advantage, beta=2, max_weight=10)
    assert loss.tolist() == pytest.approx([2, 5.43656, 0.735759, 20], rel=1e-5)  # 2e and 2 / e
    assert not loss.requires_grad


def test_polyak_update():
    target = tensor([0.0, 10.0])
    source = tensor([10.0, 0.0])
    implicit_q.polyak_update([target], [source], rate=0.2)
    assert target.tolist() == [2, 8]
    assert source.tolist() == [10, 0]


def test_kl_loss_averages_to_the_divergence():
    policy = tensor([0.5, 0.5])
    reference = tensor([0.2, 0.8])
    estimate = (policy * implicit_q.kl_loss(policy.log(), reference.log())).sum()
    assert estimate.item() == pytest.approx(0.223144, rel=1e-4)  # ½ ln 2.5 + ½ ln 0.625
