"""The Batch contract: N worlds under one Hierarchy, and the one step, score and replan."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, Tree, like, map_tree, per_world, to_numpy
from hierwrap.core.channels import FunctionChannel
from hierwrap.core.errors import InputError, check_count
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.scene import Scene
from hierwrap.core.statistics import PlannerWithStatistics, Statistics
from hierwrap.core.success import SuccessTracker
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.finite import first_bad_world
from hierwrap.wrappers.learnt_state import Layers, LearntState

ENDLESS_EPISODE = 30_000
"""The steps after which a run gives up on an episode that has no time limit."""

Info = dict[str, Any]

Seeds = int | Sequence[int | None] | None
"""One for each world, or one number ``s`` that gives world ``i`` the seed ``s + i``."""

Options = Info | Sequence[Info | None] | None
"""Reset options for all worlds, or a list with those of each. ``None`` there skips the world."""


class Worlds(Protocol):
    """A flat batched environment, in numpy or torch. It never resets a world by itself.

    The spaces are one agent's. Rewards are ``[worlds, agents]``, the two flags ``[worlds]``, and
    info values either. These are used when present: ``state()`` with ``state_space``,
    ``scene(obs, info)`` for parts that need more than observations, ``draw(world, subgoals)`` or
    ``render()``, ``close()``, ``playing`` (a mask of the agents that will act again), a keyword
    ``worlds`` of ``step`` (a mask of the worlds to move), and a keyword ``options`` of ``reset``
    (a list with each world's).
    """

    num_envs: int
    agents: Sequence[Hashable]
    observation_space: gym.Space
    action_space: gym.Space

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        """Reset the worlds in a mask, world ``i`` with ``seed + i``, and observe all worlds."""

    def step(self, actions: Array) -> tuple[Tree, Array, Array, Array, Info]:
        """Return observations, rewards, terminated, truncated and info."""


@runtime_checkable
class HasScene(Protocol):
    def scene(self, obs: Tree, info: Info) -> Scene: ...


class Outcome(NamedTuple):
    """What a step gave, before any reset. The two flags are ``[worlds]``."""

    info: Any
    env_reward: Array
    subgoal_reward: Array
    reached: np.ndarray
    terminated: Array
    truncated: Array


class Batch:
    """Steps flat worlds, scores their subgoals and replans. Every face is a view of one.

    Attributes:
        obs, info, scene: The flat worlds' latest observations and infos, and a Scene of them.
        success: Who has solved the task in the running episodes.
        is_in_run: Whether hierwrap itself trains or evaluates on it. It then also refuses infinite
            observations, which no network can read, and episodes that never end.
    """

    def __init__(self, env: Any, hierarchy: Hierarchy, max_steps: int | None = None) -> None:
        if max_steps is not None:
            check_count("max_steps", max_steps)
        self.env, self.hierarchy, self.max_steps = env, hierarchy, max_steps
        self.num_envs, self.agents = env.num_envs, list(env.agents)
        self.started = np.zeros(self.num_envs, bool)
        self._steps = np.zeros(self.num_envs, int)
        self.success = SuccessTracker((self.num_envs, len(self.agents)), hierarchy.success)
        self.is_in_run = False
        self._layers = Layers([] if isinstance(env, EnvWorlds) else [env])
        self._has_scene = isinstance(env, HasScene)
        self._takes_options = "options" in inspect.signature(env.reset).parameters
        hierarchy.allocate(self.num_envs, self.agents)
        planner = hierarchy.given.get("planner")
        if isinstance(planner, PlannerWithStatistics):
            self.restore_statistics(planner.statistics)
        if isinstance(channel := hierarchy.channel, FunctionChannel) and not channel.has_space:
            self._observe_flat(*env.reset(np.ones(self.num_envs, bool), None))
            channel.infer_space(hierarchy.situations(self.scene, self.scene.present))

    def begin(self, seed: Seeds = None, options: Options = None) -> tuple[np.ndarray, Outcome]:
        """Start episodes and plan for them. Return the mask of those worlds, and zero rewards."""
        worlds, own_options = read_options(options, self.num_envs)
        self.started[worlds] = False
        self._reset(worlds, _read_seeds(seed, self.num_envs), own_options)
        self.hierarchy.replan(self.scene, worlds[:, None] & self._playing)
        self.started[worlds] = True
        zeros, never = np.zeros(self.scene.present.shape, np.float32), np.zeros_like(worlds)
        return worlds, Outcome(self.info, zeros, zeros, zeros != 0, never, never)

    def advance(
        self,
        actions: Any,
        worlds: np.ndarray,
        to_reset: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Outcome:
        """Step the worlds in a mask, score the step, and replan in one call of the planner.

        Args:
            to_reset: Given the mask of the worlds that have just finished, returns that of the
                worlds to reset before the planner is asked.
        """
        if not self.started[worlds].all():
            raise gym.error.ResetNeeded("No episode is running. Call reset() before step().")
        left = worlds[:, None] & ~self._playing
        subset = {} if worlds.all() else {"worlds": worlds}
        acting = worlds[:, None] & self._playing & self.scene.present
        obs, reward, terminated, truncated, info = self.env.step(actions, **subset)
        self._steps += worlds
        self.check_finite("reward", reward, worlds, allow_infinity=False)
        self.check_finite("observation", obs, worlds, allow_infinity=not self.is_in_run)
        self._observe_flat(obs, info)
        ended, cut = to_numpy(terminated), to_numpy(truncated)
        if self.max_steps is not None:
            cut = cut | (worlds & (self._steps >= self.max_steps))
        cut = cut & ~ended
        playing = (worlds & ~(ended | cut))[:, None] & self._playing & self.scene.present
        self.success.update(self.scene, worlds, acting | playing, self._reported_success())
        if self.is_in_run:
            self._check_episode_lengths(worlds & ~(ended | cut))
        subgoal_reward, reached = self._score(worlds, left, playing)
        self.hierarchy.record(worlds, reward, subgoal_reward, playing, cut)
        info = self.info
        if to_reset is not None and (resetting := to_reset(ended | cut)).any():
            info = map_tree(lambda leaf: like(leaf, leaf, copy=True), info)  # reset may reuse it
            self._reset(resetting)
            playing |= resetting[:, None] & self._playing
        self.hierarchy.replan(self.scene, playing)
        return Outcome(info, reward, subgoal_reward, reached, terminated, like(cut, terminated))

    def check_finite(
        self, name: str, values: Tree, worlds: np.ndarray, allow_infinity: bool
    ) -> None:
        """Refuse NaN, and perhaps infinity, in the values of the worlds in a mask."""
        world = first_bad_world(values, worlds, allow_infinity)
        if world is None:
            return
        step = self._steps[world]
        when = f"step {step} of an episode" if step else "the reset"
        where = f", in world {world}" if self.num_envs > 1 else ""
        problem = "NaN" if allow_infinity else "NaN or infinity"
        raise InputError(
            f"The {name} holds {problem} after {when}{where}. Make the environment return finite "
            "numbers, or replace them in a wrapper, for example with numpy.nan_to_num."
        )

    def learnt_states(self) -> list[LearntState]:
        """Return what each world's own wrappers have learnt. Batched worlds share one state."""
        if isinstance(self.env, EnvWorlds):
            return self.env.each("learnt_state", range(self.num_envs))
        return [self._layers.learnt()]

    def restore_learnt_states(self, states: Sequence[LearntState], frozen: bool) -> None:
        """Restore one state for each world, or one for all. If ``frozen``, they learn no more."""
        if not any(states):
            return
        if isinstance(self.env, EnvWorlds):
            calls = {world: (states[world % len(states)], frozen) for world in range(self.num_envs)}
            self.env.pool.map("restore_learnt_state", calls)
        else:
            self._layers.restore(states[0], frozen)

    def restore_statistics(self, statistics: Statistics) -> None:
        """Give every world what a loaded run's wrappers learnt."""
        self.restore_learnt_states([statistics.values], frozen=True)
        statistics.is_restored = True

    def _reported_success(self) -> Array | None:
        if isinstance(self.env, EnvWorlds):
            return self.env.successes
        return self.info.get("is_success")

    def _check_episode_lengths(self, running: np.ndarray) -> None:
        if self.max_steps is not None or not (self._steps[running] == ENDLESS_EPISODE).any():
            return
        if isinstance(self.env, EnvWorlds) and self.env.first.has_time_limit():
            return
        raise InputError(
            f"An episode has not ended after {ENDLESS_EPISODE:,} steps, and the environment has no "
            "time limit. Give its wrapper max_steps, as in --set max_steps=500. To go on with a "
            "run that has begun, add --resume --set evaluation.env.max_steps=500 instead."
        )

    @property
    def _playing(self) -> Array:
        return getattr(self.env, "playing", np.True_)

    def _score(
        self, worlds: np.ndarray, left: np.ndarray, playing: np.ndarray
    ) -> tuple[Array, np.ndarray]:
        present = self.scene.present
        self.hierarchy.dismiss(left | ~present)
        self.scene.present = present & worlds[:, None]
        scored = self.hierarchy.score(self.scene, getattr(self.env, "declared", None), playing)
        self.scene.present = present
        return scored

    def _reset(
        self, worlds: np.ndarray, seeds: Sequence[int | None] = (), options: Sequence[Any] = ()
    ) -> None:
        extra = {"options": options} if self._takes_options and any(options) else {}
        # Worlds take one seed and count up from it, so other seeds need a call each.
        firsts = {w: None if s is None else s - w for w, s in enumerate(seeds) if worlds[w]}
        for first in set(firsts.values()) or [None]:
            others = [world for world, own in firsts.items() if own != first]
            (chosen := worlds.copy())[others] = False
            obs, info = self.env.reset(chosen, first, **extra)
        self._steps[worlds] = 0
        self.check_finite("observation", obs, worlds, allow_infinity=not self.is_in_run)
        self._observe_flat(obs, info)
        self.success.begin(worlds)
        self.hierarchy.begin(self.scene, worlds, seeds)

    def _observe_flat(self, obs: Tree, info: Any) -> None:
        self.obs, self.info = obs, map_tree(lambda leaf: per_world(leaf, self.num_envs), info)
        if self._has_scene:
            self.scene: Scene = self.env.scene(obs, info)
        else:
            self.scene = Scene.from_batch(obs, self.info, (self.num_envs, len(self.agents)))
        if self.hierarchy.extend_scene is not None:
            self.scene = self.hierarchy.extend_scene(self.scene)


def world_mask(worlds: Array | None, count: int) -> np.ndarray:
    """Return a mask of worlds, which is all of them if none is given."""
    mask = np.ones(count, bool) if worlds is None else to_numpy(worlds)
    if mask.shape != (count,) or mask.dtype != bool:
        raise InputError(f"A mask of worlds must hold {count} booleans.")
    return mask


def _read_seeds(seed: Any, count: int) -> Sequence[int | None]:
    if seed is None:
        return ()
    if np.ndim(seed) == 0:
        check_count("seed", seed, least=0)
        return range(seed, seed + count)
    if len(seed) != count:
        raise InputError(f"Give one seed, or one for each of the {count} worlds.")
    return [None if own is None else int(own) for own in seed]


def read_options(options: Options, count: int) -> tuple[np.ndarray, Sequence[Info | None]]:
    """Return the mask of the worlds to reset, and each world's options."""
    if not isinstance(options, Sequence):
        shared = dict(options or {})
        return world_mask(shared.pop("reset_mask", None), count), [shared] * count
    if len(options) != count:
        raise InputError(f"Give one entry for each of {count} worlds in the options.")
    return np.array([own is not None for own in options]), options
