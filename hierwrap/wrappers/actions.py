"""Checks on what an executor passes to ``step``."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.trees import leaves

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
    try:
        fits = all(_fits(*leaf) for leaf in leaves(space, action))
    except (TypeError, ValueError, LookupError):
        fits = False
    if not fits:
        raise InputError(f"{whose} action {quote(action)} is not in {space}.{_hint(space)}")


def check_team_actions(actions: Mapping[Hashable, Any], env: ParallelEnv) -> None:
    """Refuse actions for unknown agents, missing actions, and actions outside their spaces."""
    for agent in actions:
        if agent not in env.possible_agents:
            raise unknown("agent", agent, map(str, env.possible_agents))
    for agent in env.agents:
        if agent not in actions:
            raise InputError(f"There is no action for {agent}. Give one for each of env.agents.")
        check_action(actions[agent], env.action_space(agent), f"{agent}'s")


def check_batch_actions(actions: Tree, space: gym.Space, batch: tuple[int, int]) -> None:
    """Refuse actions of another shape than ``[worlds, agents, ...]``, or outside the space."""
    try:
        parts = leaves(space, actions)
    except (TypeError, ValueError, LookupError):
        raise InputError(f"Actions must be arrays that are nested as {space} is.") from None
    for leaf, part in parts:
        values = np.asarray(part, object) if leaf.shape is None else to_numpy(part)
        if values.shape != (shape := (*batch, *(leaf.shape or ()))):
            raise InputError(f"Actions must be shaped {list(shape)}, not {list(values.shape)}.")
        if (wrong := _outside(leaf, values)).any():
            raise InputError(f"The action {values[wrong][0]} is not in {leaf}.{_hint(leaf)}")


def _fits(leaf: gym.Space, action: Any) -> bool:
    if isinstance(leaf, gym.spaces.Box):
        values = np.asarray(action)
        return values.shape == leaf.shape and not _outside(leaf, values).any()
    return isinstance(action, str) if isinstance(leaf, gym.spaces.Text) else leaf.contains(action)


def _outside(leaf: Any, values: np.ndarray) -> np.ndarray:
    """Return a mask of the entries of many actions that are not in a space."""
    if leaf.shape is None:
        return ~np.vectorize(lambda action: _fits(leaf, action), [bool])(values)
    if values.dtype.kind not in ("iu" if isinstance(leaf, gym.spaces.Discrete) else "biuf"):
        return np.ones(values.shape, bool)
    if isinstance(leaf, gym.spaces.Box):
        return ~np.isfinite(values)
    if isinstance(leaf, gym.spaces.MultiBinary):
        return (values != 0) & (values != 1)
    count = leaf.n if isinstance(leaf, gym.spaces.Discrete) else leaf.nvec
    outside = (values < leaf.start) | (values > leaf.start + (count - 1))
    return outside | (values % 1 != 0) if values.dtype.kind == "f" else outside


def check_started(started: bool | np.bool) -> None:
    if not started:
        raise gym.error.ResetNeeded("No episode is running. Call reset() before step().")


def _hint(space: gym.Space) -> str:
    if isinstance(space, gym.spaces.Discrete):
        return f" Pass a whole number from {space.start} to {space.start + space.n - 1}."
    if isinstance(space, gym.spaces.MultiDiscrete):
        low, high = space.start.min(), (space.start + space.nvec).max() - 1
        return f" Pass {space.nvec.size} whole numbers, from {low} to {high}."
    return " Pass a string." if isinstance(space, gym.spaces.Text) else ""
