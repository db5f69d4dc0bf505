"""Ways to join the agents' values, ``[batch, agents]``, into what a team's reward is fitted to."""

from collections.abc import Sequence

import torch
from torch import nn

from hierwrap.policies.executors.images import ImageEncoder
from hierwrap.wrappers.features import Image


class NoMixer(nn.Module):
    """Independent Q-learning (Tan, 1993): every agent's value is fitted on its own."""

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        return values


class SumMixer(nn.Module):
    """VDN (Sunehag et al., 2018): the team's value is the sum of the agents' values."""

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        return values.sum(dim=1, keepdim=True)


class MonotonicMixer(nn.Module):
    """QMIX (Rashid et al., 2018): a two-layer network whose weights are made from the state.

    The weights are never negative, so each agent's best action is also the team's (equation 5).

    >>> list(MonotonicMixer(agents=4, state=32)(torch.zeros(7, 4), torch.zeros(7, 32)).shape)
    [7, 1]
    """

    def __init__(
        self,
        agents: int,
        state: int,
        width: int = 32,
        hyper_width: int = 64,
        images: Sequence[Image] = (),
    ) -> None:
        super().__init__()
        self.images = ImageEncoder(state, images)
        state = self.images.size
        self.first_weights = _hypernetwork(state, hyper_width, agents * width)
        self.first_bias = nn.Linear(state, width)
        self.second_weights = _hypernetwork(state, hyper_width, width)
        self.second_bias = _hypernetwork(state, width, 1)

    def forward(self, values: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        state = self.images(state)
        first = self.first_weights(state).unflatten(1, (values.shape[1], -1))
        biases = self.first_bias(state), self.second_bias(state)
        return mix(values, (first, self.second_weights(state)), biases)


def mix(
    values: torch.Tensor,
    weights: tuple[torch.Tensor, torch.Tensor],
    biases: tuple[torch.Tensor, torch.Tensor],
) -> torch.Tensor:
    """Return ``|W₂| · elu(|W₁| · values + b₁) + b₂``, with its own weights for each sample."""
    hidden = nn.functional.elu((values[..., None] * weights[0].abs()).sum(dim=1) + biases[0])
    return (hidden * weights[1].abs()).sum(dim=1, keepdim=True) + biases[1]


def _hypernetwork(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))
