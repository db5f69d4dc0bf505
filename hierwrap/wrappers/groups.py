"""Agents with the same spaces form a group, whose values stack into the same arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import gymnasium as gym
import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Tree


class Group(NamedTuple):
    """Agents with the same spaces: their indices in the team, and one member's spaces."""

    members: list[int]
    observation_space: Any
    action_space: Any


class HasGroups(Protocol):
    """Worlds, or a batch, whose agents need not be alike."""

    groups: Sequence[Group]


class Groups(list[Group]):
    """The groups of a team.

    If a team has one group, its observations or actions are one *tree*: arrays, nested as the space
    is. With several groups, they are a dict with a tree under ``group_0``, ``group_1`` and so on.

    >>> small, large = gym.spaces.Discrete(2), gym.spaces.Discrete(3)
    >>> groups = Groups.by_spaces([(small, small), (large, small), (small, small)])
    >>> groups.join([group.members for group in groups])
    {'group_0': [0, 2], 'group_1': [1]}
    """

    @classmethod
    def by_spaces(cls, spaces: Sequence[tuple[gym.Space, gym.Space]]) -> Self:
        """Group agents, given each one's observation space and action space."""
        by_first_member: dict[int, Group] = {}
        for agent, pair in enumerate(spaces):
            first_member = spaces.index(pair)  # spaces compare equal, but have no hash
            group = by_first_member.setdefault(first_member, Group([], *pair))
            group.members.append(agent)
        return cls(by_first_member.values())

    @classmethod
    def of(cls, env: Any) -> Self:
        """Return the groups of a batch, or of Worlds. Without ``groups``, its agents are alike."""
        if implements(env, HasGroups):
            return cls(env.groups)
        everyone = list(range(len(env.agents)))
        return cls([Group(everyone, env.observation_space, env.action_space)])

    def split(self, tree: Tree) -> list[tuple[Group, Tree]]:
        """Return each group with its part of a team's observations or actions."""
        if len(self) == 1:
            return [(self[0], tree)]
        return [(group, tree[f"group_{index}"]) for index, group in enumerate(self)]

    def join(self, parts: Sequence[Tree]) -> Tree:
        """Return a team's observations or actions, from those of each group."""
        if len(self) == 1:
            return parts[0]
        return {f"group_{index}": part for index, part in enumerate(parts)}

    def spaces(self) -> tuple[Any, Any]:
        """Return one agent's observation space and action space, by group if there are several."""
        observation_spaces = self.join([group.observation_space for group in self])
        action_spaces = self.join([group.action_space for group in self])
        if len(self) == 1:
            return observation_spaces, action_spaces
        return gym.spaces.Dict(observation_spaces), gym.spaces.Dict(action_spaces)

    def take(self, values: np.ndarray, axis: int) -> list[np.ndarray]:
        """Return each group's part of an array that has an axis of agents."""
        if len(self) == 1:
            return [values]
        return [values.take(group.members, axis) for group in self]

    def interleave(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Return ``[..., agents, width]``, given each group's ``[..., members, width]``."""
        if len(self) == 1:
            return parts[0]
        # A part may lack leading axes, as a mask that is the same in all worlds does.
        leading_shape = max((part.shape[:-2] for part in parts), key=len)
        agents = sum(len(group.members) for group in self)
        whole = np.empty((*leading_shape, agents, parts[0].shape[-1]), parts[0].dtype)
        for group, part in zip(self, parts, strict=True):
            whole[..., group.members, :] = part
        return whole
