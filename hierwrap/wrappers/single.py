"""The wrapper for a Gymnasium environment: a Batch of one world with one agent."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from hierwrap.core.abilities import implements
from hierwrap.core.assembly import (
    DEFAULT_PLANNER,
    HierarchyOptions,
    assemble,
    is_assembly_deferred,
    with_hierarchy_options,
)
from hierwrap.core.errors import InputError, check_arguments
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.scene import Info
from hierwrap.core.specs import PlannerLike
from hierwrap.wrappers.batch import Batch
from hierwrap.wrappers.checks import check_action, check_is_instance, check_started
from hierwrap.wrappers.env_worlds import EnvWorlds, Team
from hierwrap.wrappers.observations import agent_views, allowed_actions, extend_space
from hierwrap.wrappers.unwrapped import (
    COMPUTE_REWARD,
    SharedArguments,
    Unwrapped,
    find_horizon,
    layers,
    share_arguments,
    with_subgoal_reward,
)

_ONLY_WORLD = np.ones(1, bool)  # the mask of the worlds to step
_ONLY_AGENT = [(0, 0)]  # (world index, agent index)


class SubgoalWrapper(gym.Wrapper):
    """Adds a planner's subgoal to every observation, and rewards reaching it.

    An observation becomes a dict, with the subgoal under ``"subgoal"`` and the flat observation
    under ``"observation"`` (or under its keys, if it was a dict). The reward is the sum of
    ``info["env_reward"]`` and ``info["subgoal_reward"]``.

    Args:
        env: Any Gymnasium environment.
        planner: A ``str -> str`` callable, a Planner, or a spec such as ``"hf:MODEL"``.
        max_steps: Truncates episodes at this length, if given.
        **parts: ``describe``, ``options``, ``progress``, ``reached`` and the other arguments of
            ``hierwrap.core.assembly.assemble``.

    >>> env = SubgoalWrapper(
    ...     gym.make("MountainCar-v0"),
    ...     planner=lambda prompt: "Go left first.",
    ...     describe=lambda obs, info: f"The car is at {obs[0]:.1f}.",
    ...     options=lambda obs, info: ["left", "right"],
    ...     progress=lambda subgoal, obs, info: obs[0] if subgoal == "right" else -obs[0],
    ... )
    >>> obs, info = env.reset(seed=0)
    >>> obs["subgoal"], info["subgoal_source"]
    ('left', 'llm')
    >>> env.step(0)[4]["subgoal_reward"] > 0
    True
    """

    @with_hierarchy_options
    def __init__(
        self,
        env: gym.Env,
        planner: PlannerLike = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> None:
        check_is_instance(env)
        if implements(env, Team):
            raise InputError("This is a PettingZoo team. Use ParallelSubgoalWrapper.")
        super().__init__(env)
        check_arguments(parts, assemble, SubgoalWrapper)
        self._planner = planner
        self._max_steps = max_steps
        self._parts = parts
        self._flat_spec = env.unwrapped.spec
        self._has_autoreset = any(
            isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env)
        )
        self._episode_over = False
        # A wrapper that only lends its environment to a batch need never build a hierarchy.
        if not is_assembly_deferred():
            _ = self.hierarchy, self.observation_space  # a wrong argument is refused at once

        self._unwrapped = env.unwrapped
        # A base environment may leave its action space to a wrapper.
        changes_actions = env.action_space != getattr(env.unwrapped, "action_space", None)
        if changes_actions or env.has_wrapper_attr(COMPUTE_REWARD):
            self.show_as_unwrapped(self)

    @functools.cached_property
    def batch(self) -> Batch:
        """The Batch that steps the environment."""
        hierarchy = assemble(self._planner, **self._parts)
        return Batch(EnvWorlds([self.env]), hierarchy, self._max_steps)

    @functools.cached_property
    def hierarchy(self) -> Hierarchy:
        """The planner and the other parts, with ``report()`` and ``listen()``."""
        return self.batch.hierarchy

    @functools.cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        """The flat observation space, with the subgoal added."""
        return extend_space(self.env.observation_space, self.hierarchy.channel.space)

    @property
    def unwrapped(self) -> gym.Env:
        """The base environment, or a stand-in for it where the base would mislead other tools.

        The stand-in has this wrapper's spaces, steps and rewards. It is used for a registered id,
        for a goal-conditioned environment (one with ``compute_reward``), and where an inner wrapper
        changes the action space.
        """
        return self._unwrapped

    def show_as_unwrapped(self, outer: gym.Env) -> None:
        """Give ``unwrapped`` the spaces, steps and rewards of this wrapper or of one around it."""
        self._unwrapped = Unwrapped(outer, self.env.unwrapped)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The spec that recreates this wrapper, with its horizon as ``max_episode_steps``.

        Gymnasium deep-copies specs. The copies share this one's arguments, so no model is copied.
        """
        horizon = find_horizon(self.env, self._max_steps)
        if self.unwrapped.spec is not self._flat_spec:
            # gym.make built this wrapper, so the id's spec already recreates it.
            return share_arguments(self.unwrapped.spec, horizon)
        spec = self.env.spec
        if spec is None:
            return None
        arguments = SharedArguments(planner=self._planner, max_steps=self._max_steps, **self._parts)
        wrapper = WrapperSpec(self.class_name(), f"{__name__}:SubgoalWrapper", arguments)
        return dataclasses.replace(
            spec,
            additional_wrappers=(*spec.additional_wrappers, wrapper),
            max_episode_steps=horizon or spec.max_episode_steps,
        )

    @property
    def compute_reward(self) -> Callable[..., Any]:
        """The flat environment's ``compute_reward`` plus the subgoal reward, for hindsight replay.

        The attribute exists only if the flat environment has it, as goal-conditioned ones do.
        """
        return with_subgoal_reward(self.env.get_wrapper_attr(COMPUTE_REWARD), self.hierarchy)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], Info]:
        """Reset the environment, and plan the first subgoal."""
        self._episode_over = False
        _, outcome = self.batch.begin(seed, [options or {}])
        return agent_views(self.batch, outcome, _ONLY_AGENT)[0]

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, Info]:
        """Step the environment, reward the subgoal, and plan again if the subgoal has ended."""
        check_started(self.batch.started[0])
        if self._episode_over and self._has_autoreset:
            # Left to reset by itself, the inner wrapper would carry subgoals into the new episode.
            obs, info = self.reset()
            return obs, 0.0, False, False, info
        check_action(action, self.action_space)
        actions = np.empty((1, 1), object)  # [worlds, agents]
        actions[0, 0] = action
        outcome = self.batch.advance(actions, _ONLY_WORLD)

        obs, info = agent_views(self.batch, outcome, _ONLY_AGENT)[0]
        reward = info["env_reward"] + info["subgoal_reward"]
        terminated = outcome.terminated.item()
        truncated = outcome.truncated.item()
        self._episode_over = terminated or truncated
        return obs, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return the allowed actions for ``MaskablePPO``, wherever the environment gives them."""
        if self.env.has_wrapper_attr("action_masks"):
            return self.env.get_wrapper_attr("action_masks")()
        obs, info = self.batch.scene.view(0, 0)  # the flat ones of world 0, agent 0
        return allowed_actions(obs, info, self.action_space)
