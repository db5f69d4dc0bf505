"""Agents with the same spaces form a group, whose values stack into the same arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Tree


class Group(NamedTuple):
    """``members`` are the indices of its agents, and the spaces are one agent's."""

    members: list[int]
    observation_space: Any
    action_space: Any


class Groups(list[Group]):
    """A team of like agents has one tree of arrays. Any other has one for each group, in a dict.

    >>> small, large = gym.spaces.Discrete(2), gym.spaces.Discrete(3)
    >>> groups = Groups.by_spaces([(small, small), (large, small), (small, small)])
    >>> groups.join([group.members for group in groups])
    {'group_0': [0, 2], 'group_1': [1]}
    """

    @classmethod
    def by_spaces(cls, spaces: Sequence[tuple[gym.Space, gym.Space]]) -> Self:
        """Group agents by their observation space and action space."""
        firsts = [spaces.index(pair) for pair in spaces]
        members = {first: [i for i, f in enumerate(firsts) if f == first] for first in firsts}
        return cls(Group(own, *spaces[first]) for first, own in members.items())

    @classmethod
    def of(cls, env: Any) -> Self:
        """Return the groups of a batch, or of Worlds. Without ``groups``, its agents are alike."""
        alike = [Group(list(range(len(env.agents))), env.observation_space, env.action_space)]
        return cls(getattr(env, "groups", alike))

    def split(self, tree: Tree) -> list[tuple[Group, Tree]]:
        """Return each group with its part of a team's observations or actions."""
        if len(self) == 1:
            return [(self[0], tree)]
        return [(group, tree[f"group_{index}"]) for index, group in enumerate(self)]

    def join(self, parts: Sequence[Tree]) -> Tree:
        """Return a team's observations or actions, from those of each group."""
        return parts[0] if len(self) == 1 else {f"group_{i}": p for i, p in enumerate(parts)}

    def spaces(self) -> tuple[Any, Any]:
        """Return one agent's observation space and action space, by group if there are several."""
        _, observations, actions = map(self.join, zip(*self, strict=True))
        if len(self) == 1:
            return observations, actions
        return gym.spaces.Dict(observations), gym.spaces.Dict(actions)

    def take(self, values: np.ndarray, axis: int) -> list[np.ndarray]:
        """Return each group's part of an array that has an axis of agents."""
        return [values] if len(self) == 1 else [values.take(g.members, axis) for g in self]

    def interleave(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Return ``[..., agents, width]``, given each group's ``[..., members, width]``."""
        if len(self) == 1:
            return parts[0]
        leading = max((part.shape[:-2] for part in parts), key=len)
        agents = sum(len(group.members) for group in self)
        whole = np.empty((*leading, agents, parts[0].shape[-1]), parts[0].dtype)
        for group, part in zip(self, parts, strict=True):
            whole[..., group.members, :] = part
        return whole
