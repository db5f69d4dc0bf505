"""Gymnasium's vector face: N environments under one Hierarchy, so that they plan in one batch."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hierwrap.core.errors import InputError
from hierwrap.core.trees import objects
from hierwrap.wrappers.actions import check_action, check_started
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batch import Batch, Info, Options, Outcome, Seeds
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.infos import agent_infos
from hierwrap.wrappers.observations import agent_observations
from hierwrap.wrappers.pools import LocalPool, WorkerPool
from hierwrap.wrappers.single import SubgoalWrapper


class SubgoalVectorEnv(gym.vector.VectorEnv):
    """Steps the flat environments of several like wrappers under the first one's hierarchy.

    It gives what ``SyncVectorEnv`` would: a finished world resets at its next step.

    Args:
        pool: Environments in worker processes, to step in place of the wrappers' own.
    """

    def __init__(self, wrappers: Sequence[SubgoalWrapper], pool: WorkerPool | None = None) -> None:
        first, self.envs = wrappers[0], [wrapper.env for wrapper in wrappers]
        worlds = EnvWorlds(first.env, pool or LocalPool(dict(enumerate(self.envs))))
        self.batch = Batch(worlds, first.hierarchy, first.batch.max_steps)
        self.hierarchy, self.num_envs = first.hierarchy, worlds.num_envs
        self.metadata = {**first.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.render_mode = first.render_mode
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.observation_space = batch_space(first.observation_space, self.num_envs)
        self.action_space = batch_space(first.action_space, self.num_envs)
        self._finished, self._attributes = np.zeros(self.num_envs, bool), Attributes(self.batch)

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Any, Info]:
        """Reset all worlds, those in ``options["reset_mask"]``, or those with listed options."""
        worlds, outcome = self.batch.begin(seed, options)
        if not self.batch.started.all():
            raise InputError("The first reset must reset every world.")
        self._finished &= ~worlds
        return self._observe(outcome, worlds)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Step every world, except those whose action is ``None``: they wait."""
        check_started(self.batch.started.all())
        actions = self._read_actions(actions)
        acting = np.array([action is not None for action in actions])
        restarting, stepping = acting & self._finished, acting & ~self._finished
        outcome = self.batch.advance(objects(actions)[:, None], stepping, lambda _: restarting)
        self._finished[acting] = (outcome.terminated | outcome.truncated)[acting]
        obs, infos = self._observe(outcome, acting)
        rewards = (outcome.env_reward + outcome.subgoal_reward)[:, 0]
        return obs, rewards, outcome.terminated, outcome.truncated, infos

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self._attributes.call(name, range(self.num_envs), *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set one value in every world, or those of a list or tuple in one each."""
        if not isinstance(values, list | tuple):
            return self._attributes.set(name, values, range(self.num_envs))
        if len(values) != self.num_envs:
            raise InputError(f"Give one value, or one for each of the {self.num_envs} worlds.")
        for world, value in enumerate(values):
            self._attributes.set(name, value, [world])
        return None

    @property  # type: ignore[misc]
    def np_random(self) -> Any:
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> Any:
        return self.get_attr("np_random_seed")

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.env.close()

    def _read_actions(self, actions: Any) -> Sequence[Any]:
        """Return each world's action, from a list of them or from the batched action space."""
        is_nested = isinstance(self.single_action_space, gym.spaces.Dict | gym.spaces.Tuple)
        if is_nested and isinstance(actions, dict | tuple):
            actions = list(iterate(self.action_space, actions))
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InputError(f"Give one action for each of the {self.num_envs} worlds.")
        for world, action in enumerate(actions):
            if action is not None:
                check_action(action, self.single_action_space, f"World {world}'s")
        return actions

    def _observe(self, outcome: Outcome, moved: np.ndarray) -> tuple[Any, Info]:
        space, places = self.single_observation_space, [(w, 0) for w in range(self.num_envs)]
        rows, out = agent_observations(self.batch, places), create_empty_array(space, self.num_envs)
        infos: Info = {}
        for world, info in enumerate(agent_infos(self.batch, outcome, places)):
            infos = self._add_info(infos, info, world) if moved[world] else infos
        return concatenate(space, rows, out), infos  # type: ignore[arg-type]
