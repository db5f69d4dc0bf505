"""The networks that act."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from hierwrap.policies.executors.images import ImageEncoder
from hierwrap.wrappers.features import FeatureSpace, Image

_FORBIDDEN = -1e9


class AgentNetwork(nn.Module):
    """Maps features, with any leading axes, to one output for each action.

    LayerNorm keeps bootstrapped values from drifting late in training.

    >>> outputs, memory = AgentNetwork(8, 9, recurrent=True)(torch.zeros(5, 4, 8))
    >>> list(outputs.shape), list(memory.shape)
    ([5, 4, 9], [5, 4, 64])
    """

    def __init__(
        self,
        features: int,
        outputs: int,
        width: int = 64,
        recurrent: bool = False,
        images: Sequence[Image] = (),
    ) -> None:
        super().__init__()
        self.recurrent, self.images = recurrent, ImageEncoder(features, images)
        self.encoder = _layer(self.images.size, width)
        self.core = nn.GRUCell(width, width) if recurrent else _layer(width, width)
        self.head = nn.Linear(width, outputs)
        # Small first outputs: values start near 0, and policies near uniform.
        nn.init.orthogonal_(self.head.weight, gain=0.01)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the outputs, and the memory for the next step if there is any."""
        encoded = self.encoder(self.images(features))
        if not self.recurrent:
            return self.head(self.core(encoded)), None
        width = encoded.shape[-1]
        memory = None if memory is None else memory.reshape(-1, width)
        remembered = self.core(encoded.reshape(-1, width), memory).view_as(encoded)
        return self.head(remembered), remembered


class SeparateNetworks(nn.Module):
    """One AgentNetwork for each agent. The one-hot id that begins a row says whose it is."""

    def __init__(self, networks: Sequence[AgentNetwork]) -> None:
        super().__init__()
        self.networks, self.recurrent = nn.ModuleList(networks), networks[0].recurrent
        self._sizes = networks[0].head.out_features, networks[0].head.in_features

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        owners = features[..., : len(self.networks)].argmax(dim=-1)
        outputs, remembered = (features.new_zeros(*owners.shape, n) for n in self._sizes)
        for agent, network in enumerate(self.networks):
            own = owners == agent
            outputs[own], kept = network(features[own], None if memory is None else memory[own])
            if self.recurrent:
                remembered[own] = kept
        return outputs, remembered if self.recurrent else None


class TianshouNetwork(nn.Module):
    """A network for a registered executor, with the ``forward`` of Tianshou's own ``Net``.

    It reads images by convolution, and follows the setting ``sharing``.

    >>> list(TianshouNetwork(FeatureSpace(8), outputs=3)([[0] * 8])[0].shape)
    [1, 3]
    """

    def __init__(self, observation_space: FeatureSpace, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.network = make_network(observation_space, outputs, width)

    def forward(self, obs: Any, state: Any = None, info: Any = None) -> tuple[Any, None]:
        return self.network(as_input(obs, self))


def make_network(space: FeatureSpace, outputs: int, width: int, recurrent: bool = False) -> Any:
    """Return one AgentNetwork for all agents, or one for each if the space says so."""
    networks = [
        AgentNetwork(space.size, outputs, width, recurrent, space.images)
        for _ in range(space.networks)
    ]
    return SeparateNetworks(networks) if space.networks > 1 else networks[0]


def split_logits(logits: torch.Tensor, space: gym.spaces.MultiDiscrete) -> torch.Tensor:
    """Return ``[..., choices, alternatives]``, where a shorter choice ends in forbidden ones."""
    widest, parts = space.nvec.max(), logits.split(space.nvec.tolist(), dim=-1)
    padded = [nn.functional.pad(p, (0, widest - p.shape[-1]), value=_FORBIDDEN) for p in parts]
    return torch.stack(padded, dim=-2)


def masked(outputs: torch.Tensor, mask: object) -> torch.Tensor:
    """Sink the outputs of forbidden actions. They stay finite, so that an entropy does too."""
    if mask is None:
        return outputs
    allowed = torch.as_tensor(mask, dtype=torch.bool, device=outputs.device)
    return outputs.masked_fill(~allowed, _FORBIDDEN)


def as_input(values: object, network: nn.Module) -> torch.Tensor:
    """Return values as floats on a network's device."""
    return torch.as_tensor(values, dtype=torch.float32, device=next(network.parameters()).device)


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())
