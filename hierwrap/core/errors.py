"""Errors that a user can fix. The command line prints them without a traceback."""

import difflib
import importlib.util
import inspect
import math
import numbers
from collections.abc import Callable, Iterable

_MAX_LISTED = 12
_MAX_QUOTED = 60


class HierwrapError(Exception):
    """A problem whose message names the cause and the fix."""


class InputError(HierwrapError, ValueError):
    """An argument, action or file that cannot be used."""


class RenderModeError(InputError, TypeError):
    """Stable-Baselines3 offers every id a ``render_mode``, and withdraws it on a TypeError."""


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
    """  # noqa: E501
    known = {choice.lower(): choice for choice in choices}
    message = f"Unknown {kind} {quote(name)}."
    if nearest := difflib.get_close_matches(str(name)[:200].lower(), known, n=1, cutoff=0.5):
        message += f" Did you mean {known[nearest[0]]!r}?"
    if known and (len(known) <= _MAX_LISTED or not nearest):
        message += f" Choices: {', '.join(known.values())}."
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
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {quote(value)}.")
    if int(value) > most:
        raise InputError(f"{name} is {value}, but the limit is {most}. Choose fewer.")


def check_number(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {quote(value)}.")


def check_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    if name not in (choices := list(choices)):
        raise unknown(kind, name, choices)


def check_arguments(given: Iterable[str], *functions: Callable[..., object]) -> None:
    """Refuse a keyword that none of the functions names."""
    parameters = [p for f in functions for p in inspect.signature(f).parameters.values()]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    for name in given:
        if name == "render_mode" and name not in named:
            raise RenderModeError("There is no render_mode here. Give it to the flat environment.")
        check_choice("argument", name, named)
