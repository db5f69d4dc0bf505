"""The networks of numeric executors, which map an agent's features to one output for each action.

The outputs are Q-values, logits or means, as the algorithm decides, and critics use the same
networks. Each takes any leading axes, such as ``[worlds, agents, features]``.

Observations arrive as flat vectors. `ImageEncoder` is the first layer of every network, and
restores the shape of each image in the vector before it convolves it.
"""

import math
from collections.abc import Sequence

import gymnasium as gym
import torch
from torch import nn

from hierwrap.core.arrays import Array
from hierwrap.wrappers.features import FeatureSpace, Image, has_channels_last

_CONV_CHANNELS = 32
_LARGEST_MAP_SIDE = 8  # convolutions halve an image until no side is longer than this
_EMBEDDING_SIZE = 128  # the features that stand for one image
_ROWS_IN_STATISTICS = 20_000
_SMALLEST_VARIANCE = 0.01


class ImageEncoder(nn.Module):
    """Replaces each image in a feature vector by its embedding. Other features pass through.

    Args:
        features: The length of the vector.
        images: Where each image starts in the vector, and its space.

    Attributes:
        size: The length of the encoded vector.

    >>> import gymnasium as gym
    >>> encoder = ImageEncoder(2 + 3 * 64 * 64, [Image(2, gym.spaces.Box(0, 1, (64, 64, 3)))])
    >>> encoder.size, list(encoder(torch.zeros(5, 4, 2 + 3 * 64 * 64)).shape)
    (130, [5, 4, 130])
    """

    def __init__(self, features: int, images: Sequence[Image]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(_ConvNet(image) for image in images)
        self.size = features
        self._image_edges: list[int] = []
        for start, space in images:
            pixels = math.prod(space.shape)
            self._image_edges += [start, start + pixels]
            self.size += _EMBEDDING_SIZE - pixels

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map ``[..., features]`` to ``[..., size]``."""
        if not self._image_edges:
            return features
        # Cutting at both edges of each image puts the images at the odd places.
        parts = list(features.tensor_split(self._image_edges, dim=-1))
        for index, network in enumerate(self.convolutions):
            place = 2 * index + 1
            parts[place] = network(parts[place])
        return torch.cat(parts, dim=-1)


class _ConvNet(nn.Module):
    """Embeds one image, by 3 × 3 convolutions that halve its sides until they are short.

    A stack of frames counts as more channels.
    """

    def __init__(self, image: Image) -> None:
        super().__init__()
        space = image.space
        self._shape = space.shape
        self._channels_last = has_channels_last(space)
        # Pixels are divided by their upper bound, such as 255, if it is finite and above 1.
        self._scale = float(max(abs(space.high).max(), 1)) if space.is_bounded() else 1.0

        sides = space.shape[-3:-1] if self._channels_last else space.shape[-2:]
        channels = math.prod(space.shape) // math.prod(sides)
        layers: list[nn.Module] = []
        while not layers or max(sides) > _LARGEST_MAP_SIDE:  # at least one convolution
            stride = 2 if max(sides) > _LARGEST_MAP_SIDE else 1
            layers.append(
                nn.Conv2d(channels, _CONV_CHANNELS, kernel_size=3, stride=stride, padding=1)
            )
            layers.append(nn.ReLU(inplace=True))
            channels = _CONV_CHANNELS
            sides = tuple(math.ceil(side / stride) for side in sides)
        embedding = nn.Linear(_CONV_CHANNELS * math.prod(sides), _EMBEDDING_SIZE)
        self.layers = nn.Sequential(*layers, nn.Flatten(), embedding, nn.ReLU())

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map flat images ``[..., pixels]`` to ``[..., embedding]``."""
        images = pixels.reshape(-1, *self._shape) / self._scale
        if self._channels_last:
            images = images.movedim(-1, -3)
        images = images.unsqueeze(1).flatten(1, -3)  # [batch, frames × channels, height, width]
        return self.layers(images).reshape(*pixels.shape[:-1], _EMBEDDING_SIZE)


class Standardizer(nn.Module):
    """Centres and scales features by their recent mean and variance. Images pass through.

    A feature that is seldom on, such as a rare object's, then counts as much as a common one.

    >>> standardizer = Standardizer(FeatureSpace(1))
    >>> standardizer.track(torch.tensor([[10.0], [30.0]]))
    >>> standardizer(torch.tensor([[40.0]])).round()
    tensor([[2.]])
    """

    mean: torch.Tensor
    variance: torch.Tensor
    count: torch.Tensor
    _is_image: torch.Tensor

    def __init__(self, space: FeatureSpace) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(space.size))
        self.register_buffer("variance", torch.ones(space.size))
        self.register_buffer("count", torch.tensor(0))
        is_image = torch.zeros(space.size, dtype=torch.bool)
        for start, image_space in space.images:
            is_image[start : start + math.prod(image_space.shape)] = True
        self.register_buffer("_is_image", is_image, persistent=False)

    def track(self, features: torch.Tensor) -> None:
        """Add ``[..., features]`` to the statistics."""
        rows = features.flatten(end_dim=-2)
        self.count += len(rows)
        weight = len(rows) / max(len(rows), min(int(self.count), _ROWS_IN_STATISTICS))
        batch_mean = rows.mean(dim=0)
        batch_variance = (rows - batch_mean).square().mean(dim=0)
        shift = batch_mean - self.mean
        self.mean += weight * shift
        self.variance.lerp_(batch_variance + (1 - weight) * shift.square(), weight)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scale = (self.variance + _SMALLEST_VARIANCE).rsqrt().masked_fill(self._is_image, 1)
        return (features - self.mean.masked_fill(self._is_image, 0)) * scale


