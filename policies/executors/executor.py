"""A trained network as an Executor: observations in, actions out.

This is what ``hierwrap.load(...).executor`` returns for a numeric run. It encodes observations as
training did, runs the network, and decodes the outputs into the environment's actions.

The executor takes the argmax of discrete outputs, and continuous outputs as they are. A sampler
adds the noise that makes this a sample, from torch's global generator.

A *group* is the agents that have the same spaces. The *codec* gives the network one simple action
space for all groups, and decodes its actions into each agent's space.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from hierwrap.core import trees
from hierwrap.core.arrays import Array, Tree, is_tensor, numbers_like, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.statistics import Statistics
from hierwrap.policies.executors.networks import as_input, masked, split_logits
from hierwrap.wrappers.action_codecs import ActionCodec
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.infos import stack_masks
from hierwrap.wrappers.observations import MASK


class Sampler(Protocol):
    """Adds a policy's noise to a network's outputs."""

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        """Return noisy outputs ``[..., outputs]``, given masked ones and their action mask."""


def sample_logits(outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
    """Add Gumbel noise to logits, after which their argmax is a sample from their softmax."""
    negative_gumbel_noise = torch.empty_like(outputs).exponential_().log()
    return outputs - negative_gumbel_noise


@dataclass(frozen=True)
class GaussianSampler:
    """Samples continuous actions around their means, with the policy's standard deviations."""

    log_deviation: torch.Tensor

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        deviation = self.log_deviation.to(outputs.device).exp()
        return outputs + torch.randn_like(outputs) * deviation


@dataclass(frozen=True)
class EpsilonGreedySampler:
    """Replaces an agent's Q-values by random ones, with probability ``epsilon``.

    >>> q_values = torch.tensor([[9.0, 0.0]])
    >>> EpsilonGreedySampler(epsilon=1.0)(q_values, [[False, True]]).argmax()
    tensor(1)
    """

    epsilon: float

    def __call__(self, outputs: torch.Tensor, mask: Array | None) -> torch.Tensor:
        explores = torch.rand_like(outputs[..., :1]) < self.epsilon
        random_values = masked(torch.rand_like(outputs), mask)
        return torch.where(explores, random_values, outputs)


