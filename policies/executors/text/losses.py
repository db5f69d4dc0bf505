"""The formulas of implicit Q-learning, as Multi² uses them. Losses are per sample."""

from collections.abc import Iterable

import torch
from torch import Tensor


def td_loss(q: Tensor, reward: Tensor, next_value: Tensor, done: Tensor, discount: float) -> Tensor:
    """Return (r + γ V(o') − Q(o, a))², where V(o') is 0 after the end (Multi², equation 4)."""
    target = reward + discount * next_value.detach().masked_fill(done, 0)
    return (target - q) ** 2


def expectile_loss(q: Tensor, value: Tensor, expectile: float) -> Tensor:
    """Return |τ − 1(u < 0)| u² for u = Q − V (Multi², equation 5, which omits the square)."""
    advantage = q.detach() - value
    return torch.where(advantage < 0, 1 - expectile, expectile) * advantage**2


def actor_loss(
    log_probability: Tensor, advantage: Tensor, beta: float, max_weight: float
) -> Tensor:
    """Return −exp(β A) log π(a | o), with the weight clipped (Multi², equation 6)."""
    weight = torch.exp(beta * advantage.detach()).clamp(max=max_weight)
    return -weight * log_probability


def kl_loss(log_probability: Tensor, reference: Tensor) -> Tensor:
    """Return r − 1 − log r for r = π_ref / π: Schulman's estimate of KL(π ‖ π_ref) on π's play."""
    log_ratio = (reference.detach() - log_probability).clamp(max=10)
    return log_ratio.exp() - 1 - log_ratio


@torch.no_grad()
def polyak_update(targets: Iterable[Tensor], sources: Iterable[Tensor], rate: float) -> None:
    """Move each target this share of the way to its source."""
    for target, source in zip(targets, sources, strict=True):
        target.lerp_(source, rate)