class StandardizedNetwork(nn.Module):
    """A network behind a `Standardizer`, which another network may share."""

    def __init__(self, standardizer: Standardizer, network: nn.Module) -> None:
        super().__init__()
        self.standardizer = standardizer
        self.network = network

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        return self.network(self.standardizer(features), memory)


_FORBIDDEN = -1e9
"""The output of a masked action. It is finite, so that an entropy stays finite too."""


class AgentNetwork(nn.Module):
    """Two hidden layers and a linear head. The second layer is a GRU if the network is recurrent.

    LayerNorm keeps bootstrapped values from drifting late in training.

    Args:
        features: The length of one agent's feature vector.
        outputs: The number of outputs, usually one for each action.
        width: The units in each hidden layer.
        recurrent: Whether the network carries a hidden state from step to step.
        images: The images among the features, which are read by convolution.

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
        self.recurrent = recurrent
        self.images = ImageEncoder(features, images)
        self.encoder = _hidden_layer(self.images.size, width)
        self.core = nn.GRUCell(width, width) if recurrent else _hidden_layer(width, width)
        self.head = nn.Linear(width, outputs)
        # Small first outputs: values start near 0, and policies near uniform.
        nn.init.orthogonal_(self.head.weight, gain=0.01)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the outputs ``[..., outputs]``, and the next hidden state if there is one.

        Args:
            features: ``[..., features]``.
            memory: The hidden state ``[..., width]``, or ``None`` at the start of an episode.
        """
        encoded = self.encoder(self.images(features))
        if not self.recurrent:
            return self.head(self.core(encoded)), None
        # A GRUCell takes exactly one leading axis.
        width = encoded.shape[-1]
        if memory is not None:
            memory = memory.reshape(-1, width)
        next_memory = self.core(encoded.reshape(-1, width), memory).view_as(encoded)
        return self.head(next_memory), next_memory


class SeparateNetworks(nn.Module):
    """One `AgentNetwork` for each agent. A one-hot agent id begins each row, and selects one."""

    def __init__(self, networks: Sequence[AgentNetwork]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.recurrent = networks[0].recurrent
        self._sizes = (networks[0].head.out_features, networks[0].head.in_features)

    def forward(
        self, features: torch.Tensor, memory: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Take and return what `AgentNetwork.forward` does."""
        agent_ids = features[..., : len(self.networks)].argmax(dim=-1)
        output_size, width = self._sizes
        outputs = features.new_zeros(*agent_ids.shape, output_size)
        next_memory = features.new_zeros(*agent_ids.shape, width)
        for agent, network in enumerate(self.networks):
            is_agent = agent_ids == agent
            agent_memory = None if memory is None else memory[is_agent]
            agent_outputs, agent_next_memory = network(features[is_agent], agent_memory)
            outputs[is_agent] = agent_outputs
            if self.recurrent:
                next_memory[is_agent] = agent_next_memory
        if self.recurrent:
            return outputs, next_memory
        return outputs, None


class TianshouNetwork(nn.Module):
    """A network for a registered executor, which can stand in for Tianshou's ``Net``.

    Unlike ``Net``, it reads images by convolution, and follows the setting ``sharing``.

    Args:
        observation_space: The space that ``register_executor`` passes to a builder.
        outputs: The number of outputs, usually one for each action.
        width: The units in each of the two hidden layers.

    >>> outputs, _ = TianshouNetwork(FeatureSpace(8), outputs=3)([[0] * 8])
    >>> list(outputs.shape)
    [1, 3]
    """

    def __init__(self, observation_space: FeatureSpace, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.network = make_network(observation_space, outputs, width)

    def forward(
        self, obs: Array, state: object = None, info: object = None
    ) -> tuple[torch.Tensor, None]:
        """Map ``[batch, features]`` to ``[batch, outputs]``, with no hidden state."""
        return self.network(as_input(obs, self))


def make_network(
    space: FeatureSpace, outputs: int, width: int, recurrent: bool = False
) -> AgentNetwork | SeparateNetworks:
    """Return one network that all agents share, or one for each agent if the space says so."""
    networks = [
        AgentNetwork(space.size, outputs, width, recurrent, space.images)
        for _ in range(space.networks)
    ]
    return SeparateNetworks(networks) if space.networks > 1 else networks[0]


def split_logits(logits: torch.Tensor, space: gym.spaces.MultiDiscrete) -> torch.Tensor:
    """Reshape the flat logits of a MultiDiscrete action to ``[..., components, most choices]``.

    A component with fewer choices is padded with masked logits.

    >>> list(split_logits(torch.zeros(7, 2 + 3), gym.spaces.MultiDiscrete([2, 3])).shape)
    [7, 2, 3]
    """
    most_choices = int(space.nvec.max())
    padded = []
    for component in logits.split(space.nvec.tolist(), dim=-1):
        padding = (0, most_choices - component.shape[-1])
        padded.append(nn.functional.pad(component, padding, value=_FORBIDDEN))
    return torch.stack(padded, dim=-2)


def masked(outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
    """Return outputs that are very low wherever the action mask is false.

    >>> masked(torch.tensor([5.0, 1.0]), [False, True]).argmax()
    tensor(1)
    """
    if mask is None:
        return outputs
    allowed = torch.as_tensor(mask, dtype=torch.bool, device=outputs.device)
    return outputs.masked_fill(~allowed, _FORBIDDEN)


def as_input(values: Array, network: nn.Module) -> torch.Tensor:
    """Return values as a float32 tensor on a network's device."""
    return torch.as_tensor(values, dtype=torch.float32, device=next(network.parameters()).device)


def _hidden_layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())
