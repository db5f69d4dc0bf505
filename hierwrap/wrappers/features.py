"""Observations of any fixed-size space as the flat vectors that a network reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK
from hierwrap.wrappers.text_vectors import TokenEncoder

_SMALLEST_IMAGE_SIDE = 5
_encode_text = TokenEncoder()


class Image(NamedTuple):
    """An image among the features: the index of its first pixel, and its own space."""

    start: int
    space: spaces.Box


class FeatureSpace(spaces.Box):
    """A vector, with what a network needs to know about its parts.

    Args:
        networks: If above 1, the vector begins with a one-hot id that selects one of so many.
    """

    def __init__(self, size: int, images: Sequence[Image] = (), networks: int = 1) -> None:
        super().__init__(-np.inf, np.inf, (size,), np.float32)
        self.size, self.images, self.networks = size, tuple(images), networks

    def __add__(self, other: "FeatureSpace") -> "FeatureSpace":
        """Return the space of two vectors, concatenated."""
        moved = (image._replace(start=self.size + image.start) for image in other.images)
        return FeatureSpace(self.size + other.size, [*self.images, *moved], self.networks)


class Features:
    """Gives every agent of a team a vector of one size. Each group fills columns of its own.

    Discrete values become one-hot, and text a hash of its tokens.

    Args:
        sharing: ``"shared"``, or else ``"agent-id"`` or ``"separate"``, which add a one-hot id.
        first_release: Whether to treat images as plain numbers, and to ignore a state that no
            PettingZoo environment declares, as weights of the first release expect.

    Attributes:
        space: That of one agent's vector.
        state_space: That of the global state, which is all agents' vectors if there is no other.
    """

    def __init__(self, env: Any, sharing: str = "shared", first_release: bool = False) -> None:
        self.groups, agents = Groups.of(env), len(env.agents)
        self.ids = 0 if sharing == "shared" or agents == 1 else agents
        own = [_layout(group.observation_space, not first_release) for group in self.groups]
        self._starts = list(itertools.accumulate((part.size for part in own), initial=self.ids))
        self.space = sum(
            own, FeatureSpace(self.ids, networks=agents if sharing == "separate" else 1)
        )
        flat = getattr(env, "env", env)
        is_ignored = first_release and not getattr(flat, "declares_state", True)
        self._has_state = env.state_space is not None and not is_ignored
        if self._has_state:
            images = () if first_release else _layout(flat.state_space, True).images
            self.state_space = FeatureSpace(spaces.flatdim(env.state_space), images)
        else:
            self.state_space = sum([self.space] * agents, FeatureSpace(0))

    def __call__(self, obs: Tree) -> np.ndarray:
        """Return ``[..., agents, features]`` for a team's observations."""
        parts = [
            self.of_group(i, part, g.members) for i, (g, part) in enumerate(self.groups.split(obs))
        ]
        return self.groups.interleave(parts)

    def of_group(self, index: int, obs: Tree, members: Sequence[int]) -> np.ndarray:
        """Return ``[..., members, features]`` for some members of one group."""
        own = flatten(self.groups[index].observation_space, obs)
        if own.shape[-1] == self.space.size:
            return own
        features = np.zeros((*own.shape[:-1], self.space.size), np.float32)
        features[..., self._starts[index] : self._starts[index + 1]] = own
        if self.ids:
            features[..., range(len(members)), members] = 1
        return features

    def state(self, env: Any, features: np.ndarray) -> np.ndarray:
        """Return the global state, ``[worlds, features]``, given the agents' features."""
        state = to_numpy(env.state()) if self._has_state else features
        return state.reshape(env.num_envs, -1).astype(np.float32)


def flatten(space: gym.Space, obs: Tree) -> np.ndarray:
    """Join everything but the action mask on a last axis, in the order of the space's keys.

    >>> space = spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Discrete(2, start=5)])
    >>> flatten(space, (np.array([[7, 8]]), np.array([6])))
    array([[7., 8., 0., 1.]], dtype=float32)
    """
    columns = [_flatten_leaf(*leaf) for leaf in _leaves(space, obs)]
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def _leaves(space: gym.Space, obs: Tree) -> Iterator[tuple[Any, ...]]:
    if not isinstance(space, spaces.Dict):
        return iter(trees.leaves(space, obs))
    return itertools.chain(*(_leaves(space[key], obs[key]) for key in space if key != MASK))


def _flatten_leaf(space: Any, values: Any) -> np.ndarray:
    if space.shape is None:
        values = values if isinstance(values, np.ndarray) else trees.objects(values)
        if isinstance(space, spaces.Text):
            return _encode_text(values.ravel().tolist()).reshape(*values.shape, -1)
        if not space.is_np_flattenable:
            raise InputError(f"A network cannot read {space}, whose size varies. Pad it to a Box.")
        return np.reshape([spaces.flatten(space, v) for v in values.flat], (*values.shape, -1))
    values = to_numpy(values)
    if isinstance(space, spaces.Discrete):
        return values[..., None] - space.start == np.arange(space.n)
    return values.reshape(*values.shape[: values.ndim - len(space.shape)], -1)


def _layout(space: gym.Space, find_images: bool) -> FeatureSpace:
    layout = FeatureSpace(0)
    for leaf, blank in _leaves(space, trees.stack(space, [trees.blank(space)], (1,))):
        images = [Image(0, leaf)] if find_images and is_image(leaf) else []
        layout += FeatureSpace(_flatten_leaf(leaf, blank).shape[1], images)
    return layout


def is_image(space: gym.Space) -> bool:
    """Return whether a space is a grid with channels, first or last, or one of bytes without.

    >>> is_image(spaces.Box(0, 1, (3, 32, 32))), is_image(spaces.Box(0, 1, (32, 32)))
    (True, False)
    """
    fewest_axes = 2 if space.dtype == np.uint8 else 3
    if not isinstance(space, spaces.Box) or len(space.shape) < fewest_axes:
        return False
    sides = space.shape[-3:-1] if has_channels_last(space) else space.shape[-2:]
    return min(sides) >= _SMALLEST_IMAGE_SIDE


def has_channels_last(space: spaces.Box) -> bool:
    shape = space.shape
    return len(shape) > 2 and (shape[-1] < shape[-3] or shape[-3] == shape[-2] != shape[-1])
