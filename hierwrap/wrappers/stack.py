"""Stacks several wrapped Gymnasium or PettingZoo environments into one batch of arrays."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core import trees
from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Array, Tree, all_true, numbers_like, true_indices
from hierwrap.core.errors import InputError
from hierwrap.core.scene import Info
from hierwrap.core.subgoals import Subgoals
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.env_worlds import EnvWorlds, FlatEnv, Pool, Team
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.infos import stack_infos, stack_masks
from hierwrap.wrappers.observations import MASK
from hierwrap.wrappers.parallel import ParallelSubgoalWrapper
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.worlds import HasStateSpace


def stack(
    wrappers: Sequence[SubgoalWrapper | ParallelSubgoalWrapper],
    device: str | None = "cpu",
    pool: Pool | None = None,
) -> BatchedSubgoalWrapper:
    """Return the wrappers' flat environments as a batch, under the first wrapper's hierarchy.

    The environments must all have the same agents and spaces.

    Args:
        wrappers: One for each world. All but the first may be made in ``deferred_assembly()``,
            which spares them building a hierarchy and loading a planner.
        device: Where the tensors live. ``None`` gives numpy arrays.
        pool: Environments in worker processes, to step in place of those in the wrappers.

    >>> wrappers = [SubgoalWrapper(gym.make("CartPole-v1"), "none") for _ in range(3)]
    >>> stack(wrappers, device=None).reset(seed=0)[0]["observation"].shape
    (3, 1, 4)
    """
    worlds = StackedWorlds([flat_env(wrapper) for wrapper in wrappers], pool, device)
    first = wrappers[0]
    return BatchedSubgoalWrapper(worlds, first.hierarchy, max_steps=first.batch.max_steps)


def flat_env(wrapper: object) -> FlatEnv:
    """Return the environment inside a subgoal wrapper, which must be the outermost wrapper."""
    if not isinstance(wrapper, SubgoalWrapper | ParallelSubgoalWrapper):
        raise InputError(f"Put {type(wrapper).__name__} inside the subgoal wrapper, not round it.")
    return wrapper.env


class StackedWorlds(EnvWorlds):
    """EnvWorlds whose values are arrays, ``[worlds, agents, ...]``, stacked by group of agents.

    A group is the agents that have the same spaces. An absent agent earns nothing, and observes a
    *blank*: the value of its space that is nearest to zero.

    The base class steps the environments, and keeps their latest ``_obs`` and ``_infos`` as Python
    objects, ``[worlds, agents]``. Its mask ``_present`` marks the agents that have an observation,
    and ``playing`` those that will act again. ``first`` is the first environment, and ``each``
    reaches any of them, even in a worker process. In ``reset`` and ``step``, ``worlds`` is a mask.

    Args:
        envs: The environments. The first gives the agents and the spaces.
        pool: Environments in worker processes, to step in place of ``envs``.
        device: Where the tensors live. ``None`` gives numpy arrays.

    Attributes:
        template: An empty array whose library (numpy or torch) and device all results take.
        declares_state: Whether the environments are teams that have a ``state_space``.
    """

    def __init__(self, envs: Sequence[FlatEnv], pool: Pool | None, device: str | None) -> None:
        super().__init__(envs, pool)
        self.groups = Groups.by_spaces(self.first.spaces)
        self.observation_space, self.action_space = self.groups.spaces()
        self.template = np.zeros(0)
        if device is not None:
            self.template = importlib.import_module("torch").zeros(0, device=device)
        self._has_mask_method = self.first.has_attr("action_masks") and len(self.agents) == 1

        self.declares_state = implements(envs[0], Team) and implements(envs[0], HasStateSpace)
        self._flat_state_space = self._find_state_space()
        self.state_space = self._flat_state_space
        if self.state_space and not isinstance(self.state_space, gym.spaces.Box):
            self.state_space = gym.spaces.flatten_space(self.state_space)

    def reset(
        self, worlds: np.ndarray, seed: int | None, options: Sequence[Info | None] = ()
    ) -> tuple[Tree, Info]:
        super().reset(worlds, seed, options)
        return numbers_like((self._stack_obs(), self._stack_infos()), self.template)

    def step(self, actions: Tree, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        _, rewards, terminated, truncated, _ = super().step(self._unstack(actions), worlds)
        obs = self._stack_obs()
        info = self._stack_infos()
        if len(self.agents) > 1:
            info["agent_terminated"] = ~self.playing & ~self.truncated
        rewards = rewards.astype(np.float32)
        return numbers_like((obs, rewards, terminated, truncated, info), self.template)

    def state(self) -> Array:
        """Return each world's ``state()``, flattened if its space is no Box."""
        states = self.each("call", range(self.num_envs), "state")
        if self._flat_state_space is not self.state_space:
            states = [gym.spaces.flatten(self._flat_state_space, state) for state in states]
        return numbers_like(np.array(states, np.float32), self.template)

    def draw(self, world: int, subgoals: Subgoals) -> Any:
        """Return what one world's ``render()`` does."""
        return self.each("call", [world], "render")[0]

    def _find_state_space(self) -> Any:
        """Return the declared space of ``state()``, or a Box of its shape after a reset.

        The result is ``None`` if the environment has no usable ``state()``.
        """
        first = self.first
        # Some of PettingZoo's games keep a dict under the name ``state``.
        if not first.has_attr("state") or not callable(first.get_attr("state")):
            return None
        if first.has_attr("state_space"):
            return first.get_attr("state_space")
        try:
            with contextlib.suppress(AttributeError, AssertionError, TypeError):
                first.call("state")  # PettingZoo's default refuses here, which spares the reset
            first.reset(seed=None, options=None)
            first.forget_learnt_state()  # that reset had no seed
            return gym.spaces.Box(-np.inf, np.inf, np.shape(first.call("state")), np.float32)
        except (NotImplementedError, TypeError):
            return None

    def _unstack(self, actions: Tree) -> np.ndarray:
        """Return each agent's action as a Python object, ``[worlds, agents]``."""
        by_agent = np.empty(self.playing.shape, object)
        for group, group_actions in self.groups.split(actions):
            values = trees.objects(trees.unstack(group.action_space, group_actions))
            by_agent[:, group.members] = values.reshape(self.num_envs, -1)
        return by_agent

    def _stack_obs(self) -> Tree:
        """Return the latest observations as arrays, ``[worlds, members, ...]`` for each group."""
        parts = []
        for group in self.groups:
            present = self._present.take(group.members, axis=1)
            obs = self._obs.take(group.members, axis=1)
            if not all_true(present):
                obs[~present] = trees.objects([trees.blank(group.observation_space)])
            parts.append(trees.stack(group.observation_space, obs.ravel().tolist(), present.shape))
        return self.groups.join(parts)

    def _stack_infos(self) -> Info:
        """Return the latest infos as arrays, ``[worlds, agents, ...]``, with any action masks."""
        shape = self.playing.shape
        stacked: Info = {}
        infos = self._infos.ravel().tolist()
        if any(infos):  # each is a dict, which may be empty, or None
            infos = [info or {} for info in infos]
            stacked = stack_infos(infos, shape)
            # This masks the infos that have is_success, which the Batch replaces with the team's.
            stacked.pop("_is_success", None)
        if MASK in stacked:
            stacked[MASK] = stack_masks([info.get(MASK) for info in infos], shape)
        elif self._has_mask_method:
            started = true_indices(self._present[:, 0])
            if started:
                started_masks = self.each("call", started, "action_masks")
                masks = dict(zip(started, started_masks, strict=True))
                rows = [masks.get(world) for world in range(self.num_envs)]
                stacked[MASK] = stack_masks(rows, shape)
        return stacked
