"""A batch of one world, seen as a PettingZoo team or as one joint Gymnasium agent.

These two adapters are the *views*. They drop the batch's axis of worlds from what they return, and
add it to the actions. A *group* is the agents that have the same spaces.

With several groups, the batch's observations and actions are dicts with the keys ``group_0``,
``group_1`` and so on. With one group there is no such dict. ``groups.split`` and ``groups.join``
convert between either form and a list with a part for each group.
"""

import copy
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import batch_space
from pettingzoo import ParallelEnv

from hierwrap.core import trees
from hierwrap.core.arrays import Array, Tree, is_tensor, map_tree, to_numpy
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.checks import check_action, check_started, check_team_actions
from hierwrap.wrappers.groups import Group, Groups
from hierwrap.wrappers.infos import unstack_infos
from hierwrap.wrappers.teams import PerAgent
from hierwrap.wrappers.unwrapped import share_arguments


class _OneWorld:
    """The attributes and methods that both views take straight from the batch."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        self.batch = batch
        self.hierarchy = batch.hierarchy
        self.state_space = batch.state_space
        self.metadata = dict(batch.metadata)
        self.render_mode = batch.render_mode

    def state(self) -> np.ndarray:
        return _first_world(self.batch.state())

    def render(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()


class ParallelTeam(_OneWorld, ParallelEnv):
    """A batch of one world, as a PettingZoo parallel environment."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        super().__init__(batch)
        self.possible_agents = list(batch.agents)
        self.agents: list[Hashable] = []
        self.observation_spaces = {}
        self.action_spaces = {}
        for group in batch.groups:
            for name in self._names(group):
                # Copies, so that seeding one agent's space leaves the others alone.
                self.observation_spaces[name] = copy.deepcopy(group.observation_space)
                self.action_spaces[name] = copy.deepcopy(group.action_space)

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gym.Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[PerAgent, PerAgent]:
        self.agents = []
        obs, info = self.batch.reset(seed=seed, options=[options or {}])
        self.agents = self._present()
        return self._split(obs, info, self.agents)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        check_started(bool(self.agents))
        check_team_actions(actions, self)
        obs, _, terminated, truncated, info = self.batch.step(self._join(actions), autoreset=False)

        # PettingZoo reports on the agents that acted, and on those that have just joined.
        present = self._present()
        reported = [name for name in self.possible_agents if name in self.agents or name in present]
        self.agents = [] if terminated or truncated else present
        obs, infos = self._split(obs, info, reported)
        rewards = {name: _total_reward(infos[name]) for name in reported}
        terminations = {name: bool(terminated) or name not in present for name in reported}
        truncations = {name: bool(truncated) and name in present for name in reported}
        return obs, rewards, terminations, truncations, infos

    def _names(self, group: Group) -> list[Hashable]:
        return [self.possible_agents[index] for index in group.members]

    def _present(self) -> list[Hashable]:
        """Return the names of the agents that are in the scene."""
        indices = np.flatnonzero(self.batch.scene.present[0])
        return [self.possible_agents[index] for index in indices]

    def _join(self, actions: PerAgent) -> Tree:
        """Return the batch's actions, ``[1, agents, ...]``. An absent agent gets a blank one."""
        by_group = []
        for group in self.batch.groups:
            space = group.action_space
            names = self._names(group)
            values = [actions[name] if name in actions else trees.blank(space) for name in names]
            by_group.append(trees.stack(space, values, shape=(1, len(names))))
        return self.batch.groups.join(by_group)

    def _split(self, obs: Tree, info: Info, agents: list[Hashable]) -> tuple[PerAgent, PerAgent]:
        """Return the observations and infos of some agents, given the batch's."""
        observations: PerAgent = {}
        for group, group_obs in self.batch.groups.split(obs):
            values = trees.unstack(group.observation_space, group_obs)
            observations.update(zip(self._names(group), values, strict=True))

        rows = unstack_infos(info, len(self.possible_agents), self._by_agent)
        infos = dict(zip(self.possible_agents, rows, strict=True))
        return {name: observations[name] for name in agents}, {name: infos[name] for name in agents}

    def _by_agent(self, values: Array) -> Any:
        """Return one entry of the batch's info with a value for each agent."""
        row = _first_world(values)
        if row.ndim >= 2:  # an array for each agent
            return row
        # Each agent gets a Python value. A value of the whole world is repeated for all of them.
        return np.broadcast_to(row, len(self.possible_agents)).tolist()


class JointTeam(_OneWorld, gym.Env):
    """A batch of one world, as a Gymnasium environment in which the whole team is one agent.

    Observations and actions have a row for each member. The reward is the mean over the members.
    """

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        super().__init__(batch)
        stacked = Groups()
        for group in batch.groups:
            observations = batch_space(group.observation_space, len(group.members))
            actions = batch_space(group.action_space, len(group.members))
            stacked.append(Group(group.members, observations, actions))
        self.observation_space, self.action_space = stacked.spaces()
        self._spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        # Gymnasium deep-copies specs, and must not copy a planner's model along with them.
        self._spec = share_arguments(spec)

    def get_wrapper_attr(self, name: str) -> Any:
        """Return an attribute of this view if it has one, and otherwise of the flat environment."""
        if hasattr(self, name):
            return getattr(self, name)
        return Attributes(self.batch).get(name, [0])[0]

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if hasattr(self, name):
            return super().set_wrapper_attr(name, value, force=force)
        Attributes(self.batch).set(name, value, [0])
        return True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Tree, Info]:
        super().reset(seed=seed)
        obs, info = self.batch.reset(seed=seed, options=[options or {}])
        return self.without_world_axis(obs, info)

    def step(self, action: Any) -> tuple[Tree, float, bool, bool, Info]:
        if is_tensor(action):
            action = to_numpy(action)
        check_action(action, self.action_space)
        actions = trees.map_space(_add_world_axis, self.batch.action_space, action)
        obs, _, terminated, truncated, info = self.batch.step(actions, autoreset=False)
        obs, info = self.without_world_axis(obs, info)
        return obs, _total_reward(info), bool(terminated), bool(truncated), info

    def without_world_axis(self, obs: Tree, info: Info) -> tuple[Tree, Info]:
        """Return the batch's observation and info without the world axis, and with mean rewards."""
        obs = map_tree(_first_world, obs)
        info = map_tree(_first_world, info)
        for key in ("env_reward", "subgoal_reward"):
            info[key] = info[key].mean()
        return map_tree(_as_gymnasium_value, obs), map_tree(_as_gymnasium_value, info)


def _total_reward(info: Info) -> float:
    return info["env_reward"] + info["subgoal_reward"]


def _add_world_axis(space: gym.Space, values: Any) -> np.ndarray:
    array = trees.objects(values) if space.shape is None else np.asarray(values)
    return array[None]


def _first_world(values: Array) -> np.ndarray:
    return to_numpy(values)[0, ...].copy()


def _as_gymnasium_value(values: np.ndarray) -> Any:
    """Return a scalar as a Python value, and an array of objects, such as texts, as a tuple."""
    if values.ndim == 0:
        return values.item()
    return tuple(values) if values.dtype == object else values
