"""A convolutional encoder for the images among a network's features.

Observations reach a network as flat vectors. `ImageEncoder` is the first layer of every network
and mixer, and restores the shape of each image in the vector before it convolves it.
"""

import math
from collections.abc import Sequence

import torch
from torch import nn

from hierwrap.wrappers.features import Image, has_channels_last

_CONV_CHANNELS = 32
_LARGEST_MAP_SIDE = 8
_EMBEDDING_SIZE = 128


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
        self._scale = float(max(abs(space.high).max(), 1)) if space.is_bounded() else 1.0

        sides = space.shape[-3:-1] if self._channels_last else space.shape[-2:]
        channels = math.prod(space.shape) // math.prod(sides)
        layers: list[nn.Module] = []
        while not layers or max(sides) > _LARGEST_MAP_SIDE:
            stride = 2 if max(sides) > _LARGEST_MAP_SIDE else 1
            layers += [nn.Conv2d(channels, _CONV_CHANNELS, 3, stride, padding=1), nn.ReLU()]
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
