"""The Batch: N worlds under one Hierarchy, and the one loop that steps, scores and replans.

The Gymnasium, PettingZoo, vector and batched wrappers all call ``Batch.begin`` and
``Batch.advance``. They differ only in the form in which they return the result.

A *mask* is a boolean array, ``[worlds]`` or ``[worlds, agents]``, and an argument named ``worlds``
is such a mask. An agent is *present* if it has an observation, and *playing* if it will act again.
So an agent that has just finished is present, but is not playing.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import (
    Array,
    Tree,
    all_true,
    any_true,
    copy_tree,
    like,
    map_tree,
    per_world,
    to_numpy,
)
from hierwrap.core.channels import FunctionChannel
from hierwrap.core.errors import InputError, check_count
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.metrics import MetricsTracker
from hierwrap.core.scene import Info, Scene
from hierwrap.core.statistics import PlannerWithStatistics, Statistics
from hierwrap.core.success import SuccessTracker
from hierwrap.wrappers.checks import check_started, first_non_finite_world
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.learnt_state import Layers, LearntState
from hierwrap.wrappers.tally import Tally
from hierwrap.wrappers.worlds import HasDeclared, HasPlaying, HasScene, Worlds

ENDLESS_EPISODE = 30_000
"""The steps after which a run gives up on an episode that has no time limit."""

Seeds: TypeAlias = int | Sequence[int | None] | None
"""One seed for each world, or one number ``s`` that gives world ``i`` the seed ``s + i``."""

Options: TypeAlias = Info | Sequence[Info | None] | None
"""Reset options for all worlds, or a list with those of each. ``None`` there skips the world."""


class Outcome(NamedTuple):
    """What a step gave, before any reset.

    Attributes:
        info: The flat environment's info.
        env_reward: The flat environment's rewards, ``[worlds, agents]``.
        subgoal_reward: The weighted subgoal rewards, ``[worlds, agents]``.
        reached: Who reached a subgoal, ``[worlds, agents]``.
        terminated: Whose episode ended, ``[worlds]``.
        truncated: Whose episode was cut short without terminating, ``[worlds]``.
    """

    info: Tree
    env_reward: Array
    subgoal_reward: Array
    reached: np.ndarray
    terminated: Array
    truncated: Array


class Batch:
    """Steps flat worlds, scores their subgoals and replans.

    Args:
        env: The flat worlds.
        hierarchy: Chooses, shows and rewards the subgoals of all the worlds.
        max_steps: Truncates episodes at this length, if given.

    Attributes:
        obs: The flat worlds' latest observations.
        info: The flat worlds' latest infos.
        scene: Both of those, as the parts of the hierarchy see them.
        started: The mask of the worlds that have been reset.
        success: Who has solved the task in the running episodes.
        metrics: The user's figures of the episodes that have ended, until their worlds are reset.
        is_in_run: Whether hierwrap itself trains or evaluates on the batch. If so, it also refuses
            infinite observations, which no network can read, and episodes that never end.
        tally: Counts the returns and the subgoals of the steps, if a trainer has set one.

    >>> import gymnasium as gym
    >>> from hierwrap.core.assembly import assemble
    >>> worlds = EnvWorlds([gym.make("CartPole-v1"), gym.make("CartPole-v1")])
    >>> batch = Batch(worlds, assemble("rule", rule=lambda obs, info: "balance"))
    >>> everyone, _ = batch.begin(seed=0)
    >>> batch.advance(np.array([[0], [1]]), everyone).env_reward.tolist()
    [[1.0], [1.0]]
    """

    def __init__(
        self, env: Worlds | EnvWorlds, hierarchy: Hierarchy, max_steps: int | None = None
    ) -> None:
        if max_steps is not None:
            check_count("max_steps", max_steps)
        self.env: Any = env  # callers reach the members of the worlds that they made
        self.hierarchy = hierarchy
        self.max_steps = max_steps
        self.num_envs = env.num_envs
        self.agents = list(env.agents)
        self.started = np.zeros(self.num_envs, bool)
        self.success = SuccessTracker((self.num_envs, len(self.agents)), hierarchy.success)
        self.metrics = MetricsTracker(self.num_envs, hierarchy.metrics)
        self.is_in_run = False
        self.tally: Tally | None = None
        self._episode_steps = np.zeros(self.num_envs, int)
        # Finds what wrappers, such as normalisers, have learnt. EnvWorlds does so for each world.
        self._layers = Layers([] if isinstance(env, EnvWorlds) else [env])
        self._has_scene = implements(env, HasScene)
        self._takes_options = "options" in inspect.signature(env.reset).parameters

        hierarchy.allocate(self.num_envs, self.agents)
        channel = hierarchy.channel
        if isinstance(channel, FunctionChannel) and not channel.has_space:
            self._infer_channel_space(channel)
        # ``given`` holds the arguments that the hierarchy was assembled from. A loaded run's
        # planner brings along what that run's wrappers learnt.
        planner = hierarchy.given.get("planner")
        if isinstance(planner, PlannerWithStatistics):
            self.restore_statistics(planner.statistics)

    def begin(self, seed: Seeds = None, options: Options = None) -> tuple[np.ndarray, Outcome]:
        """Start episodes and plan for them. Return the mask of those worlds, and zero rewards."""
        worlds, options_by_world = read_options(options, self.num_envs)
        self.started[worlds] = False
        self._reset(worlds, _read_seeds(seed, self.num_envs), options_by_world)
        self.hierarchy.replan(self.scene, self._playing_in(worlds))
        self.started[worlds] = True

        no_reward = np.zeros(self.scene.present.shape, np.float32)
        no_agent = np.zeros(self.scene.present.shape, bool)
        no_world = np.zeros(self.num_envs, bool)
        return worlds, Outcome(
            info=self.info,
            env_reward=no_reward,
            subgoal_reward=no_reward,
            reached=no_agent,
            terminated=no_world,
            truncated=no_world,
        )

    def advance(
        self,
        actions: Tree,
        worlds: np.ndarray,
        to_reset: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Outcome:
        """Step some worlds, score the step, and replan for all of them in one call of the planner.

        Args:
            actions: The actions of all worlds, ``[worlds, agents, ...]``.
            worlds: The mask of the worlds to step.
            to_reset: Given the mask of the worlds that have just finished, returns the mask of the
                worlds to reset before the planner is asked.
        """
        # The first test is a shortcut for the usual case, in which every world has started.
        check_started(all_true(self.started) or all_true(self.started[worlds]))
        was_playing = self._playing_in(worlds)
        acting = was_playing & self.scene.present
        scene_before = self.scene
        reward, terminated, truncated = self._step_env(actions, worlds)

        finished = to_numpy(terminated) | truncated
        running = worlds & ~finished
        playing = self._playing_in(running) & self.scene.present
        self.success.update(self.scene, worlds, acting | playing, self._reported_success())
        if self.hierarchy.metrics is not None:
            self._read_metrics(acting & ~playing, worlds & finished, scene_before)
        if self.is_in_run:
            self._check_episode_lengths(running)

        subgoal_reward, reached = self._score(worlds, was_playing, playing)
        # This adds the step to the open Decisions, and does nothing unless someone listens.
        self.hierarchy.record(worlds, reward, subgoal_reward, playing, truncated)
        if self.tally is not None:
            self.tally.add_rewards(worlds, reward, worlds & finished)
            self.tally.add_ended_subgoals(reached[self.hierarchy.ended(acting, playing)])

        info = self.info
        if to_reset is not None:
            resetting = to_reset(finished)
            if any_true(resetting):
                info = copy_tree(info)  # a reset may write over these arrays
                self._reset(resetting)
                playing |= self._playing_in(resetting)
        self.hierarchy.replan(self.scene, playing)
        truncated = like(truncated, terminated)  # in the environment's array library
        return Outcome(info, reward, subgoal_reward, reached, terminated, truncated)

    def check_finite(
        self, name: str, values: Tree, worlds: np.ndarray, allow_infinity: bool
    ) -> None:
        """Refuse NaN, and perhaps infinity, in the values of the worlds in a mask."""
        world = first_non_finite_world(values, worlds, allow_infinity)
        if world is None:
            return
        step = self._episode_steps[world]
        when = f"step {step} of an episode" if step else "the reset"
        where = f", in world {world}" if self.num_envs > 1 else ""
        problem = "NaN" if allow_infinity else "NaN or infinity"
        raise InputError(
            f"The {name} holds {problem} after {when}{where}. Make the environment return finite "
            "numbers, or replace them in a wrapper, for example with numpy.nan_to_num."
        )

    def learnt_states(self) -> list[LearntState]:
        """Return what each world's wrappers have learnt. Batched worlds share one state."""
        if isinstance(self.env, EnvWorlds):
            return self.env.each("learnt_state", range(self.num_envs))
        return [self._layers.learnt()]

    def restore_learnt_states(self, states: Sequence[LearntState], frozen: bool) -> None:
        """Restore one state for each world, or one for all. If ``frozen``, they learn no more."""
        if not any(states):
            return
        if isinstance(self.env, EnvWorlds):
            calls = {world: (states[world % len(states)], frozen) for world in range(self.num_envs)}
            self.env.map("restore_learnt_state", calls)
        else:
            self._layers.restore(states[0], frozen)

    def restore_statistics(self, statistics: Statistics) -> None:
        """Give every world what a loaded run's wrappers learnt."""
        self.restore_learnt_states([statistics.values], frozen=True)
        statistics.is_restored = True

    def _infer_channel_space(self, channel: FunctionChannel) -> None:
        """Reset the worlds once, to see the shape of what the channel returns."""
        all_worlds = np.ones(self.num_envs, bool)
        no_seed = None
        self._set_scene(*self.env.reset(all_worlds, no_seed))
        channel.infer_space(self.hierarchy.situations(self.scene, self.scene.present))
        # That reset had no seed, so a normaliser that learnt from it would make runs unrepeatable.
        if isinstance(self.env, EnvWorlds):
            self.env.each("forget_learnt_state", range(self.num_envs))
        else:
            self._layers.forget()

    def _step_env(self, actions: Tree, worlds: np.ndarray) -> tuple[Array, Array, np.ndarray]:
        """Step the flat worlds and check their numbers. Return rewards, terminated, truncated."""
        if all_true(worlds):
            obs, reward, terminated, truncated, info = self.env.step(actions)
        else:
            obs, reward, terminated, truncated, info = self.env.step(actions, worlds=worlds)
        self._episode_steps += worlds
        self.check_finite("reward", reward, worlds, allow_infinity=False)
        self.check_finite("observation", obs, worlds, allow_infinity=not self.is_in_run)
        self._set_scene(obs, info)

        truncated = to_numpy(truncated)
        if self.max_steps is not None:
            truncated = truncated | (worlds & (self._episode_steps >= self.max_steps))
        return reward, terminated, truncated & ~to_numpy(terminated)

    def _score(
        self, worlds: np.ndarray, was_playing: np.ndarray, playing: np.ndarray
    ) -> tuple[Array, np.ndarray]:
        """Return the subgoal rewards, and who reached a subgoal, each ``[worlds, agents]``.

        Args:
            worlds: The mask of the worlds that stepped.
            was_playing, playing: The masks of the agents that played before the step, and after.
        """
        present = self.scene.present
        if not all_true(was_playing & present):
            has_left = worlds[:, None] & ~was_playing
            # Those who had left or are absent lose their subgoals, and start anew if they return.
            self.hierarchy.dismiss(has_left | ~present)
            self.scene.present = present & worlds[:, None]  # a world that waits earns nothing
        # In some environments, an executor can declare that its subgoal is done.
        declared = self.env.declared if implements(self.env, HasDeclared) else None
        subgoal_reward, reached = self.hierarchy.score(self.scene, declared, playing)
        self.scene.present = present
        return subgoal_reward, reached

    def _playing_in(self, worlds: np.ndarray) -> np.ndarray:
        """Return who will act again in a mask of worlds. It broadcasts to ``[world, agent]``."""
        if implements(self.env, HasPlaying):
            return worlds[:, None] & self.env.playing
        return worlds[:, None]

    def _reported_success(self) -> Array | None:
        """Return the flags by which the environment itself states success, if it has any."""
        if isinstance(self.env, EnvWorlds):
            return self.env.successes
        return self.info.get("is_success")

    def _read_metrics(self, leaving: np.ndarray, finished: np.ndarray, scene_before: Scene) -> None:
        """Read the metrics of the agents whose episodes have just ended, and tally their teams'.

        Args:
            leaving: The mask of those agents, ``[worlds, agents]``.
            finished: The mask of the worlds whose episodes have just ended.
            scene_before: The scene before the step, for an agent that left without an observation.
        """
        if any_true(leaving):
            self.metrics.read(self.scene, leaving & self.scene.present)
            self.metrics.read(scene_before, leaving & ~self.scene.present)
        if self.tally is not None:
            for world in np.flatnonzero(finished).tolist():
                self.tally.add_metrics(self.metrics.of_team(world))

    def _check_episode_lengths(self, running: np.ndarray) -> None:
        """Refuse an episode that has lasted ``ENDLESS_EPISODE`` steps without any time limit."""
        if self.max_steps is not None:
            return
        if not any_true(self._episode_steps[running] == ENDLESS_EPISODE):
            return
        if isinstance(self.env, EnvWorlds) and self.env.first.has_time_limit():
            return
        raise InputError(
            f"An episode has not ended after {ENDLESS_EPISODE:,} steps, and the environment has no "
            "time limit. Give its wrapper max_steps, as in --set max_steps=500. To go on with a "
            "run that has begun, add --resume --set evaluation.env.max_steps=500 instead."
        )

    def _reset(
        self,
        worlds: np.ndarray,
        seeds: Sequence[int | None] = (),
        options: Sequence[Info | None] = (),
    ) -> None:
        """Reset the worlds in a mask, without planning. Seeds and options are indexed by world."""
        keywords = {"options": options} if self._takes_options and any(options) else {}
        for base_seed, group in _group_by_base_seed(worlds, seeds):
            obs, info = self.env.reset(group, base_seed, **keywords)
        self._episode_steps[worlds] = 0
        self.check_finite("observation", obs, worlds, allow_infinity=not self.is_in_run)
        self._set_scene(obs, info)
        self.success.begin(worlds)
        self.metrics.begin(worlds)
        if self.tally is not None:
            self.tally.begin(worlds)
        self.hierarchy.begin(self.scene, worlds, seeds)

    def _set_scene(self, obs: Tree, info: Tree) -> None:
        """Keep the flat worlds' latest observations and infos."""
        self.obs = obs
        self.info = map_tree(lambda leaf: per_world(leaf, self.num_envs), info)
        if self._has_scene:
            self.scene: Scene = self.env.scene(obs, info)
        else:
            self.scene = Scene.from_batch(obs, self.info, (self.num_envs, len(self.agents)))
        if self.hierarchy.extend_scene is not None:
            self.scene = self.hierarchy.extend_scene(self.scene)


