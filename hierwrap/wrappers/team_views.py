"""A batch of one world, seen as a PettingZoo team or as one joint Gymnasium agent."""

import copy
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import batch_space
from pettingzoo import ParallelEnv

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, is_tensor, map_tree, to_numpy
from hierwrap.wrappers.actions import check_action, check_started, check_team_actions
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.env_specs import share_arguments
from hierwrap.wrappers.groups import Group, Groups
from hierwrap.wrappers.infos import unstack_infos
from hierwrap.wrappers.teams import PerAgent


class _OneWorld:
    """What both views pass through."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        self.batch, self.hierarchy, self.state_space = batch, batch.hierarchy, batch.state_space
        self.metadata, self.render_mode = dict(batch.metadata), batch.render_mode

    def state(self) -> np.ndarray:
        return _first(self.batch.state())

    def render(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()


class ParallelTeam(_OneWorld, ParallelEnv):
    """The PettingZoo face of a batched environment."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        super().__init__(batch)
        self.possible_agents = list(batch.agents)
        self.agents: list[Hashable] = []
        groups = {batch.agents[agent]: group for group in batch.groups for agent in group.members}
        self.observation_spaces = {a: copy.deepcopy(g.observation_space) for a, g in groups.items()}
        self.action_spaces = {a: copy.deepcopy(g.action_space) for a, g in groups.items()}

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gym.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[PerAgent, PerAgent]:
        self.agents = []
        obs, info = self.batch.reset(seed=seed, options=[options or {}])
        self.agents = self._present()
        return self._split(obs, info, self.agents)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        check_started(bool(self.agents))
        check_team_actions(actions, self)
        obs, _, terminated, truncated, info = self.batch.step(self._join(actions), autoreset=False)
        present = self._present()
        listed = [a for a in self.possible_agents if a in self.agents or a in present]
        self.agents = [] if terminated or truncated else present
        obs, infos = self._split(obs, info, listed)
        return (
            obs,
            {agent: i["env_reward"] + i["subgoal_reward"] for agent, i in infos.items()},
            {agent: bool(terminated) or agent not in present for agent in listed},
            {agent: bool(truncated) and agent in present for agent in listed},
            infos,
        )

    def _present(self) -> list[Hashable]:
        return [self.possible_agents[i] for i in np.flatnonzero(self.batch.scene.present[0])]

    def _join(self, actions: PerAgent) -> Tree:
        parts = []
        for members, _, space in self.batch.groups:
            names = [self.possible_agents[agent] for agent in members]
            own = [actions[name] if name in actions else trees.blank(space) for name in names]
            parts.append(trees.stack(space, own, (1, len(members))))
        return self.batch.groups.join(parts)

    def _split(self, obs: Tree, info: Info, agents: list[Hashable]) -> tuple[PerAgent, PerAgent]:
        names, own = self.possible_agents, PerAgent()
        for (members, space, _), part in self.batch.groups.split(obs):
            own |= zip([names[i] for i in members], trees.unstack(space, part), strict=True)

        def by_agent(values: Any) -> Any:
            row = _first(values)
            return np.broadcast_to(row, len(names)).tolist() if row.ndim < 2 else row

        infos = dict(zip(names, unstack_infos(info, len(names), by_agent), strict=True))
        return {agent: own[agent] for agent in agents}, {agent: infos[agent] for agent in agents}


class JointTeam(_OneWorld, gym.Env):
    """A whole team as one agent: a row for each member, and the mean of their rewards."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        super().__init__(batch)
        self.observation_space, self.action_space = Groups(
            Group(members, *(batch_space(space, len(members)) for space in spaces))
            for members, *spaces in batch.groups
        ).spaces()
        self._spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = share_arguments(spec)

    def get_wrapper_attr(self, name: str) -> Any:
        if hasattr(self, name):
            return getattr(self, name)
        return Attributes(self.batch).get(name, [0])[0]

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if hasattr(self, name):
            return super().set_wrapper_attr(name, value, force=force)
        Attributes(self.batch).set(name, value, [0])
        return True

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, Info]:
        super().reset(seed=seed)
        return self._join(*self.batch.reset(seed=seed, options=[options or {}]))

    def step(self, action: Any) -> tuple[Tree, float, bool, bool, Info]:
        action = to_numpy(action) if is_tensor(action) else action
        check_action(action, self.action_space)
        actions = trees.map_space(_add_world_axis, self.batch.action_space, action)
        obs, _, terminated, truncated, info = self.batch.step(actions, autoreset=False)
        obs, info = self._join(obs, info)
        reward = info["env_reward"] + info["subgoal_reward"]
        return obs, reward, bool(terminated), bool(truncated), info

    def _join(self, obs: Tree, info: Info) -> tuple[Tree, Info]:
        info = map_tree(_first, info)
        info |= {key: info[key].mean() for key in ("env_reward", "subgoal_reward")}
        return map_tree(lambda leaf: _plain(_first(leaf)), obs), map_tree(_plain, info)


def _add_world_axis(space: gym.Space, values: Any) -> np.ndarray:
    return (trees.objects(values) if space.shape is None else np.asarray(values))[None]


def _first(values: Any) -> np.ndarray:
    return to_numpy(values)[0, ...].copy()


def _plain(values: np.ndarray) -> Any:
    if values.ndim == 0:
        return values.item()
    return tuple(values) if values.dtype == object else values
