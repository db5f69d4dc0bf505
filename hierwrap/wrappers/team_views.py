"""A batch of one world, seen as a PettingZoo team or as one joint Gymnasium agent."""

import copy
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import batch_space
from pettingzoo import ParallelEnv

from hierwrap.core.arrays import Tree, map_tree, pick, to_numpy
from hierwrap.wrappers.actions import check_action, check_started, check_team_actions
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.env_specs import share_arguments

PerAgent = dict[Hashable, Any]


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
        self.observation_spaces = {a: copy.deepcopy(batch.observation_space) for a in batch.agents}
        self.action_spaces = {a: copy.deepcopy(batch.action_space) for a in batch.agents}

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gym.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[PerAgent, PerAgent]:
        self.agents = []
        obs, info = self.batch.reset(seed=seed)
        self.agents = self._present()
        return self._split(obs, info, self.agents)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        check_started(bool(self.agents))
        check_team_actions(actions, self)
        idle = np.zeros(self.batch.action_space.shape or (), self.batch.action_space.dtype)
        joint = np.array([[actions.get(agent, idle) for agent in self.possible_agents]])
        obs, _, terminated, truncated, info = self.batch.step(joint, autoreset=False)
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

    def _split(self, obs: Tree, info: Info, agents: list[Hashable]) -> tuple[PerAgent, PerAgent]:
        obs, info = _first(obs), _first(info)
        places = {agent: self.possible_agents.index(agent) for agent in agents}
        return (
            {agent: pick(obs, i) for agent, i in places.items()},
            {agent: {k: _own(v, i) for k, v in info.items()} for agent, i in places.items()},
        )


class JointTeam(_OneWorld, gym.Env):
    """A whole team as one agent: a row for each member, and the mean of their rewards."""

    def __init__(self, batch: BatchedSubgoalWrapper) -> None:
        super().__init__(batch)
        self.observation_space = batch_space(batch.observation_space, len(batch.agents))
        self.action_space = batch_space(batch.action_space, len(batch.agents))
        self._spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = share_arguments(spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, Info]:
        super().reset(seed=seed)
        return self._join(*self.batch.reset(seed=seed))

    def step(self, action: Any) -> tuple[Tree, float, bool, bool, Info]:
        action = to_numpy(action)
        check_action(action, self.action_space)
        obs, _, terminated, truncated, info = self.batch.step(action[None], autoreset=False)
        obs, info = self._join(obs, info)
        reward = info["env_reward"] + info["subgoal_reward"]
        return obs, reward, bool(terminated), bool(truncated), info

    def _join(self, obs: Tree, info: Info) -> tuple[Tree, Info]:
        obs, info = _first(obs), _first(info)
        info |= {key: info[key].mean() for key in ("env_reward", "subgoal_reward")}
        return map_tree(_plain, obs), map_tree(_plain, info)


def _first(tree: Tree) -> Tree:
    return map_tree(lambda leaf: to_numpy(leaf)[0, ...].copy(), tree)


def _own(values: np.ndarray, agent: int) -> Any:
    """Return an agent's part of an info value, which may be one that the team shares."""
    return values.item() if values.ndim == 0 else _plain(values[agent, ...])


def _plain(values: np.ndarray) -> Any:
    if values.ndim == 0:
        return values.item()
    return tuple(values) if values.dtype == object else values
