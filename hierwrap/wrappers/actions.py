"""Checks on what an executor passes to ``step``."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError, quote, unknown

_DONE = re.compile(r"\[done\]$", re.IGNORECASE)


def split_done(action: Any) -> tuple[Any, bool]:
    """Separate a text action from the ``[done]`` that says its subgoal is finished.

    >>> split_done("open door [done]")
    ('open door', True)
    """
    if isinstance(action, str) and (match := _DONE.search(action.rstrip())):
        return action[: match.start()].rstrip(), True
    return action, False


def check_action(action: Any, space: gym.Space, whose: str = "The") -> None:
    """Refuse an action that is not in the space.

    A Box is held to its shape and to finite values alone: environments clip at their bounds, and
    policies rely on that. Text is held to being a string, which the environment then reads.
    """
    if isinstance(space, gym.spaces.Box):
        values = np.asarray(action)
        fits = values.shape == space.shape and values.dtype.kind in "biuf"
        fits = fits and bool(np.isfinite(values).all())
    elif isinstance(space, gym.spaces.Text):
        fits = isinstance(action, str)
    else:
        fits = space.contains(action)
    if not fits:
        raise InputError(f"{whose} action {quote(action)} is not in {space}.{_hint(space)}")


def check_team_actions(actions: Mapping[Hashable, Any], env: ParallelEnv) -> None:
    """Refuse actions for strangers, missing actions, and actions outside their spaces."""
    for agent in actions:
        if agent not in env.possible_agents:
            raise unknown("agent", agent, map(str, env.possible_agents))
    for agent in env.agents:
        if agent not in actions:
            raise InputError(f"There is no action for {agent}. Give one for each of env.agents.")
        check_action(actions[agent], env.action_space(agent), f"{agent}'s")


def check_batch_actions(actions: Array, space: gym.Space, batch: tuple[int, int]) -> None:
    """Refuse actions of another shape than ``[worlds, agents, ...]``, or outside the space."""
    values, shape = to_numpy(actions), (*batch, *(space.shape or ()))
    if values.shape != shape:
        raise InputError(f"Actions must be shaped {list(shape)}, not {list(values.shape)}.")
    if isinstance(space, gym.spaces.Discrete):
        wrong = (values < space.start) | (values >= space.start + space.n)
        wrong |= values.dtype.kind not in "iu"
    else:
        wrong = ~np.isfinite(values)
    if wrong.any():
        raise InputError(f"The action {values[wrong][0]} is not in {space}.{_hint(space)}")


def check_started(started: bool | np.bool) -> None:
    if not started:
        raise gym.error.ResetNeeded("No episode is running. Call reset() before step().")


def _hint(space: gym.Space) -> str:
    if isinstance(space, gym.spaces.Discrete):
        return f" Pass a whole number from {space.start} to {space.start + space.n - 1}."
    if isinstance(space, gym.spaces.MultiDiscrete):
        return f" Pass {space.nvec.size} whole numbers, from 0 to {space.nvec.max() - 1}."
    return " Pass a string." if isinstance(space, gym.spaces.Text) else ""
