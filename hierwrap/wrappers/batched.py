"""The batched face: arrays shaped ``[worlds, agents, ...]``."""

import dataclasses
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import (
    Array,
    Tree,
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
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.core.trees import leaves
from hierwrap.wrappers.actions import check_batch_actions, check_started
from hierwrap.wrappers.batch import Batch, Info, Options, Outcome, Seeds, Worlds, world_mask
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK, extend, extend_space, extend_state_space

__all__ = ["BatchedSubgoalWrapper", "Info", "Worlds", "world_mask"]


class BatchedSubgoalWrapper(Batch):
    """Gives subgoals to every agent in a batch of worlds, with one planner call for all of them.

    It takes a ``Worlds`` and the arguments of ``SubgoalWrapper``. A finished world resets in the
    same step; ``info["final_obs"]`` is the observation with those resets undone, and
    ``info["reset_info"]`` the info after them. Unlike agents have their arrays by group.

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
        subgoal, self._flat_groups = hierarchy.channel.space, Groups.of(env)
        self.groups = Groups(
            group._replace(observation_space=extend_space(group.observation_space, subgoal))
            for group in self._flat_groups
        )
        self.observation_space, self.action_space = self.groups.spaces()
        self.state_space = extend_state_space(env, subgoal, len(self.agents))
        self.metadata = getattr(env, "metadata", {"render_modes": []})
        self.render_mode = getattr(env, "render_mode", None)
        self._template = getattr(env, "template", None)

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Tree, Info]:
        """Reset all worlds, those in ``options["reset_mask"]``, or those with listed options."""
        _, outcome = self.begin(seed, options)
        if self._template is None:  # an array of the library that all numbers go to
            _, self._template = leaves(self.env.observation_space, self.obs)[0]
        return self._observe(self.scene), self._make_info(outcome, self.success.teams())

    def step(
        self, actions: Tree, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, Array, Array, Array, Info]:
        """Step all worlds, or only those in the mask ``worlds``."""
        moving, final = world_mask(worlds, self.num_envs), Info()
        check_started(self.started[moving].all())
        for group, part in self.groups.split(actions):
            check_batch_actions(part, group.action_space, (self.num_envs, len(group.members)))

        succeeded = np.zeros(self.num_envs, bool)

        def keep_final(finished: np.ndarray) -> np.ndarray:
            if finished.any():
                succeeded[:] = self.success.teams()
                present = self.scene.present & finished[:, None]
                final.update(self._snapshot(dataclasses.replace(self.scene, present=present)))
            return finished

        outcome = self.advance(actions, moving, keep_final if autoreset else None)
        obs = self._observe(self.scene)
        info = self._make_info(outcome, succeeded if final else self.success.teams())
        if final:
            self._add_final(info, final, obs, to_numpy(outcome.terminated | outcome.truncated))
        elif autoreset:
            info["final_obs"] = obs
        reward = info["env_reward"] + info["subgoal_reward"]
        return obs, reward, outcome.terminated, outcome.truncated, info

    def plan_with(self, planner: Planner, worlds: np.ndarray) -> Tree:
        """Let a planner give these worlds new subgoals at once, and return the observations."""
        self.hierarchy.plan_with(planner, self.scene, self.scene.present & worlds[:, None])
        return self._observe(self.scene)

    def state(self) -> Array:
        """Return ``[worlds, features]``: the flat state, then the subgoals if they are numbers."""
        state = self.env.state()
        self.check_finite("state", state, self.started, allow_infinity=not self.is_in_run)
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        parts = [like(p, state).reshape(self.num_envs, -1) for p in (state, self._subgoal_features)]
        return namespace(state).concat(parts, axis=1)

    def render(self, world: int = 0) -> Any:
        if hasattr(self.env, "draw"):
            return self.env.draw(world, self.hierarchy.subgoals)
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _snapshot(self, scene: Scene) -> Info:
        """Return copies of what a reset is about to replace."""
        final = {"final_obs": self._observe(scene)}
        if self.state_space is not None:
            final["final_state"] = self.state()
        return map_tree(lambda leaf: like(leaf, leaf, copy=True), final)

    def _add_final(self, info: Info, final: Info, obs: Tree, finished: np.ndarray) -> None:
        """Add a snapshot to an info. Its rows of unfinished worlds show their present subgoals."""

        def merge(old: Array, new: Array) -> Array:
            is_old = like(finished.reshape(-1, *[1] * (old.ndim - 1)), old)
            return namespace(old).where(is_old, old, new)

        now = {"final_obs": obs, "final_state": self.state() if "final_state" in final else None}
        info |= map_tree(merge, final, now)
        info["reset_info"] = self.info | self.hierarchy.info()
        if MASK in self.info:  # it is for the next action
            info[MASK] = self.info[MASK]

    def _observe(self, scene: Scene) -> Tree:
        entries = numbers_like(self.hierarchy.encode(scene), self._template)
        self._subgoal_features = entries["subgoal"]
        if self.is_in_run and not isinstance(self.hierarchy.channel.space, gym.spaces.Text):
            self.check_finite("subgoal's channel", entries, self.started, allow_infinity=False)
        if len(self.groups) == 1:
            return extend(self.obs, self.env.observation_space, entries)
        parts = self._flat_groups.split(self.obs)
        return self.groups.join(
            [extend(obs, own, pick(entries, np.s_[:], members)) for (members, own, _), obs in parts]
        )

    def _make_info(self, outcome: Outcome, succeeded: np.ndarray) -> Info:
        own = self.hierarchy.info() | {"subgoal_reached": outcome.reached}
        if self.success.has_signal or "is_success" in outcome.info:
            own["is_success"] = succeeded
        reward = like(outcome.env_reward, self._template)
        subgoal_reward, dtype = outcome.subgoal_reward, to_numpy(reward[:0]).dtype
        if isinstance(subgoal_reward, np.ndarray) and dtype.kind == "f":
            subgoal_reward = subgoal_reward.astype(dtype, copy=False)
        own["subgoal_reward"] = subgoal_reward
        return outcome.info | numbers_like(own, self._template) | {"env_reward": reward}
