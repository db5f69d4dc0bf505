"""The checks of an environment and its steps: its API, its actions, and that numbers are finite.

A *leaf* is a space without subspaces, such as a Box or a Discrete within a Dict. A leaf whose
``shape`` is ``None``, such as Text, has Python objects as its values, and not arrays.
"""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from hierwrap.core.arrays import Tree, all_true, any_true, is_tensor, to_numpy, true_indices
from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.trees import leaves

# Matches the end of "open door [done]" or of "open door [DONE]".
_DONE = re.compile(r"\[done\]$", re.IGNORECASE)


def split_done(action: Any) -> tuple[Any, bool]:
    """Separate a text action from the ``[done]`` that says its subgoal is finished.

    >>> split_done("open door [done]")
    ('open door', True)
    """
    match = _DONE.search(action.rstrip()) if isinstance(action, str) else None
    if match is None:
        return action, False
    return action[: match.start()].rstrip(), True


def check_started(started: bool | np.bool) -> None:
    """Refuse a step before a reset."""
    if not started:
        raise gym.error.ResetNeeded("No episode is running. Call reset() before step().")


def check_is_instance(env: object) -> None:
    """Refuse an environment's class or id, where the environment itself is needed."""
    if isinstance(env, type):
        raise InputError(f"{env.__name__} is a class. Wrap an instance of it: {env.__name__}().")
    if isinstance(env, str):
        raise InputError(f"{quote(env)} is no environment. Wrap what gymnasium.make gives for it.")


def checked_reset(result: Any) -> Any:
    """Return what an environment's ``reset`` gave, if that is an observation and an info."""
    is_pair = isinstance(result, (tuple, list)) and len(result) == 2
    if not is_pair or not isinstance(result[1], Mapping):
        raise InputError(f"reset returned {quote(result)}. Return (observation, info).")
    return result


def checked_step(result: Any) -> Any:
    """Return what an environment's ``step`` gave, if that is Gymnasium's five values."""
    if not isinstance(result, (tuple, list)) or len(result) != 5:
        raise InputError(
            f"step returned {quote(result)}. "
            "Return (observation, reward, terminated, truncated, info)."
        )
    return result


def check_action(action: Any, space: gym.Space, whose: str = "The") -> None:
    """Refuse one agent's action if it is not in the space.

    An action of a Box needs only the right shape and finite values, as environments clip at their
    bounds and policies rely on that. An action of a Text need only be a string.

    >>> check_action(2, gym.spaces.Discrete(2))
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: The action 2 is not in Discrete(2). Pass a whole number from 0 to 1.
    """  # noqa: E501
    try:
        if type(space) is gym.spaces.Discrete:  # the usual space has no parts to look for
            fits = _fits(space, action)
        else:
            fits = all(_fits(leaf, part) for leaf, part in leaves(space, action))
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
    """Refuse a batch's actions if their shape is wrong, or if any is outside the space.

    Args:
        actions: Arrays ``[worlds, agents, ...]``, nested as the space is.
        space: One agent's action space.
        batch: The number of worlds, and the number of agents.
    """
    try:
        parts = leaves(space, actions)
    except (TypeError, ValueError, LookupError):
        raise InputError(f"Actions must be arrays that are nested as {space} is.") from None
    for leaf, part in parts:
        values = np.asarray(part, object) if leaf.shape is None else to_numpy(part)
        shape = (*batch, *(leaf.shape or ()))
        if values.shape != shape:
            raise InputError(f"Actions must be shaped {list(shape)}, not {list(values.shape)}.")
        outside = _outside(leaf, values)
        if any_true(outside):
            raise InputError(f"The action {values[outside][0]} is not in {leaf}.{_hint(leaf)}")


def first_non_finite_world(values: Tree, worlds: np.ndarray, allow_infinity: bool) -> int | None:
    """Return the first world in a mask whose values hold NaN, or infinity unless it is allowed.

    Args:
        values: Nested arrays with a first axis of worlds. They may hold Python objects.
        worlds: The mask of the worlds to look at.
        allow_infinity: Whether only NaN counts.

    >>> rewards = np.array([[0.0], [np.inf], [np.nan]])
    >>> first_non_finite_world(rewards, np.ones(3, bool), allow_infinity=True)
    2
    """
    if not _has_non_finite(values, allow_infinity):
        return None
    for world in true_indices(worlds):
        if _has_non_finite(values, allow_infinity, world):
            return world
    return None


def _has_non_finite(value: Tree, allow_infinity: bool, world: int | None = None) -> bool:
    """Return whether nested values hold NaN, or infinity unless it is allowed.

    If ``world`` is given, only that row of each array counts.
    """
    if isinstance(value, (np.ndarray, np.floating, float)) or is_tensor(value):
        numbers = to_numpy(value if world is None else value[world, ...])
        kind = numbers.dtype.kind
        if kind == "f":
            if allow_infinity:
                return any_true(np.isnan(numbers))
            return not all_true(np.isfinite(numbers))
        parts = numbers.ravel().tolist() if kind == "O" else []
        world = None  # each object belongs to one world already
    elif isinstance(value, (list, tuple)):
        parts = list(value)
    elif isinstance(value, Mapping):
        parts = list(value.values())
    else:
        return False
    for part in parts:  # noqa: SIM110, as a generator would double the time
        if _has_non_finite(part, allow_infinity, world):
            return True
    return False


def _fits(leaf: gym.Space, action: Any) -> bool:
    """Return whether one action is in a space that has no subspaces."""
    if type(leaf) is gym.spaces.Discrete and type(action) in (int, leaf.dtype.type):
        # ``contains`` gives the same answer in about the time of a whole step of CartPole.
        return 0 <= int(action) - int(leaf.start) < int(leaf.n)
    if isinstance(leaf, gym.spaces.Box):
        values = np.asarray(action)
        return values.shape == leaf.shape and not any_true(_outside(leaf, values))
    if isinstance(leaf, gym.spaces.Text):
        return isinstance(action, str)
    return leaf.contains(action)


def _outside(leaf: Any, values: np.ndarray) -> np.ndarray:
    """Return the mask of the entries of many actions that are not in a space."""
    if leaf.shape is None:  # a space without a fixed shape, such as Text
        each_fits = np.vectorize(lambda action: _fits(leaf, action), otypes=[bool])
        return ~each_fits(values)
    is_discrete = isinstance(leaf, gym.spaces.Discrete)
    # numpy's dtype kinds: b is bool, i and u are signed and unsigned integers, and f is float.
    allowed_kinds = "iu" if is_discrete else "biuf"
    if values.dtype.kind not in allowed_kinds:
        return np.ones(values.shape, bool)
    if isinstance(leaf, gym.spaces.Box):
        return ~np.isfinite(values)
    if isinstance(leaf, gym.spaces.MultiBinary):
        return (values != 0) & (values != 1)
    count = leaf.n if is_discrete else leaf.nvec
    outside = (values < leaf.start) | (values > leaf.start + (count - 1))
    if values.dtype.kind == "f":
        outside |= values % 1 != 0
    return outside


def _hint(space: gym.Space) -> str:
    """Return advice on what to pass, to append to an error, or "" if the space has none."""
    if isinstance(space, gym.spaces.Discrete):
        return f" Pass a whole number from {space.start} to {space.start + space.n - 1}."
    if isinstance(space, gym.spaces.MultiDiscrete):
        low = space.start.min()
        high = (space.start + space.nvec).max() - 1
        return f" Pass {space.nvec.size} whole numbers, from {low} to {high}."
    if isinstance(space, gym.spaces.Text):
        return " Pass a string."
    return ""
