"""The Gymnasium face."""

import dataclasses
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from hierwrap.core.assembly import (
    DEFAULT_PLANNER,
    HierarchyOptions,
    assemble,
    with_hierarchy_options,
)
from hierwrap.core.errors import InputError, check_arguments
from hierwrap.core.specs import PlannerLike
from hierwrap.core.trees import objects
from hierwrap.wrappers.actions import check_action, check_started
from hierwrap.wrappers.batch import Batch, Outcome
from hierwrap.wrappers.env_specs import SharedArguments, share_arguments
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.infos import agent_infos
from hierwrap.wrappers.observations import MASK, agent_observations, extend_space

_ONLY_WORLD = np.ones(1, bool)
_ONLY_AGENT = [(0, 0)]


class SubgoalWrapper(gym.Wrapper):
    """Adds a planner's subgoal to every observation, and rewards reaching it.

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
        if hasattr(env, "possible_agents"):
            raise InputError("This is a PettingZoo team. Use ParallelSubgoalWrapper.")
        super().__init__(env)
        check_arguments(parts, assemble, SubgoalWrapper)
        self.hierarchy = assemble(planner, **parts)
        self.batch = Batch(EnvWorlds(env), self.hierarchy, max_steps)
        self.observation_space = extend_space(env.observation_space, self.hierarchy.channel.space)
        self._arguments = SharedArguments(planner=planner, max_steps=max_steps, **parts)
        self._flat_spec = env.unwrapped.spec

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        if self.unwrapped.spec is not self._flat_spec:
            # gym.make built this wrapper, so the id's own spec already recreates it.
            return share_arguments(self.unwrapped.spec)
        if (spec := self.env.spec) is None:
            return None
        own = WrapperSpec(self.class_name(), f"{__name__}:SubgoalWrapper", self._arguments)
        return dataclasses.replace(spec, additional_wrappers=(*spec.additional_wrappers, own))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._observe(self.batch.begin(seed, [options or {}])[1])

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        check_started(self.batch.started[0])
        check_action(action, self.action_space)
        outcome = self.batch.advance(objects([action])[None], _ONLY_WORLD)
        obs, info = self._observe(outcome)
        reward = info["env_reward"] + info["subgoal_reward"]
        return obs, reward, outcome.terminated.item(), outcome.truncated.item(), info

    def action_masks(self) -> np.ndarray:
        """Return the allowed actions for ``MaskablePPO``, wherever the environment gives them."""
        if self.env.has_wrapper_attr("action_masks"):
            return self.env.get_wrapper_attr("action_masks")()
        for source in self.batch.scene.view(0, 0):
            if isinstance(source, dict) and MASK in source:
                return np.hstack(source[MASK]).astype(bool)
        return np.ones(gym.spaces.flatdim(self.action_space), bool)

    def _observe(self, outcome: Outcome) -> tuple[dict[str, Any], dict[str, Any]]:
        (obs,) = agent_observations(self.batch, _ONLY_AGENT)
        return obs, agent_infos(self.batch, outcome, _ONLY_AGENT)[0]
