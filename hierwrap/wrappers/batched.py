"""The wrapper for a batched environment, whose arrays are shaped ``[worlds, agents, ...]``.

A *tree* is an array, or arrays nested in dicts and tuples. The *scene* holds all agents' latest
observations and infos, in the form that the planner and the subgoal reward read. A *group* is the
agents that have the same spaces.

The base class ``Batch`` does the resetting (``begin``) and the stepping (``advance``), and keeps
the flat ``obs`` and ``info``. Its ``is_in_run`` is true while hierwrap itself trains or evaluates
on the batch. Infinite values are then refused, as no network can read them.
"""

import dataclasses
from typing import Any, NamedTuple, Unpack

import gymnasium as gym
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
    namespace,
    numbers_like,
    pick,
    to_numpy,
)
from hierwrap.core.assembly import (
    DEFAULT_PLANNER,
    HierarchyOptions,
    assemble,
    with_hierarchy_options,
)
from hierwrap.core.errors import check_arguments
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.parts import Planner
from hierwrap.core.scene import Info, Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.core.trees import leaves
from hierwrap.wrappers.batch import Batch, Options, Outcome, Seeds, world_mask
from hierwrap.wrappers.checks import check_batch_actions, check_started
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK, extend, extend_space, extend_state_space
from hierwrap.wrappers.worlds import (
    Closes,
    Draws,
    HasArrayTemplate,
    Worlds,
    metadata_of,
    render_mode_of,
)


