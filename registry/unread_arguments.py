"""Finds the arguments that a function would take, and then drop without reading them."""

import dis
import inspect
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

_VARIABLE_OPCODES = {*dis.haslocal, *dis.hasfree}


def unread_arguments(function: Callable[..., Any], keywords: Iterable[str]) -> list[str]:
    """Return the keywords whose parameter, or whose ``**kwargs``, the function's body never names.

    The list is empty where that cannot be told, as for a class or a decorated function.

    >>> unread_arguments(lambda size, colour, **others: size, ["size", "colour", "weight"])
    ['colour', 'weight']
    """
    if not inspect.isfunction(function) or inspect.unwrap(function) is not function:
        return []
    code = function.__code__
    if {"locals", "vars"} & set(code.co_names):  # these read every variable
        return []
    parameters = inspect.getargs(code)
    used = _variables_in(code)
    return [
        keyword
        for keyword in keywords
        if (keyword if keyword in parameters.args else parameters.varkw) not in used
    ]


def _variables_in(code: CodeType) -> set[str]:
    """Return the local variables that some code, or a function within it, refers to."""
    names: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opcode in _VARIABLE_OPCODES:
            # From Python 3.13 on, one instruction may name two variables.
            value = instruction.argval
            names.update(value if isinstance(value, tuple) else [value])
    return names