class NetworkExecutor:
    """Gives each agent its action.

    It accepts three forms of observation: a batch's arrays ``[worlds, agents, ...]``, PettingZoo's
    dict by agent, or one agent's observation. The actions come back in the same form.

    A recurrent executor keeps a hidden state between calls: show it the same agents every time,
    and call ``reset`` when their episodes end.

    Args:
        network: Maps features and a hidden state to outputs and the next hidden state.
        features: Encodes observations as the network's inputs.
        actions: Decodes the network's actions into the environment's.
        agents: The agents' names, in the team's order.
        sampler: Makes the executor sample its actions. Without one, it acts greedily.

    Attributes:
        statistics: What the environment's wrappers learnt in training, such as running means.
            If there are any, the executor refuses to act until they have been restored.
        needs_mask_in_info: Whether the environment gives its action mask outside the observation.
            If so, the executor refuses to act without it, as it would take forbidden actions.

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
        self.network = network
        self.statistics: Statistics | None = None
        self.needs_mask_in_info = False
        self.observation_space, self.action_space = features.groups.spaces()
        self._features = features
        self._actions = actions
        self._groups = features.groups
        self._agents = list(agents)
        self._sampler = sampler
        self._memory: Array = None  # a recurrent network's hidden state

    @property
    def deterministic(self) -> bool:
        """Whether the executor takes its likeliest actions, instead of sampling."""
        return self._sampler is None

    @torch.no_grad()
    def __call__(self, obs: Tree, info: Info | None = None) -> Tree:
        """Return actions with the observation's leading axes: tensors if it holds tensors.

        Args:
            obs: The observation of a batch, a team or one agent.
            info: The info that came with the observation, if that is where the action mask is.
        """
        if self.statistics is not None:
            self.statistics.check_restored()
        info = info or {}
        if self.needs_mask_in_info:
            _check_has_mask(info)
            info = {key: value for key, value in info.items() if value is not None}
        if self._is_dict_by_agent(obs):
            return self._act_by_agent(obs, info)
        if self._is_single_agent(obs):
            # A single agent acts as a team of one, under the name None.
            actions = self._act_by_agent({None: obs}, {None: info})[None]
        else:
            actions = self._act_on_arrays(obs, info)
        for _, leaf in trees.leaves(self.observation_space, obs):
            if is_tensor(leaf):
                return numbers_like(actions, leaf)
        return actions

    def reset(self, worlds: Array | None = None) -> None:
        """Clear the hidden state of the worlds in a boolean mask ``[worlds]``, or of all worlds."""
        if worlds is None or np.all(to_numpy(worlds)):
            self._memory = None
        elif self._memory is not None:
            self._forget(to_numpy(worlds))

    def _forget(self, worlds: np.ndarray) -> None:
        """Zero the hidden state of the worlds in a mask."""
        self._memory[worlds] = 0

    def _act(self, features: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Map features ``[..., agents, features]`` to allowed actions in the codec's space."""
        outputs, self._memory = self.network(as_input(features, self.network), self._memory)
        outputs = masked(outputs, mask)
        if self._sampler is not None:
            outputs = self._sampler(outputs, mask)
        space = self._actions.space
        if isinstance(space, gym.spaces.Box):
            return to_numpy(outputs)
        if isinstance(space, gym.spaces.MultiDiscrete):
            outputs = split_logits(outputs, space)
        return to_numpy(outputs.argmax(dim=-1))

    def _act_on_arrays(self, obs: Tree, info: Info) -> Tree:
        """Act on observations whose arrays have an axis of agents."""
        features = self._features(obs)
        mask = self._actions.mask(obs, info)
        return self._actions.decode(self._act(features, mask))

    def _act_by_agent(
        self, obs: Mapping[Hashable, Tree], infos: Mapping[Tree, Info]
    ) -> dict[Hashable, Tree]:
        """Act on PettingZoo's dicts: stack them into arrays, act, and unstack the actions."""
        groups, names = self._team_of(obs)
        stacked_groups = []
        for members, observation_space, _ in groups:
            rows = []
            for member in members:
                is_present = names[member] in obs
                rows.append(obs[names[member]] if is_present else trees.blank(observation_space))
            stacked_groups.append(trees.stack(observation_space, rows, (len(members),)))

        masks = [infos.get(name, {}).get(MASK) for name in names]
        info = {}
        if any(mask is not None for mask in masks):
            info[MASK] = stack_masks(masks, (len(names),))
        team_actions = self._act_on_arrays(groups.join(stacked_groups), info)

        actions = {}
        for group, group_actions in groups.split(team_actions):
            member_actions = trees.unstack(group.action_space, group_actions)
            for member, action in zip(group.members, member_actions, strict=True):
                actions[names[member]] = action
        return {name: actions[name] for name in obs}

    def _team_of(self, obs: Mapping[Hashable, Tree]) -> tuple[Groups, list[Hashable]]:
        """Return the groups and the names of the agents that get a row each.

        Interchangeable agents may come in any number and under any names. Agents that the network
        tells apart, by id or by group, keep the rows that they had in training.
        """
        are_interchangeable = len(self._groups) == 1 and not self._features.ids
        if are_interchangeable:
            everyone = self._groups[0]._replace(members=list(range(len(obs))))
            return Groups([everyone]), list(obs)
        if not obs.keys() <= set(self._agents):
            raise InputError(
                f"This executor tells agents apart. Give a dict by agent: {self._agents}."
            )
        return self._groups, self._agents

    def _is_dict_by_agent(self, obs: Tree) -> bool:
        """Return whether the observation's keys are agents' names, as PettingZoo's are."""
        # The other forms have the key "subgoal", or with several groups "group_0", "group_1", ...
        key_of_other_forms = "subgoal" if len(self._groups) == 1 else "group_0"
        return key_of_other_forms not in obs

    def _is_single_agent(self, obs: Tree) -> bool:
        """Return whether the observation's subgoal has no leading axes."""
        if "subgoal" not in obs:
            return False
        space, leaf = trees.leaves(self.observation_space["subgoal"], obs["subgoal"])[0]
        return np.ndim(leaf) == len(space.shape or ())


def _check_has_mask(info: Info) -> None:
    """Refuse an info, or a dict of infos by agent, in which there is no action mask."""
    agents_infos = [value for value in info.values() if isinstance(value, dict)]
    if not any(MASK in each for each in [info, *agents_infos]):
        raise InputError(
            "This executor trained with an action mask, so call it as executor(obs, info). If the "
            f"info has no {MASK!r}, pass {{{MASK!r}: env.action_masks()}} in its place, or "
            f"{{{MASK!r}: None}} to allow every action."
        )
