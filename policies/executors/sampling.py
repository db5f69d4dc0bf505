"""Lets a trained executor sample its actions as it did in training, instead of acting greedily.

`NetworkExecutor` takes the argmax of discrete outputs, and continuous outputs as they are. A
sampler adds the noise that makes this a sample. All draw from torch's global generator.
"""

from dataclasses import dataclass
from typing import Protocol

import torch

from hierwrap.core.arrays import Array
from hierwrap.policies.executors.networks import masked


class Sampler(Protocol):
    """Adds a policy's noise to a network's outputs."""

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        """Return noisy outputs ``[..., outputs]``, given masked ones and their action mask."""


def sample_logits(outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
    """Add Gumbel noise to logits, after which their argmax is a sample from their softmax."""
    negative_gumbel_noise = torch.empty_like(outputs).exponential_().log()
    return outputs - negative_gumbel_noise


@dataclass(frozen=True)
class GaussianSampler:
    """Samples continuous actions around their means, with the policy's standard deviations."""

    log_deviation: torch.Tensor

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        deviation = self.log_deviation.to(outputs.device).exp()
        return outputs + torch.randn_like(outputs) * deviation


@dataclass(frozen=True)
class EpsilonGreedySampler:
    """Replaces an agent's Q-values by random ones, with probability ``epsilon``.

    >>> q_values = torch.tensor([[9.0, 0.0]])
    >>> EpsilonGreedySampler(epsilon=1.0)(q_values, [[False, True]]).argmax()
    tensor(1)
    """

    epsilon: float

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        explores = torch.rand_like(outputs[..., :1]) < self.epsilon
        random_values = masked(torch.rand_like(outputs), mask)
        return torch.where(explores, random_values, outputs)
