"""A trained network as an Executor."""

from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from hierwrap.core import trees
from hierwrap.core.arrays import Array, Tree, is_tensor, numbers_like, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.statistics import Statistics
from hierwrap.policies.executors.networks import as_input, masked, split_logits
from hierwrap.policies.executors.sampling import Sampler
from hierwrap.wrappers.action_codecs import ActionCodec
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.infos import stack_masks
from hierwrap.wrappers.observations import MASK


class NetworkExecutor:
    """Gives each agent its action. It reads a batch's, a team's or one agent's observation.

    A recurrent executor remembers between calls: show it the same agents every time, and call
    ``reset`` when their episodes end.

    Args:
        sampler: Draws actions, with torch's global generator. Without it, the likeliest are taken.

    >>> import hierwrap
    >>> obs, info = hierwrap.batched_env("HierNavigation-v0", 3, planner="rule").reset(seed=0)
    >>> list(hierwrap.load("navigation").executor(obs, info).shape)
    [3, 4]
    """

    def __init__(
        self,
        network: nn.Module,
        features: Features,
        actions: ActionCodec,
        agents: Sequence[Hashable],
        sampler: Sampler | None = None,
    ) -> None:
        self._sampler = sampler
        self.statistics: Statistics | None = None
        """What the environment's wrappers must be given before a loaded executor can act."""
        self.network, self._features, self._actions = network, features, actions
        self._groups, self._agents = features.groups, list(agents)
        self.observation_space, self.action_space = self._groups.spaces()
        self._memory: Any = None

    @property
    def deterministic(self) -> bool:
        """Whether it takes its likeliest actions, instead of sampling."""
        return self._sampler is None

    @torch.no_grad()
    def __call__(self, obs: Tree, info: Info | None = None) -> Tree:
        """Return actions with the observation's leading axes: tensors if it holds tensors.

        Args:
            info: The info that came with the observation, if that is where the action mask is.
        """
        if self.statistics is not None:
            self.statistics.check_restored()
        info = info or {}
        if ("subgoal" if len(self._groups) == 1 else "group_0") not in obs:
            return self._act_by_agent(obs, info)
        if self._is_one_agents(obs):
            actions = self._act_by_agent({None: obs}, {None: info})[None]
        else:
            actions = self._act_in_rows(obs, info)
        tensors = [leaf for _, leaf in trees.leaves(self.observation_space, obs) if is_tensor(leaf)]
        return numbers_like(actions, tensors[0]) if tensors else actions

    def reset(self, worlds: Array | None = None) -> None:
        """Forget everything, or the past of the worlds in a mask."""
        if worlds is None or np.all(to_numpy(worlds)):
            self._memory = None
        elif self._memory is not None:
            self._forget(to_numpy(worlds))

    def _forget(self, worlds: np.ndarray) -> None:
        self._memory[worlds] = 0

    def _act(self, features: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return allowed actions, in the codec's space."""
        outputs, self._memory = self.network(as_input(features, self.network), self._memory)
        space, outputs = self._actions.space, masked(outputs, mask)
        if self._sampler is not None:
            outputs = self._sampler(outputs, mask)
        if isinstance(space, gym.spaces.MultiDiscrete):
            outputs = split_logits(outputs, space)
        return to_numpy(outputs if isinstance(space, gym.spaces.Box) else outputs.argmax(dim=-1))

    def _act_in_rows(self, obs: Tree, info: Info) -> Tree:
        return self._actions.decode(self._act(self._features(obs), self._actions.mask(obs, info)))

    def _act_by_agent(self, obs: dict[Any, Tree], infos: dict[Any, Info]) -> dict[Any, Any]:
        """Act on PettingZoo's dicts. Agents that are told apart keep their places in the team."""
        groups, names = self._groups, self._agents
        if len(groups) == 1 and not self._features.ids:
            groups, names = Groups([groups[0]._replace(members=list(range(len(obs))))]), list(obs)
        elif not obs.keys() <= set(names):
            raise InputError(f"This executor tells agents apart. Give a dict by agent: {names}.")
        parts, actions = [], dict[Any, Any]()
        for members, space, _ in groups:
            own = [obs[names[i]] if names[i] in obs else trees.blank(space) for i in members]
            parts.append(trees.stack(space, own, (len(members),)))
        masks = [infos.get(name, {}).get(MASK) for name in names]
        info = (
            {MASK: stack_masks(masks, (len(names),))} if any(m is not None for m in masks) else {}
        )
        for (members, _, space), part in groups.split(self._act_in_rows(groups.join(parts), info)):
            actions.update(
                zip([names[i] for i in members], trees.unstack(space, part), strict=True)
            )
        return {name: actions[name] for name in obs}

    def _is_one_agents(self, obs: Tree) -> bool:
        if "subgoal" not in obs:
            return False
        space, leaf = trees.leaves(self.observation_space["subgoal"], obs["subgoal"])[0]
        return np.ndim(leaf) == len(space.shape or ())
