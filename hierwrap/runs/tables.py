"""Tables of settings: reading them from TOML, merging them, and making dataclasses of them."""

import dataclasses
import re
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.files import read_text

MAX_FILE_BYTES = 1_000_000
_KEY_PART = r"""(?:(?<![\w-])[\w-]++|(?<!\\)"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{50}}")


def build(kind: Any, table: Any, noun: str) -> Any:
    """Make a dataclass from a table, refusing unknown keys and values of the wrong type."""
    if not isinstance(table, Mapping):
        raise InputError(f"Expected a table of {noun}s, not {quote(table)}.")
    hints = typing.get_type_hints(kind)
    for key in table:
        check_choice(noun, key, field_names(kind))
    for item in dataclasses.fields(kind):
        if item.default is item.default_factory is dataclasses.MISSING and item.name not in table:
            raise InputError(f"The {noun} {item.name!r} is missing. Add it.")
    return kind(**{key: _typed(key, value, hints[key]) for key, value in table.items()})


def _typed(key: str, value: Any, hint: Any) -> Any:
    if dataclasses.is_dataclass(hint):
        return build(hint, value, "setting")
    kind = typing.get_origin(hint) or hint
    if (kind, type(value)) in ((float, int), (tuple, list)):
        return kind(value)
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if kind in (bool, int, float, str, dict, tuple) and type(value) is not kind:
        raise InputError(f"{key} must be of type {kind.__name__}, not {quote(value)}.")
    return value


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_FILE_BYTES)
    try:
        if _DEEP_KEY.search(text):  # tomllib's time grows with the square of a key's depth
            raise RecursionError
        return _lower_keys(tomllib.loads(text))
    except RecursionError:
        raise InputError("It is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"It is not valid TOML: {error}.") from None


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {k.lower(): _lower_keys(v) if isinstance(v, dict) else v for k, v in table.items()}
    if len(lowered) < len(table):
        raise InputError("Two of its keys differ only in case. Remove one.")
    return lowered


def read_assignment(assignment: str) -> tuple[str, Any]:
    """Return the key and the value of ``KEY=VALUE``.

    >>> read_assignment("Gamma = 0.9"), read_assignment("task=boil")
    (('gamma', 0.9), ('task', 'boil'))
    """
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, not {quote(assignment)}.")
    return key.lower(), _read_value(text)


def _read_value(text: str) -> Any:
    """Read a value as TOML would, or else as a plain string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return {"true": True, "false": False}.get(text.lower(), text)


def merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested changes into a copy of a table. ``None`` removes a key."""
    result = dict(table)
    for key, value in changes.items():
        old = result.pop(key, None) if value is None else result.get(key)
        if isinstance(value, Mapping):
            result[key] = merged(old if isinstance(old, Mapping) else {}, value)
        elif value is not None:
            result[key] = value
    return result


def field_names(kind: Any) -> list[str]:
    return [item.name for item in dataclasses.fields(kind)]
