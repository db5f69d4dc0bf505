"""Errors that a user can fix, and the checks on arguments that raise them.

The command line prints these errors without a traceback.
"""

import difflib
import importlib.util
import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable

_MAX_LISTED = 12  # more choices than this are listed only if none is near the unknown name
_MAX_SUGGESTED = 2  # of the choices that have the unknown name as one of their words
_MAX_QUOTED = 60  # in characters


class HierwrapError(Exception):
    """The base class of hierwrap's errors. A message names the cause and the fix.

    >>> import hierwrap
    >>> try:
    ...     hierwrap.parallel_env("HierMiniGrid-v0")
    ... except hierwrap.HierwrapError as error:
    ...     print(error)
    HierMiniGrid-v0 has one agent. Use gymnasium.make or gymnasium.make_vec.
    """


class InputError(HierwrapError, ValueError):
    """An argument, action or file that cannot be used."""


class RenderModeError(InputError, TypeError):
    """A ``render_mode`` was given to an id that takes none.

    It is a TypeError because Stable-Baselines3 passes a ``render_mode`` to every id, and tries
    again without one after a TypeError.
    """


class MissingDependencyError(HierwrapError, ImportError):
    """A package or program that is not installed."""


class PlannerError(HierwrapError, RuntimeError):
    """The planner failed, or gave no usable subgoal under ``fallback="raise"``."""


def quote(value: object) -> str:
    """Return a ``repr`` short enough for a message."""
    text = repr(value)
    return text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "..."


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a name that is not among the choices.

    >>> unknown("preset", "navigaton", ["navigation", "passage"])
    InputError("Unknown preset 'navigaton'. Did you mean 'navigation'? Choices: navigation, passage.")
    >>> unknown("executor", "ppo", ["independent-ppo", "mappo"])
    InputError("Unknown executor 'ppo'. Did you mean 'independent-ppo' or 'mappo'?")
    """  # noqa: E501
    by_lower_case = {choice.lower(): choice for choice in choices}
    # The name is cut so that a long one stays quick to compare. The cutoff is a similarity, 0 to 1.
    typed = str(name)[:200].lower()
    nearest = difflib.get_close_matches(typed, by_lower_case, n=1, cutoff=0.5)
    # "ppo" is far from "independent-ppo" by that measure, but is one of its words.
    with_that_word = [choice for choice in by_lower_case if typed in re.split("[-_]", choice)]
    nearest = list(dict.fromkeys(with_that_word[:_MAX_SUGGESTED] + nearest))
    message = f"Unknown {kind} {quote(name)}."
    if nearest:
        suggestions = " or ".join(repr(by_lower_case[choice]) for choice in nearest)
        message += f" Did you mean {suggestions}?"
    has_others = len(by_lower_case) > len(nearest)
    if has_others and (len(by_lower_case) <= _MAX_LISTED or not nearest):
        message += f" Choices: {', '.join(by_lower_case.values())}."
    return InputError(message)


def require(extra: str, *modules: str) -> None:
    """Raise an error that names the extra to install, unless all the modules are there."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingDependencyError(
                f"This needs the package {module!r}, from hierwrap's {extra!r} extra. "
                f'In a hierwrap checkout, run: pip install ".[{extra}]"'
            )


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    """Refuse an argument that is no integer from ``least`` to ``most``, both included."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {quote(value)}.")
    if int(value) > most:
        raise InputError(f"{name} is {value}, but the limit is {most}. Choose fewer.")


def check_number(name: str, value: object) -> None:
    """Refuse an argument that is no finite real number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {quote(value)}.")


def check_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    """Refuse a name that is not among the choices. ``kind`` is what the message calls it."""
    known = list(choices)
    if name not in known:
        raise unknown(kind, name, known)


def check_arguments(given: Iterable[str], *functions: Callable[..., object]) -> None:
    """Refuse any of the given keywords that is a parameter of none of the functions."""
    accepted = []
    for function in functions:
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                accepted.append(parameter.name)
    for name in given:
        if name == "render_mode" and name not in accepted:
            raise RenderModeError("There is no render_mode here. Give it to the flat environment.")
        check_choice("argument", name, accepted)
