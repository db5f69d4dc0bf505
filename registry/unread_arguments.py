"""Finds the arguments that a function would take, and then drop without reading them."""

import dis
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any

_VARIABLE_OPCODES = {*dis.haslocal, *dis.hasfree}


def never_reads(function: Callable[..., Any], keyword: str) -> bool:
    """Return whether a function's body never names the parameter that receives a keyword.

    The answer is ``False`` where it cannot be told, as for a class or a decorated function.

    >>> def make(size, colour, **others):
    ...     return size
    >>> [keyword for keyword in ("size", "colour", "weight") if never_reads(make, keyword)]
    ['colour', 'weight']
    """
    if not inspect.isfunction(function) or inspect.unwrap(function) is not function:
        return False
    code = function.__code__
    if {"locals", "vars"} & set(code.co_names):  # these read every variable
        return False
    parameters = inspect.getargs(code)
    receiver = keyword if keyword in parameters.args else parameters.varkw  # varkw is **kwargs
    return receiver not in _variables_in(code)


def _variables_in(code: CodeType) -> set[str]:
    """Return the local variables that some code, or a function within it, refers to."""
    names: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opcode in _VARIABLE_OPCODES:
            # From Python 3.13 on, one instruction may name two variables.
            value = instruction.argval
            names.update(value if isinstance(value, tuple) else [value])
    return names
