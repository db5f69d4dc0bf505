"""Encodes observations of any fixed-size space as the flat vectors that a network reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hierwrap.core import trees
from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.encoders import TokenEncoder
from hierwrap.core.errors import InputError
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK

# A grid with a shorter side is read as plain numbers, without convolution.
_SMALLEST_IMAGE_SIDE = 5
_encode_text = TokenEncoder()


class Image(NamedTuple):
    """An image among the features: the index of its first pixel, and its space."""

    start: int
    space: spaces.Box


class FeatureSpace(spaces.Box):
    """The space of a feature vector, with what a network needs to know about the vector's parts.

    Args:
        size: The length of the vector.
        images: The stretches of the vector that are flattened images, for a convolutional encoder.
        networks: The number of separate networks. If it is above 1, the vector begins with a
            one-hot agent id that selects the network.
    """

    def __init__(self, size: int, images: Sequence[Image] = (), networks: int = 1) -> None:
        super().__init__(-np.inf, np.inf, (size,), np.float32)
        self.size = size
        self.images = tuple(images)
        self.networks = networks

    def __add__(self, other: "FeatureSpace") -> "FeatureSpace":
        """Return the space of two vectors, concatenated."""
        moved = (image._replace(start=self.size + image.start) for image in other.images)
        return FeatureSpace(self.size + other.size, [*self.images, *moved], self.networks)


class _WrappedWorlds(Protocol):
    """Worlds made of separate environments, whose global state hierwrap may have found itself."""

    declares_state: bool


class Features:
    """Encodes the observations of all of a team's agents as vectors of one size.

    A vector holds an optional one-hot agent id, and then a block of columns for each group of
    agents with the same spaces. An agent fills its group's block, and leaves the others at zero.
    Discrete values become one-hot, and text becomes a hash of its tokens.

    Args:
        env: A batch, from ``batched_env`` or ``planner_env``.
        sharing: How agents share parameters. ``"shared"`` adds no id. ``"agent-id"`` adds one for a
            shared network to read, and ``"separate"`` adds one that selects the agent's network.
        first_release: Whether to encode as the oldest stored weights expect. Images are then plain
            numbers, and a batch of separate environments has a state only if they are PettingZoo
            teams with a ``state_space``.

    Attributes:
        ids: The length of the one-hot id, which is 0 if there is none.
        space: The space of one agent's vector.
        state_space: The space of the global state. If the environment has no state, all agents'
            vectors together serve as one.
    """

    def __init__(self, env: Any, sharing: str = "shared", first_release: bool = False) -> None:
        agents = len(env.agents)
        self.groups = Groups.of(env)
        self.ids = 0 if sharing == "shared" or agents == 1 else agents

        self.space = FeatureSpace(self.ids, networks=agents if sharing == "separate" else 1)
        self._blocks: list[slice] = []  # each group's columns
        for group in self.groups:
            start = self.space.size
            self.space += _layout(group.observation_space, find_images=not first_release)
            self._blocks.append(slice(start, self.space.size))

        self._has_state = env.state_space is not None
        if first_release and implements(env.env, _WrappedWorlds) and not env.env.declares_state:
            self._has_state = False
        if self._has_state:
            images = () if first_release else _layout(env.env.state_space, find_images=True).images
            self.state_space = FeatureSpace(spaces.flatdim(env.state_space), images)
        else:
            self.state_space = sum([self.space] * agents, start=FeatureSpace(0))

    def __call__(self, obs: Tree) -> np.ndarray:
        """Return ``[..., agents, features]`` for a team's observations."""
        by_group = []
        for index, (group, group_obs) in enumerate(self.groups.split(obs)):
            by_group.append(self.of_group(index, group_obs, group.members))
        return self.groups.interleave(by_group)

    def of_group(self, index: int, obs: Tree, members: Sequence[int]) -> np.ndarray:
        """Return ``[..., members, features]`` for some members of one group."""
        block = flatten(self.groups[index].observation_space, obs)
        if block.shape[-1] == self.space.size:  # there is no id, and no other group
            return block
        features = np.zeros((*block.shape[:-1], self.space.size), np.float32)
        features[..., self._blocks[index]] = block
        if self.ids > 0:  # the one-hot id: a member's index in the team is its column
            features[..., range(len(members)), members] = 1
        return features

    def starts_of(self, key: str) -> list[int]:
        """Return the column at which an entry of the observations starts, for each group."""
        starts = []
        for group, block in zip(self.groups, self._blocks, strict=True):
            earlier = itertools.takewhile(lambda name: name != key, group.observation_space)
            entries = [group.observation_space[name] for name in earlier if name != MASK]
            sizes = [_layout(entry, find_images=False).size for entry in entries]
            starts.append(block.start + sum(sizes))
        return starts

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
    columns = [_flatten_leaf(leaf, values) for leaf, values in _leaves(space, obs)]
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def _leaves(space: gym.Space, obs: Tree) -> Iterator[tuple[Any, ...]]:
    """Yield each space that has no subspaces, with its values. Action masks are left out."""
    if not isinstance(space, spaces.Dict):
        yield from trees.leaves(space, obs)
        return
    for key in space:
        if key != MASK:
            yield from _leaves(space[key], obs[key])


