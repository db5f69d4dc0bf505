"""The batched face: arrays shaped ``[worlds, agents, ...]``."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, Tree, like, map_tree, namespace, to_numpy
from hierwrap.core.assembly import DEFAULT_PLANNER, assemble
from hierwrap.core.errors import InputError, check_arguments, check_count
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.parts import Planner
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.wrappers.actions import check_batch_actions, check_started
from hierwrap.wrappers.observations import extend, extend_space, extend_state_space

Info = dict[str, Any]


class Worlds(Protocol):
    """A flat batched environment, in numpy or torch. It never resets a world by itself.

    The spaces are one agent's. Rewards are ``[worlds, agents]``, the two flags ``[worlds]``, and
    info values either. These are used when present: ``state()`` with ``state_space``,
    ``scene(obs, info)`` for parts that need more than observations, ``draw(world, subgoals)`` or
    ``render()``, ``close()``, ``playing`` (a mask of the agents that will act again), and a keyword
    ``worlds`` of ``step``, a mask of the worlds to move.
    """

    num_envs: int
    agents: Sequence[Hashable]
    observation_space: gym.Space
    action_space: gym.Space

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        """Reset the worlds in a mask, world ``i`` with ``seed + i``, and observe all worlds."""

    def step(self, actions: Array) -> tuple[Tree, Array, Array, Array, Info]:
        """Return observations, rewards, terminated, truncated and info."""


class BatchedSubgoalWrapper:
    """Gives subgoals to every agent in a batch of worlds, with one planner call for all of them.

    It takes a ``Worlds`` and the arguments of ``SubgoalWrapper``. A finished world resets in the
    same step; ``info["final_obs"]`` is the observation with those resets undone.

    >>> import hierwrap, torch
    >>> env = hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")
    >>> obs, info = env.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = env.step(torch.zeros(3, 4, dtype=int))
    >>> [list(x.shape) for x in (obs["subgoal"], reward, terminated)]
    [[3, 4, 2], [3, 4], [3]]
    """

    def __init__(
        self,
        env: Worlds,
        planner: PlannerLike | Hierarchy = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Any,
    ) -> None:
        check_arguments(parts, assemble, BatchedSubgoalWrapper)
        if max_steps is not None:
            check_count("max_steps", max_steps)
        self.env: Any = env
        self.num_envs, self.agents, self.max_steps = env.num_envs, list(env.agents), max_steps
        self.hierarchy = planner if isinstance(planner, Hierarchy) else assemble(planner, **parts)
        self.hierarchy.allocate(self.num_envs, self.agents)
        subgoal = self.hierarchy.channel.space
        self.observation_space = extend_space(env.observation_space, subgoal)
        self.action_space = env.action_space
        self.state_space = extend_state_space(env, subgoal, len(self.agents))
        self.metadata = getattr(env, "metadata", {"render_modes": []})
        self.render_mode = getattr(env, "render_mode", None)
        self._steps = np.zeros(self.num_envs, int)
        self._started = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Tree, Info]:
        """Reset all worlds, or those in ``options["reset_mask"]``."""
        worlds = world_mask((options or {}).get("reset_mask"), self.num_envs)
        if seed is not None:
            check_count("seed", seed, least=0)
        self._started[worlds] = False
        obs, info = self._restart(worlds, seed)
        self.hierarchy.replan(self.scene, worlds[:, None])
        self._started[worlds] = True
        nothing = like(np.zeros(self.scene.present.shape, np.float32), _first_leaf(obs))
        return self._observe(obs), self._inform(info, nothing, nothing, nothing != 0)

    def step(
        self, actions: Array, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, Array, Array, Array, Info]:
        """Step all worlds, or only those in the mask ``worlds``."""
        moving = world_mask(worlds, self.num_envs)
        check_started(self._started[moving].all())
        check_batch_actions(actions, self.action_space, (self.num_envs, len(self.agents)))
        subset = {} if moving.all() else {"worlds": moving}
        obs, reward, terminated, truncated, info = self.env.step(actions, **subset)
        self._steps += moving
        if self.max_steps is not None:
            out_of_steps = like(moving & (self._steps >= self.max_steps), terminated)
            truncated = truncated | (out_of_steps & ~terminated)
        pay, reached = self._score(obs, info, moving)
        finished = to_numpy(terminated | truncated)
        final: Info = {}
        if autoreset and finished.any():
            final = self._final(obs)
            info = map_tree(_copy, info)
            obs, _ = self._restart(finished, None)
        playing = (moving & (autoreset | ~finished))[:, None] & getattr(self.env, "playing", True)
        self.hierarchy.replan(self.scene, playing)
        obs = self._observe(obs)
        if autoreset:
            info = {**info, **self._merge_final(final, obs, finished)}
        info = self._inform(info, reward, like(pay, reward), like(reached, reward))
        return obs, reward + info["subgoal_reward"], terminated, truncated, info

    def plan_with(self, planner: Planner, worlds: np.ndarray) -> Tree:
        """Let a planner give these worlds new subgoals at once, and return the observations."""
        self.hierarchy.plan_with(planner, self.scene, self.scene.present & worlds[:, None])
        return self._observe(self._flat_obs)

    def state(self) -> Array:
        """Return ``[worlds, features]``: the flat state, then the subgoals if they are numbers."""
        state = self.env.state()
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        parts = [part.reshape(self.num_envs, -1) for part in (state, self._subgoal_features)]
        return namespace(state).concat(parts, axis=1)

    def render(self, world: int = 0) -> Any:
        if hasattr(self.env, "draw"):
            return self.env.draw(world, self.hierarchy.subgoals)
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _look(self, obs: Tree, info: Info) -> None:
        self._flat_obs = obs
        if hasattr(self.env, "scene"):
            self.scene: Scene = self.env.scene(obs, info)
        else:
            self.scene = Scene.from_batch(obs, info, (self.num_envs, len(self.agents)))

    def _restart(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        obs, info = self.env.reset(worlds, seed)
        self._look(obs, info)
        self._steps[worlds] = 0
        self.hierarchy.begin(self.scene, worlds, seed)
        return obs, info

    def _score(self, obs: Tree, info: Info, moving: np.ndarray) -> tuple[Array, np.ndarray]:
        self._look(obs, info)
        present = self.scene.present
        self.hierarchy.dismiss(~present)
        self.scene.present = present & moving[:, None]
        outcome = self.hierarchy.score(self.scene)
        self.scene.present = present
        return outcome

    def _final(self, obs: Tree) -> Info:
        """Return what a reset is about to replace."""
        final = {"final_obs": map_tree(_copy, self._observe(obs))}
        if self.state_space is not None:
            final["final_state"] = _copy(self.state())
        return final

    def _merge_final(self, final: Info, obs: Tree, finished: np.ndarray) -> Info:
        """Make the final rows of unfinished worlds show the subgoals that they have now."""
        if not final:
            return {"final_obs": obs}
        now = {"final_obs": obs, "final_state": self.state() if "final_state" in final else None}
        map_tree(lambda old, new: old.__setitem__(~finished, new[~finished]), final, now)
        return final

    def _observe(self, obs: Tree) -> Tree:
        sample = _first_leaf(obs)
        entries = self.hierarchy.encode(self.scene)
        entries = {k: v if v.dtype == object else like(v, sample) for k, v in entries.items()}
        self._subgoal_features = entries["subgoal"]
        return extend(obs, self.env.observation_space, entries)

    def _inform(self, info: Info, reward: Array, pay: Array, reached: Array) -> Info:
        own = self.hierarchy.info()
        if "is_success" not in info:
            own["is_success"] = like(np.zeros(self.num_envs, bool), reward)
        return {
            **info,
            **own,
            "subgoal_changed": like(own["subgoal_changed"], reward),
            "subgoal_reached": reached,
            "env_reward": reward,
            "subgoal_reward": namespace(pay).asarray(pay, dtype=reward.dtype),
        }


def world_mask(worlds: Array | None, count: int) -> np.ndarray:
    """Return a mask of worlds, which is all of them if none is given."""
    mask = np.ones(count, bool) if worlds is None else to_numpy(worlds)
    if mask.shape != (count,) or mask.dtype != bool:
        raise InputError(f"A mask of worlds must hold {count} booleans.")
    return mask


def _first_leaf(tree: Tree) -> Array:
    return _first_leaf(next(iter(tree.values()))) if isinstance(tree, dict) else tree


def _copy(array: Array) -> Array:
    return namespace(array).asarray(array, copy=True)
