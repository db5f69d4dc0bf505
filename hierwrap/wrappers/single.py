"""The Gymnasium face."""

import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from hierwrap.core.arrays import pick
from hierwrap.core.assembly import DEFAULT_PLANNER, assemble
from hierwrap.core.errors import InputError, check_arguments
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.wrappers.actions import check_action, check_started, split_done
from hierwrap.wrappers.env_specs import SharedArguments, share_arguments
from hierwrap.wrappers.horizon import Horizon
from hierwrap.wrappers.observations import agent_info, extend, extend_space

_ONLY = np.ones(1, bool)
_PLACE = 0, 0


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

    def __init__(
        self,
        env: gym.Env,
        planner: PlannerLike = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Any,
    ) -> None:
        if hasattr(env, "possible_agents"):
            raise InputError("This is a PettingZoo team. Use ParallelSubgoalWrapper.")
        super().__init__(env)
        check_arguments(parts, assemble, SubgoalWrapper)
        self.hierarchy = assemble(planner, **parts)
        self.hierarchy.allocate(1, ["agent"])
        self.observation_space = extend_space(env.observation_space, self.hierarchy.channel.space)
        self.horizon = Horizon(max_steps)
        self._arguments = SharedArguments(planner=planner, max_steps=max_steps, **parts)
        self._flat_spec = env.unwrapped.spec
        self._started = False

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
        self._started = False
        obs, info = self.env.reset(seed=seed, options=options)
        scene = Scene.from_views([[(obs, info)]])
        self.horizon.restart()
        self.hierarchy.begin(scene, _ONLY, seed)
        self.hierarchy.replan(scene)
        self._started = True
        return self._observe(scene), agent_info(info, self.hierarchy.info(), _PLACE)

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        check_started(self._started)
        action, declared = split_done(action)
        check_action(action, self.action_space)
        obs, reward, terminated, truncated, info = self.env.step(action)
        truncated = self.horizon.tick(terminated) or truncated
        scene = Scene.from_views([[(obs, info)]])
        pay, reached = self.hierarchy.score(scene, np.array([[declared]]))
        self.hierarchy.replan(scene, playing=not (terminated or truncated))
        info = agent_info(
            info, self.hierarchy.info(), _PLACE, float(reward), pay[_PLACE], reached[_PLACE]
        )
        total = info["env_reward"] + info["subgoal_reward"]
        return self._observe(scene), total, terminated, truncated, info

    def _observe(self, scene: Scene) -> dict[str, Any]:
        entries = pick(self.hierarchy.encode(scene), *_PLACE)
        return extend(scene.obs[_PLACE], self.env.observation_space, entries)