def _flatten_leaf(space: gym.Space, values: Any) -> np.ndarray:
    """Return ``[..., features]`` for an array of one leaf space's values."""
    if space.shape is None:  # a space without a fixed shape, such as Text
        return _flatten_objects(space, values)
    values = to_numpy(values)
    if isinstance(space, spaces.Discrete):
        indices = values - space.start
        return indices[..., None] == np.arange(space.n)  # one-hot
    batch_shape = values.shape[: values.ndim - len(space.shape)]
    return values.reshape(*batch_shape, -1)


def _flatten_objects(space: gym.Space, values: Any) -> np.ndarray:
    """Flatten values that are Python objects and not arrays, such as texts."""
    if not isinstance(values, np.ndarray):
        values = trees.objects(values)
    if isinstance(space, spaces.Text):
        return _encode_text(values.ravel().tolist()).reshape(*values.shape, -1)
    if not space.is_np_flattenable:
        raise InputError(f"A network cannot read {space}, whose size varies. Pad it to a Box.")
    rows: list[Any] = [spaces.flatten(space, value) for value in values.flat]
    return np.reshape(rows, (*values.shape, -1))


def _layout(space: gym.Space, find_images: bool) -> FeatureSpace:
    """Return the space of the vectors that `flatten` gives, by flattening one blank value."""
    layout = FeatureSpace(0)
    blanks = trees.stack(space, [trees.blank(space)], shape=(1,))
    for leaf, blank in _leaves(space, blanks):
        images = [Image(start=0, space=leaf)] if find_images and is_image(leaf) else []
        layout += FeatureSpace(_flatten_leaf(leaf, blank).shape[1], images)
    return layout


def is_image(space: gym.Space) -> bool:
    """Return whether a space holds images: grids with a channel axis, or plain grids of bytes.

    >>> is_image(spaces.Box(0, 1, (3, 32, 32))), is_image(spaces.Box(0, 1, (32, 32)))
    (True, False)
    """
    fewest_axes = 2 if space.dtype == np.uint8 else 3
    if not isinstance(space, spaces.Box) or len(space.shape) < fewest_axes:
        return False
    sides = space.shape[-3:-1] if has_channels_last(space) else space.shape[-2:]
    return min(sides) >= _SMALLEST_IMAGE_SIDE


def has_channels_last(space: spaces.Box) -> bool:
    """Guess whether an image's last three axes are height, width and channels, in that order."""
    if len(space.shape) < 3:
        return False
    height, width, channels = space.shape[-3:]
    has_few_channels = channels < height  # as in (64, 48, 3)
    is_square_grid = height == width and width != channels  # as in (7, 7, 20)
    return has_few_channels or is_square_grid