class BatchedSubgoalWrapper(Batch):
    """Gives subgoals to every agent in a batch of worlds, with one planner call for all of them.

    A world that finishes is reset in the same step. ``info["final_obs"]`` is then the observation
    before those resets, and ``info["reset_info"]`` is the info after them. If the agents are not
    alike, observations and actions are dicts with an entry for each of ``groups``.

    Args:
        env: The flat batched environment, in numpy or torch.
        planner: A ``str -> str`` callable, a Planner, a spec such as ``"hf:MODEL"``, or a whole
            Hierarchy.
        max_steps: Truncates episodes at this length, if given.
        **parts: ``describe``, ``options``, ``progress``, ``reached`` and the other arguments of
            ``hierwrap.core.assembly.assemble``.

    >>> import hierwrap, torch
    >>> env = hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")
    >>> obs, info = env.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = env.step(torch.zeros(3, 4, dtype=int))
    >>> [list(x.shape) for x in (obs["subgoal"], reward, terminated)]
    [[3, 4, 2], [3, 4], [3]]
    """

    @with_hierarchy_options
    def __init__(
        self,
        env: Worlds,
        planner: PlannerLike | Hierarchy = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> None:
        check_arguments(parts, assemble, BatchedSubgoalWrapper)
        hierarchy = planner if isinstance(planner, Hierarchy) else assemble(planner, **parts)
        super().__init__(env, hierarchy, max_steps)
        subgoal_space = hierarchy.channel.space
        self._flat_groups = Groups.of(env)
        self.groups = Groups(
            group._replace(observation_space=extend_space(group.observation_space, subgoal_space))
            for group in self._flat_groups
        )
        self.observation_space, self.action_space = self.groups.spaces()
        self.state_space = extend_state_space(env, subgoal_space, len(self.agents))
        self.metadata = metadata_of(env)
        self.render_mode = render_mode_of(env)
        self._template = env.template if implements(env, HasArrayTemplate) else None
        """An array whose library (numpy or torch) and device all returned numbers take.

        If the environment names none, the first reset takes an array from the observation.
        """

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Tree, Info]:
        """Reset worlds and plan their first subgoals. Return all observations, and the info.

        All worlds are reset, unless ``options["reset_mask"]`` selects some, or a list of options
        has ``None`` for the worlds to skip.

        Args:
            seed: A seed for each world, or one number ``s`` that gives world ``i`` ``s + i``.
            options: A dict for all worlds, or a list with a dict or ``None`` for each world.
        """
        _, outcome = self.begin(seed, options)
        if self._template is None:
            _, self._template = leaves(self.env.observation_space, self.obs)[0]
        return self._observe(self.scene), self._make_info(outcome, self.success.teams())

    def step(
        self, actions: Tree, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, Array, Array, Array, Info]:
        """Step the worlds, reward their subgoals, and plan for the subgoals that have ended.

        Args:
            actions: ``[worlds, agents, ...]``.
            worlds: The mask of the worlds to step. The default is all of them.
            autoreset: Whether to reset the worlds that finish.

        Returns:
            Observations ``[worlds, agents, ...]``, rewards ``[worlds, agents]``, terminated and
            truncated ``[worlds]``, and an info of arrays.
        """
        stepping = world_mask(worlds, self.num_envs)
        check_started(all_true(self.started[stepping]))
        for group, group_actions in self.groups.split(actions):
            shape = self.num_envs, len(group.members)
            check_batch_actions(group_actions, group.action_space, shape)

        final: _BeforeReset | None = None

        def reset_finished(finished: np.ndarray) -> np.ndarray:
            """Save the end of the finished episodes, and return the mask of the worlds to reset."""
            nonlocal final
            if any_true(finished):
                final = self._before_reset(finished)
            return finished

        outcome = self.advance(actions, stepping, to_reset=reset_finished if autoreset else None)
        obs = self._observe(self.scene)
        if final is None:
            info = self._make_info(outcome, self.success.teams())
            if autoreset:
                info["final_obs"] = obs
        else:
            info = self._make_info(outcome, final.succeeded)
            info.update(self._final_info(final, obs))
        reward = info["env_reward"] + info["subgoal_reward"]
        return obs, reward, outcome.terminated, outcome.truncated, info

    def plan_with(self, planner: Planner, worlds: np.ndarray) -> Tree:
        """Let a planner give a mask of worlds new subgoals at once. Return the observations."""
        self.hierarchy.plan_with(planner, self.scene, self.scene.present & worlds[:, None])
        return self._observe(self.scene)

    def state(self) -> Array:
        """Return ``[worlds, features]``: the flat state, then the subgoals if they are numbers."""
        state = self.env.state()
        self.check_finite("state", state, self.started, allow_infinity=not self.is_in_run)
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        subgoals = like(self._encoded_subgoals, state)
        parts = [state.reshape(self.num_envs, -1), subgoals.reshape(self.num_envs, -1)]
        return namespace(state).concat(parts, axis=1)

    def render(self, world: int = 0) -> Any:
        """Return a picture of one world, with its subgoals if the environment can draw them."""
        if implements(self.env, Draws):
            return self.env.draw(world, self.hierarchy.subgoals)
        return self.env.render()

    def close(self) -> None:
        """Close the flat environment."""
        if implements(self.env, Closes):
            self.env.close()

    def _before_reset(self, finished: np.ndarray) -> "_BeforeReset":
        """Return copies of what a reset of the finished worlds is about to replace."""
        succeeded = self.success.teams()
        present = self.scene.present & finished[:, None]
        obs = copy_tree(self._observe(dataclasses.replace(self.scene, present=present)))
        state = None if self.state_space is None else copy_tree(self.state())
        return _BeforeReset(finished, succeeded, obs, state)

    def _final_info(self, final: "_BeforeReset", obs: Tree) -> Info:
        """Return the info's entries about an autoreset, such as ``final_obs`` and ``reset_info``.

        In ``final_obs``, a world that has not finished has its row of ``obs``, and so shows any new
        subgoals.
        """

        def old_where_finished(old: Array, new: Array) -> Array:
            shape = (-1,) + (1,) * (old.ndim - 1)  # [worlds, 1, ...], to broadcast against old
            is_finished = like(final.finished.reshape(shape), old)
            return namespace(old).where(is_finished, old, new)

        entries = {"final_obs": map_tree(old_where_finished, final.obs, obs)}
        if final.state is not None:
            entries["final_state"] = map_tree(old_where_finished, final.state, self.state())
        entries["reset_info"] = self.info | self.hierarchy.info()
        if MASK in self.info:  # the mask is for the next action, which is in the new episode
            entries[MASK] = self.info[MASK]
        return entries

    def _observe(self, scene: Scene) -> Tree:
        """Return the flat observations with the subgoals added."""
        entries = numbers_like(self.hierarchy.encode(scene), self._template)
        self._encoded_subgoals = entries["subgoal"]
        if self.is_in_run and not isinstance(self.hierarchy.channel.space, gym.spaces.Text):
            self.check_finite("subgoal's channel", entries, self.started, allow_infinity=False)
        if len(self.groups) == 1:
            return extend(self.obs, self.env.observation_space, entries)
        parts = []
        for group, flat_obs in self._flat_groups.split(self.obs):
            group_entries = pick(entries, slice(None), group.members)  # [:, members] of each array
            parts.append(extend(flat_obs, group.observation_space, group_entries))
        return self.groups.join(parts)

    def _make_info(self, outcome: Outcome, succeeded: np.ndarray) -> Info:
        """Return the flat info with the hierarchy's entries added."""
        env_reward = like(outcome.env_reward, self._template)
        subgoal_reward = outcome.subgoal_reward
        reward_dtype = to_numpy(env_reward[:0]).dtype  # an empty slice spares copying the data
        if isinstance(subgoal_reward, np.ndarray) and reward_dtype.kind == "f":
            subgoal_reward = subgoal_reward.astype(reward_dtype, copy=False)

        entries = self.hierarchy.info()
        entries["subgoal_reached"] = outcome.reached
        if self.success.has_signal or "is_success" in outcome.info:
            entries["is_success"] = succeeded
        entries["subgoal_reward"] = subgoal_reward
        return {**outcome.info, **numbers_like(entries, self._template), "env_reward": env_reward}


class _BeforeReset(NamedTuple):
    """The end of the episodes that an autoreset replaces. Each value has a row for every world."""

    finished: np.ndarray
    succeeded: np.ndarray
    obs: Tree
    state: Array | None
