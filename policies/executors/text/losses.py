"""The formulas of implicit Q-learning (Kostrikov, Nair and Levine, 2022), as Multi² uses them.

Every tensor argument of a loss is ``[samples]``, and so is its result: the caller takes the mean.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MAX_LOG_RATIO = 10


def td_loss(q: Tensor, reward: Tensor, next_value: Tensor, done: Tensor, discount: float) -> Tensor:
    """Return the loss of Q: (r + γ V(o') − Q(o, a))² (Multi², equation 4).

    V(o') counts as 0 where ``done`` is true, and gets no gradient.
    """
    bootstrap_value = next_value.detach().masked_fill(done, 0)
    target = reward + discount * bootstrap_value
    return (target - q) ** 2


def expectile_loss(q: Tensor, value: Tensor, expectile: float) -> Tensor:
    """Return the loss of V: |τ − 1(u < 0)| u², where u = Q − V and τ is the expectile.

    This is equation 5 of Multi², which omits the square. Q gets no gradient.
    """
    advantage = q.detach() - value
    weight = torch.where(advantage < 0, 1 - expectile, expectile)
    return weight * advantage**2


def actor_loss(
    log_probability: Tensor, advantage: Tensor, beta: float, max_weight: float
) -> Tensor:
    """Return the advantage-weighted loss −exp(β A) log π(a | o) (Multi², equation 6).

    The weight exp(β A) is clipped at ``max_weight``, and gets no gradient.
    """
    weight = torch.exp(beta * advantage.detach()).clamp(max=max_weight)
    return -weight * log_probability


def kl_loss(log_probability: Tensor, reference: Tensor) -> Tensor:
    """Return Schulman's estimate of KL(π ‖ π_ref): r − 1 − log r, where r = π_ref / π.

    Args:
        log_probability: log π of actions that were sampled from π.
        reference: log π_ref of the same actions.
    """
    log_ratio = (reference.detach() - log_probability).clamp(max=_MAX_LOG_RATIO)
    return log_ratio.exp() - 1 - log_ratio


@torch.no_grad()
def polyak_update(targets: Iterable[Tensor], sources: Iterable[Tensor], rate: float) -> None:
    """Set each target to (1 − rate) × target + rate × source, in place."""
    for target, source in zip(targets, sources, strict=True):
        target.lerp_(source, rate)
