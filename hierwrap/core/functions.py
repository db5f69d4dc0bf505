"""Checks a user's functions, such as ``describe`` and ``reached``, and what they return.

An error then names the function at fault, instead of coming from code that uses its result.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError, quote
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.values import in_fixed_order

_SCALAR_TYPES = {bool, int, float, np.bool_, np.int64, np.float32, np.float64}
_BOOLEAN_TYPES = {bool, np.bool_}
_PARAMETERS = {
    "callback": ("row",),
    "planner": ("prompt",),
    "describe": ("obs", "info"),
    "options": ("obs", "info"),
    "events": ("obs", "info"),
    "success": ("obs", "info"),
    "metrics": ("obs", "info"),
    "demonstration": ("obs", "info"),
    "valid_actions": ("obs", "info"),
    "score": ("means",),
    "stuck": ("obs", "info"),
    "forbid": ("assignment",),
    "rule": ("obs", "info"),
    "build": ("observation_space", "action_space", "settings"),
    "position": ("obs", "info"),
    "goal": ("obs", "info"),
    "is_free": ("points", "obs", "info"),
    "channel": ("subgoal", "obs", "info"),
    "progress": ("subgoal", "obs", "info"),
    "reached": ("subgoal", "obs", "info"),
    "meaning": ("subgoal", "obs", "info"),
}
"""The positional arguments with which hierwrap calls each kind of function."""


@dataclass(frozen=True)
class FunctionRule:
    """A Planner that calls a user's rule, ``(obs, info) -> subgoal``, for each agent."""

    function: Callable[[Any, dict[str, Any]], Plan]
    source = "rule"

    def plan(self, situations: Situations) -> list[Plan]:
        return [self.function(situation.obs, situation.info) for situation in situations]


def check_function(name: str, function: object) -> None:
    """Refuse a value for the argument ``name`` that hierwrap will not be able to call.

    >>> check_function("describe", lambda obs: "")
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: describe must be a function of (obs, info), but it takes (obs).
    """
    wanted = f"{name} must be a function of ({', '.join(_PARAMETERS[name])})"
    if not callable(function):
        raise InputError(f"{wanted}, not {quote(function)}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have no signature
        return
    try:
        signature.bind(*_PARAMETERS[name])
    except TypeError:
        raise InputError(f"{wanted}, but it takes {signature}.") from None


def as_text(name: str, value: object) -> str:
    """Return the result of the function ``name``, which must be a string."""
    if not isinstance(value, str):
        raise _bad_result(name, value, "a string")
    return value


def as_list(name: str, value: object) -> list[Any]:
    """Return the subgoals that the function ``name`` gave, in a reproducible order."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise _bad_result(name, value, "a list of subgoals")
    return in_fixed_order(value)


def as_numbers(name: str, values: list[Any], wanted: str = "one finite number") -> np.ndarray:
    """Return the results of the function ``name`` as a vector of floats.

    Args:
        name: What an error calls the function.
        values: Finite numbers or booleans, or arrays or tensors that each hold one.
        wanted: What an error asks the function to return.
    """
    if set(map(type, values)) <= _SCALAR_TYPES:  # the usual case needs no loop in Python
        numbers = np.array(values, float)
        if np.isfinite(numbers).all():
            return numbers
    return np.array([_as_number(name, value, wanted) for value in values])


def as_flags(name: str, values: list[Any]) -> np.ndarray:
    """Return what the function ``name`` answered as a vector of booleans.

    An answer may be a boolean, 0 or 1, also as a numpy array or a tensor that holds one. The
    floats 0.0 and 1.0 count too, as many environments report success in that way.

    >>> as_flags("reached", [True, 0, np.array([True])])
    array([ True, False,  True])
    """
    if set(map(type, values)) <= _BOOLEAN_TYPES:
        return np.array(values, bool)
    return np.array([_as_flag(name, value) for value in values], bool)


def _as_flag(name: str, value: object) -> bool:
    try:
        item = to_numpy(value).item()
    except (TypeError, ValueError):
        item = None
    if not isinstance(item, int | float) or item not in (0, 1):
        wanted = "True or False, for example by comparing a distance with a limit"
        raise _bad_result(name, value, wanted)
    return bool(item)


def _as_number(name: str, value: object, wanted: str) -> float:
    try:
        number = math.nan if isinstance(value, str) else float(to_numpy(value).item())
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise _bad_result(name, value, wanted)
    return number


def _bad_result(name: str, value: object, wanted: str) -> InputError:
    return InputError(f"{name} gave {quote(value)}. Return {wanted}.")
