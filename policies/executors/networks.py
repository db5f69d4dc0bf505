"""The network that every agent of a team shares."""

import torch
from torch import nn


class AgentNetwork(nn.Module):
    """Maps features, with any leading axes, to one output for each action.

    LayerNorm keeps bootstrapped values from drifting late in training.

    >>> outputs, memory = AgentNetwork(8, 9, recurrent=True)(torch.zeros(5, 4, 8))
    >>> list(outputs.shape), list(memory.shape)
    ([5, 4, 9], [5, 4, 64])
    """

    def __init__(
        self, features: int, outputs: int, width: int = 64, recurrent: bool = False
    ) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.encoder = _layer(features, width)
        self.core = nn.GRUCell(width, width) if recurrent else _layer(width, width)
        self.head = nn.Linear(width, outputs)
        # Small first outputs: values start near 0, and policies near uniform.
        nn.init.orthogonal_(self.head.weight, gain=0.01)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the outputs, and the memory for the next step if there is any."""
        encoded = self.encoder(features)
        if not self.recurrent:
            return self.head(self.core(encoded)), None
        width = encoded.shape[-1]
        memory = None if memory is None else memory.reshape(-1, width)
        remembered = self.core(encoded.reshape(-1, width), memory).view_as(encoded)
        return self.head(remembered), remembered


def masked(outputs: torch.Tensor, mask: object) -> torch.Tensor:
    """Sink the outputs of forbidden actions. They stay finite, so that an entropy does too."""
    if mask is None:
        return outputs
    allowed = torch.as_tensor(mask, dtype=torch.bool, device=outputs.device)
    return outputs.masked_fill(~allowed, -1e9)


def as_input(values: object, network: nn.Module) -> torch.Tensor:
    """Return values as floats on a network's device."""
    return torch.as_tensor(values, dtype=torch.float32, device=next(network.parameters()).device)


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())
