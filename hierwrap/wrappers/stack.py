"""Gymnasium or PettingZoo environments as one batch of arrays."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core import trees
from hierwrap.core.arrays import Array, Tree, numbers_like
from hierwrap.core.errors import InputError
from hierwrap.core.subgoals import Subgoals
from hierwrap.wrappers.batch import Info
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.infos import stack_infos, stack_masks
from hierwrap.wrappers.observations import MASK
from hierwrap.wrappers.parallel import ParallelSubgoalWrapper
from hierwrap.wrappers.pools import LocalPool, WorkerPool
from hierwrap.wrappers.single import SubgoalWrapper


def stack(
    wrappers: Sequence[Any], device: str | None = "cpu", pool: WorkerPool | None = None
) -> BatchedSubgoalWrapper:
    """Return the flat environments of like wrappers as a batch, under the first one's hierarchy.

    Args:
        device: Where the tensors live. ``None`` gives numpy arrays.
        pool: Environments in worker processes, to step in place of the wrappers' own.
    """
    first, envs = wrappers[0], [flat_env(wrapper) for wrapper in wrappers]
    worlds = StackedWorlds(envs[0], pool or LocalPool(dict(enumerate(envs))), device)
    return BatchedSubgoalWrapper(worlds, first.hierarchy, max_steps=first.batch.max_steps)


def flat_env(wrapper: Any) -> Any:
    if not isinstance(wrapper, SubgoalWrapper | ParallelSubgoalWrapper):
        raise InputError(f"Put {type(wrapper).__name__} inside the subgoal wrapper, not round it.")
    return wrapper.env


class StackedWorlds(EnvWorlds):
    """Stacks each group's values. An absent agent observes a blank, and earns nothing."""

    def __init__(self, first: Any, pool: LocalPool | WorkerPool, device: str | None) -> None:
        super().__init__(first, pool)
        self.groups = groups = Groups.by_spaces(self.first.spaces)
        self.observation_space, self.action_space = groups.spaces()
        self._all, self.template = range(self.num_envs), np.zeros(0)
        if device is not None:
            self.template = importlib.import_module("torch").zeros(0, device=device)
        self._has_mask_method = self.first.has_attr("action_masks") and len(self.agents) == 1
        self.declares_state = hasattr(first, "possible_agents") and hasattr(first, "state_space")
        self._state_space = self._find_state_space()
        self.state_space = self._state_space and _as_box(self._state_space)

    def reset(self, worlds: np.ndarray, seed: int | None, options: Sequence[Any] = ()) -> Any:
        super().reset(worlds, seed, options)
        return numbers_like((self._stack_obs(), self._stack_infos()), self.template)

    def step(self, actions: Tree, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        own = np.empty(self.playing.shape, object)
        for group, part in self.groups.split(actions):
            values = trees.objects(trees.unstack(group.action_space, part))
            own[:, group.members] = values.reshape(self.num_envs, -1)
        _, rewards, terminated, truncated, _ = super().step(own, worlds)
        obs, info = self._stack_obs(), self._stack_infos()
        if len(self.agents) > 1:
            info["agent_terminated"] = ~self.playing & ~self.truncated
        return numbers_like((obs, np.float32(rewards), terminated, truncated, info), self.template)

    def state(self) -> Array:
        states = self.each("call", self._all, "state")
        if self._state_space is not self.state_space:
            states = [gym.spaces.flatten(self._state_space, state) for state in states]
        return numbers_like(np.array(states, np.float32), self.template)

    def draw(self, world: int, subgoals: Subgoals) -> Any:
        return self.each("call", [world], "render")[0]

    def _find_state_space(self) -> Any:
        """Return the declared space of ``state()``, or else the shape that it has after a reset."""
        if not (self.first.has_attr("state") and callable(self.first.get_attr("state"))):
            return None
        if self.first.has_attr("state_space"):
            return self.first.get_attr("state_space")
        # Some of PettingZoo's own games keep a dict under that name.
        with contextlib.suppress(NotImplementedError, TypeError):
            with contextlib.suppress(AttributeError, AssertionError, TypeError):
                self.first.call("state")  # PettingZoo's default refuses here, and spares the reset
            self.first.reset(None, None)
            return gym.spaces.Box(-np.inf, np.inf, np.shape(self.first.call("state")), np.float32)
        return None

    def _stack_obs(self) -> Tree:
        parts = []
        for members, space, _ in self.groups:
            present, obs = self._present.take(members, 1), self._obs.take(members, 1)
            if not present.all():
                obs[~present] = trees.objects([trees.blank(space)])
            parts.append(trees.stack(space, obs.ravel().tolist(), present.shape))
        return self.groups.join(parts)

    def _stack_infos(self) -> Info:
        infos = [info or {} for info in self._infos.flat] if any(self._infos.flat) else []
        info = stack_infos(infos, self.playing.shape)
        info.pop("_is_success", None)  # the Batch replaces is_success with the team's
        if MASK in info:
            info[MASK] = stack_masks([own.get(MASK) for own in infos], self.playing.shape)
        elif self._has_mask_method and (started := np.flatnonzero(self._present[:, 0]).tolist()):
            masks = dict(zip(started, self.each("call", started, "action_masks"), strict=True))
            info[MASK] = stack_masks([*map(masks.get, self._all)], self.playing.shape)
        return info


def _as_box(space: gym.Space) -> gym.Space:
    return space if isinstance(space, gym.spaces.Box) else gym.spaces.flatten_space(space)
