"""Draws actions as an executor did in training, instead of taking its likeliest ones."""

from dataclasses import dataclass
from typing import Protocol

import torch

from hierwrap.policies.executors.networks import masked


class Sampler(Protocol):
    def __call__(self, outputs: torch.Tensor, mask: object) -> torch.Tensor:
        """Return a network's outputs with noise, so that the best of them is a sample."""


def sample_logits(outputs: torch.Tensor, mask: object) -> torch.Tensor:
    """Add Gumbel noise, after which the largest logit is a draw from their softmax."""
    return outputs - torch.empty_like(outputs).exponential_().log()


@dataclass(frozen=True)
class GaussianSampler:
    """Draws continuous actions round their means, with the deviations that the policy learnt."""

    log_deviation: torch.Tensor

    def __call__(self, outputs: torch.Tensor, mask: object) -> torch.Tensor:
        return outputs + torch.randn_like(outputs) * self.log_deviation.to(outputs.device).exp()


@dataclass(frozen=True)
class EpsilonGreedySampler:
    """Replaces an agent's Q-values by random ones, with chance ``epsilon``."""

    epsilon: float

    def __call__(self, outputs: torch.Tensor, mask: object) -> torch.Tensor:
        explores = torch.rand_like(outputs[..., :1]) < self.epsilon
        return torch.where(explores, masked(torch.rand_like(outputs), mask), outputs)
