"""What other tools read from a wrapped environment: ``unwrapped``, ``spec`` and ``compute_reward``.

Tianshou's ``DummyVectorEnv`` takes its spaces from ``env.unwrapped``, and then steps ``env``.
Hindsight replay takes ``compute_reward`` from there, and expects the rewards that ``step`` gave.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from hierwrap.core.errors import InputError
from hierwrap.core.hierarchy import Hierarchy

COMPUTE_REWARD = "compute_reward"

# These must agree with one another, so they all come from the wrapper.
_FROM_THE_WRAPPER = frozenset(
    {
        "observation_space",
        "action_space",
        "reset",
        "step",
        COMPUTE_REWARD,
        "has_wrapper_attr",
        "get_wrapper_attr",
        "set_wrapper_attr",
    }
)


class Unwrapped(gym.Env):
    """Stands for a base environment, but has the spaces, steps and rewards of its wrapper.

    Every other attribute is read from and written to the base environment, and ``isinstance``
    answers as it does for the base environment.

    >>> base = gym.make("FrozenLake-v1").unwrapped
    >>> stand_in = Unwrapped(gym.wrappers.FlattenObservation(base), base)
    >>> stand_in.observation_space.shape, stand_in.nrow, isinstance(stand_in, type(base))
    ((16,), 4, True)
    """

    def __init__(self, wrapper: gym.Env, base: gym.Env) -> None:
        # This class's own __setattr__ would pass these on to the base environment.
        object.__setattr__(self, "_wrapper", wrapper)
        object.__setattr__(self, "_base", base)

    def __getattribute__(self, name: str) -> Any:
        if name == "unwrapped":
            return self
        # __class__ and __dict__ come from the base, for the sake of isinstance() and vars().
        if name.startswith("__") and name not in ("__class__", "__dict__"):
            return object.__getattribute__(self, name)
        wrapper, base = _parts(self)
        if name == COMPUTE_REWARD:  # other wrappers may lie around the one that has it
            return wrapper.get_wrapper_attr(name)
        return getattr(wrapper if name in _FROM_THE_WRAPPER else base, name)

    def __setattr__(self, name: str, value: Any) -> None:
        wrapper, base = _parts(self)
        setattr(wrapper if name in _FROM_THE_WRAPPER else base, name, value)

    def __delattr__(self, name: str) -> None:
        wrapper, base = _parts(self)
        delattr(wrapper if name in _FROM_THE_WRAPPER else base, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return Unwrapped, _parts(self)

    def __repr__(self) -> str:
        _, base = _parts(self)
        return str(base)

    __str__ = __repr__


def layers(env: gym.Env) -> list[gym.Env]:
    """Return an environment and all that it wraps, from the outermost to the base."""
    found = [env]
    while isinstance(found[-1], gym.Wrapper):
        found.append(found[-1].env)
    return found


def with_subgoal_reward(
    compute_reward: Callable[..., Any], hierarchy: Hierarchy
) -> Callable[..., Any]:
    """Return a ``compute_reward`` that adds the subgoal reward of each step to the task's.

    Hindsight relabelling changes the task's goal and keeps the subgoal, so a step keeps its
    subgoal reward. That reward depends on the episode so far, and only the step's info has it.

    Args:
        compute_reward: The flat environment's ``(achieved_goal, desired_goal, info) -> reward``.
            It takes one step or a batch of steps, and so does the result.
        hierarchy: Tells whether there are any subgoal rewards.
    """

    def compute_total_reward(achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        if hierarchy.planner is None or hierarchy.subgoal_weight == 0:
            return compute_reward(achieved_goal, desired_goal, info)
        subgoal_reward = _subgoal_rewards(info)
        task_reward = np.asarray(compute_reward(achieved_goal, desired_goal, info), np.float64)
        if subgoal_reward.size == task_reward.size:
            subgoal_reward = subgoal_reward.reshape(task_reward.shape)
        return task_reward + subgoal_reward

    return compute_total_reward


def _subgoal_rewards(info: Any) -> np.ndarray:
    """Return the subgoal reward in one info, or those in a sequence of infos."""
    try:
        if isinstance(info, Mapping):
            return np.asarray(info["subgoal_reward"], np.float64)
        return np.array([step_info["subgoal_reward"] for step_info in info], np.float64)
    except (KeyError, TypeError):
        raise InputError(
            "compute_reward needs each step's info, because the reward includes "
            "info['subgoal_reward']. Give HerReplayBuffer the infos with "
            "replay_buffer_kwargs={'copy_info_dict': True}, or set subgoal_weight=0."
        ) from None


def _parts(stand_in: Unwrapped) -> tuple[gym.Env, gym.Env]:
    """Return a stand-in's wrapper and base, which ordinary attribute access cannot reach."""
    wrapper = object.__getattribute__(stand_in, "_wrapper")
    base = object.__getattribute__(stand_in, "_base")
    return wrapper, base


class SharedArguments(dict[str, Any]):
    """Keyword arguments whose deep copy shares the planner, and with it any loaded model.

    Gymnasium copies a spec whenever a wrapper reads it.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedArguments":
        return SharedArguments(self)


def share_arguments(spec: EnvSpec | None, horizon: int | None = None) -> EnvSpec | None:
    """Return a registered id's spec with the horizon as ``max_episode_steps``.

    A deep copy of the result shares its arguments, and so copies no model.
    """
    if spec is None:
        return None
    return dataclasses.replace(spec, kwargs=SharedArguments(spec.kwargs), max_episode_steps=horizon)


def find_horizon(env: gym.Env, max_steps: int | None) -> int | None:
    """Return the least of ``max_steps`` and the environment's time limits, if there is any.

    >>> find_horizon(gym.make("CartPole-v1"), max_steps=1000)
    500
    """
    limits = [] if max_steps is None else [max_steps]
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
    return min(limits, default=None)
