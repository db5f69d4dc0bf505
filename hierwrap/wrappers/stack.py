"""Several PettingZoo or Gymnasium environments as one batch of tensors."""

from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import create_empty_array
from pettingzoo import ParallelEnv

from hierwrap.core.arrays import Array, Tree, map_tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.scene import Scene, View
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.parallel import ParallelSubgoalWrapper
from hierwrap.wrappers.single import SubgoalWrapper


def stack(wrappers: Sequence[Any], device: str = "cpu") -> BatchedSubgoalWrapper:
    """Return the flat environments of like wrappers as a batch, under the first one's hierarchy."""
    first = wrappers[0]
    if not isinstance(first, SubgoalWrapper | ParallelSubgoalWrapper):
        raise InputError(f"Put {type(first).__name__} inside the subgoal wrapper, not round it.")
    envs = [_TeamOfOne(w.env) if isinstance(w, SubgoalWrapper) else w.env for w in wrappers]
    worlds = ParallelWorlds(envs, device)
    return BatchedSubgoalWrapper(worlds, first.hierarchy, max_steps=first.horizon.max_steps)


class _TeamOfOne(ParallelEnv):
    def __init__(self, env: gym.Env) -> None:
        self._env, self.metadata, self.render_mode = env, env.metadata, env.render_mode
        self.possible_agents, self.agents = ["agent"], list[str]()
        self.render, self.close = env.render, env.close

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self._env.observation_space

    def action_space(self, agent: Hashable) -> gym.Space:
        return self._env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = ["agent"]
        return tuple({"agent": part} for part in self._env.reset(seed=seed))

    def step(self, actions: dict[Any, Any]) -> Any:
        _, _, terminated, truncated, _ = outcome = self._env.step(actions["agent"])
        self.agents = [] if terminated or truncated else ["agent"]
        return tuple({"agent": part} for part in outcome)


class ParallelWorlds:
    """Steps PettingZoo environments in turn. An absent agent observes zeros and earns nothing."""

    def __init__(self, envs: Sequence[ParallelEnv], device: str = "cpu") -> None:
        first = envs[0]
        self.envs, self.num_envs, self.device = envs, len(envs), device
        self.agents: Sequence[Hashable] = list(first.possible_agents)
        spaces = [(first.observation_space(a), first.action_space(a)) for a in self.agents]
        if any(pair != spaces[0] for pair in spaces):
            raise InputError("A batch needs the same spaces for every agent. Pad them to match.")
        self.observation_space, self.action_space = spaces[0]
        self.state_space = getattr(first, "state_space", None)
        self.metadata, self.render_mode = first.metadata, getattr(first, "render_mode", None)
        self.has_told_success = False
        self._views: list[list[View | None]] = [[None] * len(self.agents) for _ in envs]

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        for world in np.flatnonzero(worlds).tolist():
            self._keep(world, *self.envs[world].reset(seed=None if seed is None else seed + world))
        return self._observe()

    def step(
        self, actions: Array, worlds: np.ndarray | None = None
    ) -> tuple[Tree, Array, Array, Array, Info]:
        rewards = np.zeros((self.num_envs, len(self.agents)), np.float32)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        for world, (env, row) in enumerate(zip(self.envs, to_numpy(actions), strict=True)):
            if worlds is None or worlds[world]:
                own = {agent: row[self.agents.index(agent)] for agent in env.agents}
                obs, reward, _, timed_out, infos = env.step(own)
                self._keep(world, obs, infos)
                rewards[world] = [reward.get(agent, 0) for agent in self.agents]
                truncated[world] = not env.agents and any(timed_out.values())
                terminated[world] = not env.agents and not truncated[world]
        obs, info = self._observe()
        return obs, self._tensor(rewards), self._tensor(terminated), self._tensor(truncated), info

    @property
    def playing(self) -> np.ndarray:
        return np.array([[agent in env.agents for agent in self.agents] for env in self.envs])

    def scene(self, obs: Tree, info: Info) -> Scene:
        return Scene.from_views(self._views)

    def state(self) -> torch.Tensor:
        return self._tensor(np.array([env.state() for env in self.envs], np.float32))

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _keep(self, world: int, obs: dict[Any, Any], infos: dict[Any, Info]) -> None:
        self.has_told_success |= any("is_success" in info for info in infos.values())
        self._views[world] = [(obs[a], infos.get(a, {})) if a in obs else None for a in self.agents]

    def _observe(self) -> tuple[Tree, Info]:
        blank = map_tree(lambda rows: rows[0], create_empty_array(self.observation_space))
        rows = [view[0] if view else blank for world in self._views for view in world]
        won = [any(view and view[1].get("is_success") for view in world) for world in self._views]
        return map_tree(self._gather, *rows), {"is_success": self._tensor(np.array(won))}

    def _gather(self, *leaves: Any) -> torch.Tensor:
        values = np.array(leaves)
        return self._tensor(values.reshape(self.num_envs, len(self.agents), *values.shape[1:]))

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, device=self.device)
