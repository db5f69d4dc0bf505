"""A convolutional encoder for the images among a network's features."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from hierwrap.wrappers.features import Image, has_channels_last

_CHANNELS = 32
_LARGEST_MAP_SIDE = 8
_EMBEDDING = 128


class ImageEncoder(nn.Module):
    """Replaces each image in a feature vector by its embedding. Other features pass through.

    >>> import gymnasium as gym
    >>> encoder = ImageEncoder(2 + 3 * 64 * 64, [Image(2, gym.spaces.Box(0, 1, (64, 64, 3)))])
    >>> encoder.size, list(encoder(torch.zeros(5, 4, 2 + 3 * 64 * 64)).shape)
    (130, [5, 4, 130])
    """

    def __init__(self, features: int, images: Sequence[Image]) -> None:
        super().__init__()
        self._spans = [(start, start + math.prod(space.shape)) for start, space in images]
        self.convolutions = nn.ModuleList(_Convolutions(image) for image in images)
        self.size = features + sum(_EMBEDDING - (end - start) for start, end in self._spans)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self._spans:
            return features
        parts = list(features.tensor_split([edge for span in self._spans for edge in span], -1))
        parts[1::2] = (
            net(pixels) for net, pixels in zip(self.convolutions, parts[1::2], strict=True)
        )
        return torch.cat(parts, dim=-1)


class _Convolutions(nn.Module):
    """Halves the sides until they are short. A stack of frames counts as more channels."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        space = image.space
        self._shape, self._channels_last = space.shape, has_channels_last(space)
        self._scale = float(max(abs(space.high).max(), 1)) if space.is_bounded() else 1.0
        self._sides = sides = space.shape[-3:-1] if self._channels_last else space.shape[-2:]
        channels, layers = math.prod(space.shape) // math.prod(sides), list[nn.Module]()
        while not layers or max(sides) > _LARGEST_MAP_SIDE:
            stride = 2 if max(sides) > _LARGEST_MAP_SIDE else 1
            layers += [nn.Conv2d(channels, _CHANNELS, 3, stride, padding=1), nn.ReLU()]
            channels, sides = _CHANNELS, tuple(math.ceil(side / stride) for side in sides)
        embed = nn.Linear(_CHANNELS * math.prod(sides), _EMBEDDING)
        self.layers = nn.Sequential(*layers, nn.Flatten(), embed, nn.ReLU())

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = pixels.reshape(-1, *self._shape) / self._scale
        images = images.movedim(-1, -3) if self._channels_last else images
        embedded = self.layers(images.unsqueeze(1).flatten(1, -3))
        return embedded.reshape(*pixels.shape[:-1], _EMBEDDING)
