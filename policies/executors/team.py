"""A trained team executor, ready to act."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from hierwrap.core.arrays import Array, Tree, is_tensor, map_tree, to_numpy
from hierwrap.policies.executors.networks import as_input, masked
from hierwrap.wrappers.features import action_mask, features


class TeamExecutor:
    """Gives each agent its best action. It reads a batch's, a team's or one agent's observation.

    A recurrent executor remembers between calls: show it the same agents every time, and call
    ``reset`` when their episodes end.

    >>> import hierwrap
    >>> from hierwrap.policies.executors.networks import AgentNetwork
    >>> env = hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")
    >>> executor = TeamExecutor(AgentNetwork(8, 9), env.observation_space, env.action_space)
    >>> list(executor(env.reset(seed=0)[0]).shape)
    [3, 4]
    """

    def __init__(
        self, network: nn.Module, observation_space: gym.Space, action_space: gym.Space
    ) -> None:
        self.network = network
        self.observation_space, self.action_space = observation_space, action_space
        self._memory: torch.Tensor | None = None

    @torch.no_grad()
    def __call__(self, obs: Tree) -> Array:
        """Return actions with the observation's leading axes: a tensor if it holds tensors."""
        if "subgoal" not in obs:  # PettingZoo's observations, by agent
            rows = map_tree(lambda *own: np.stack(own), *obs.values())
            return dict(zip(obs, self(rows), strict=True))
        seen = as_input(features(self.observation_space, obs), self.network)
        outputs, self._memory = self.network(seen, self._memory)
        if isinstance(self.action_space, gym.spaces.Box):
            bounds = self.action_space.low, self.action_space.high
            actions = outputs.clamp(*(as_input(bound, self.network) for bound in bounds))
        else:
            actions = masked(outputs, action_mask(obs)).argmax(dim=-1)
        return actions if any(map(is_tensor, obs.values())) else to_numpy(actions)[()]

    def reset(self, worlds: Array | None = None) -> None:
        """Forget everything, or the past of the worlds in a mask."""
        if worlds is None or np.all(to_numpy(worlds)):
            self._memory = None
        elif self._memory is not None:
            self._memory[to_numpy(worlds)] = 0