def world_mask(worlds: Array | None, count: int) -> np.ndarray:
    """Return a checked mask of ``count`` worlds, which is all of them if none is given.

    >>> world_mask(None, 2), world_mask([False, True], 2)
    (array([ True,  True]), array([False,  True]))
    """
    mask = np.ones(count, bool) if worlds is None else to_numpy(worlds)
    if mask.shape != (count,) or mask.dtype != bool:
        raise InputError(f"A mask of worlds must hold {count} booleans.")
    return mask


def read_options(options: Options, count: int) -> tuple[np.ndarray, Sequence[Info | None]]:
    """Return the mask of the worlds to reset, and each world's options.

    >>> read_options([{"level": 2}, None], 2)
    (array([ True, False]), [{'level': 2}, None])
    """
    if not isinstance(options, Sequence):
        shared = dict(options or {})
        worlds = world_mask(shared.pop("reset_mask", None), count)
        return worlds, [shared] * count
    if len(options) != count:
        raise InputError(f"Give one entry for each of {count} worlds in the options.")
    return np.array([entry is not None for entry in options]), options


def _read_seeds(seed: Any, count: int) -> Sequence[int | None]:
    """Return a seed for each world, or nothing if no seed was given."""
    if seed is None:
        return ()
    if np.ndim(seed) == 0:
        check_count("seed", seed, least=0)
        return range(seed, seed + count)
    if len(seed) != count:
        raise InputError(f"Give one seed, or one for each of the {count} worlds.")
    return [None if entry is None else int(entry) for entry in seed]


def _group_by_base_seed(
    worlds: np.ndarray, seeds: Sequence[int | None]
) -> list[tuple[int | None, np.ndarray]]:
    """Split a mask of worlds into masks that one call of ``Worlds.reset`` can seed.

    That call gives world ``i`` the seed ``base + i``, so each different base needs a call.

    >>> _group_by_base_seed(np.array([True, False, True]), [7, 0, 9])
    [(7, array([ True, False,  True]))]
    """
    base_of_world = {
        world: None if seed is None else seed - world
        for world, seed in enumerate(seeds)
        if worlds[world]
    }
    if not base_of_world:
        return [(None, worlds.copy())]
    groups = {base: np.zeros_like(worlds) for base in set(base_of_world.values())}
    for world, base in base_of_world.items():
        groups[base][world] = True
    return list(groups.items())
