"""Gymnasium's vector face: N environments under one Hierarchy, so that they plan in one batch."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from hierwrap.core.arrays import pick
from hierwrap.core.errors import InputError
from hierwrap.core.scene import Scene, View
from hierwrap.wrappers.actions import check_action, check_started, split_done
from hierwrap.wrappers.observations import agent_info, extend
from hierwrap.wrappers.single import SubgoalWrapper


class SubgoalVectorEnv(gym.vector.VectorEnv):
    """Steps the flat environments of several like wrappers under the first one's hierarchy.

    It gives what ``SyncVectorEnv`` would: a finished world resets at its next step. To give the
    worlds different reset options, pass a list of them.
    """

    def __init__(self, wrappers: Sequence[SubgoalWrapper]) -> None:
        first = wrappers[0]
        self.envs = [wrapper.env for wrapper in wrappers]
        self.num_envs = len(wrappers)
        self.hierarchy = first.hierarchy
        self.hierarchy.allocate(self.num_envs, ["agent"])
        self.metadata = {**first.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.render_mode = first.render_mode
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.observation_space = batch_space(first.observation_space, self.num_envs)
        self.action_space = batch_space(first.action_space, self.num_envs)
        self._horizons = [wrapper.horizon for wrapper in wrappers]
        self._views: list[list[View | None]] = [[None] for _ in wrappers]
        self._finished = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Any = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Reset all worlds, or those in ``options["reset_mask"]``, or those with listed options."""
        seeds, per_world = self._seeds_per_world(seed), self._options_per_world(options)
        worlds = np.array([own is not None for own in per_world])
        if not (worlds | self._started).all():
            raise InputError("The first reset must reset every world.")
        for world in np.flatnonzero(worlds).tolist():
            self._reset_world(world, seeds[world], per_world[world])
        scene = Scene.from_views(self._views)
        for world in np.flatnonzero(worlds).tolist():
            # The hierarchy adds a world's index to the seed that it is given.
            own = seeds[world]
            alone = np.arange(self.num_envs) == world
            self.hierarchy.begin(scene, alone, None if own is None else own - world)
        self.hierarchy.replan(scene, worlds[:, None])
        nothing = np.zeros(self.num_envs)
        return self._observe(scene), self._inform(scene, worlds, nothing, nothing, nothing)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step every world, except those whose action is ``None``: they wait."""
        check_started(self._started.all())
        actions, declared = self._read_actions(actions)
        acting = np.array([action is not None for action in actions])
        restarting, stepping = acting & self._finished, acting & ~self._finished
        rewards, terminated, truncated = self._step_worlds(actions, stepping)
        scene = Scene.from_views(self._views)
        scene.present[~stepping] = False
        pay, reached = (part[:, 0] for part in self.hierarchy.score(scene, declared))
        for world in np.flatnonzero(restarting).tolist():
            self._reset_world(world)
        scene = Scene.from_views(self._views)
        self.hierarchy.begin(scene, restarting)
        self.hierarchy.replan(scene, (acting & ~self._finished)[:, None])
        infos = self._inform(scene, acting, rewards, pay, reached)
        return self._observe(scene), rewards + pay, terminated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        return tuple(env.render() for env in self.envs)

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()

    @property
    def _started(self) -> np.ndarray:
        return np.array([view is not None for (view,) in self._views])

    def _seeds_per_world(self, seed: Any) -> list[int | None]:
        if not isinstance(seed, Sequence):
            return [None if seed is None else seed + world for world in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise InputError(f"Give one seed, or one for each of the {self.num_envs} worlds.")
        return list(seed)

    def _options_per_world(self, options: Any) -> list[dict[str, Any] | None]:
        if not isinstance(options, list):
            shared = dict(options or {})
            mask = shared.pop("reset_mask", [True] * self.num_envs)
            options = [shared if chosen else None for chosen in mask]
        if len(options) != self.num_envs:
            raise InputError(f"Give one entry for each of {self.num_envs} worlds in the options.")
        return options

    def _read_actions(self, actions: Any) -> tuple[list[Any], np.ndarray]:
        if isinstance(actions, dict):
            actions = list(gym.vector.utils.iterate(self.action_space, actions))
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InputError(f"Give one action for each of the {self.num_envs} worlds.")
        plain, declared = zip(*map(split_done, actions), strict=True)
        for world, action in enumerate(plain):
            if action is not None:
                check_action(action, self.single_action_space, f"World {world}'s")
        return list(plain), np.array(declared)[:, None]

    def _reset_world(self, world: int, seed: int | None = None, options: Any = None) -> None:
        self._views[world] = [self.envs[world].reset(seed=seed, options=options or None)]
        self._horizons[world].restart()
        self._finished[world] = False

    def _step_worlds(self, actions: list[Any], worlds: np.ndarray) -> tuple[np.ndarray, ...]:
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        for i in np.flatnonzero(worlds).tolist():
            obs, rewards[i], terminated[i], truncated[i], info = self.envs[i].step(actions[i])
            truncated[i] |= self._horizons[i].tick(terminated[i])
            self._views[i] = [(obs, info)]
            self._finished[i] = terminated[i] or truncated[i]
        return rewards, terminated, truncated

    def _observe(self, scene: Scene) -> Any:
        entries, space = self.hierarchy.encode(scene), self.single_observation_space
        rows = [
            extend(scene.obs[world, 0], env.observation_space, pick(entries, world, 0))
            for world, env in enumerate(self.envs)
        ]
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, rows, out)

    def _inform(self, scene: Scene, worlds: np.ndarray, *outcome: np.ndarray) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        subgoals = self.hierarchy.info()
        for world in np.flatnonzero(worlds).tolist():
            own = (values[world] for values in outcome)
            info = agent_info(scene.info[world, 0], subgoals, (world, 0), *own)
            infos = self._add_info(infos, info, world)
        return infos
