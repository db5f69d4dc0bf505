"""Reads nested tables of settings from TOML files and ``KEY=VALUE`` flags, and merges them.

A *table* is TOML's word for a dict.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import read_text

MAX_FILE_BYTES = 1_000_000
# One part of a dotted key: bare, in double quotes or in single quotes, as in a."b c".'d'.
# The lookbehinds and the possessive quantifiers (++ and *+) keep the search from backtracking.
_KEY_PART = r"""(?:(?<![\w-])[\w-]++|(?<!\\)"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# A dotted key of more than 50 parts.
_DEEP_KEY = re.compile(rf"(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{50}}")


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's table. All keys are lowered, except those within ``[env]``."""
    text = read_text(path, MAX_FILE_BYTES)
    too_deep = InputError("It is nested too deeply. Flatten it.")
    if _DEEP_KEY.search(text):  # tomllib's time grows with the square of a key's depth
        raise too_deep
    try:
        return _lower_keys(tomllib.loads(text))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"It is not valid TOML: {error}.") from None


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("Two of its keys differ only in case. Remove one.")
    for key, value in lowered.items():
        # An environment's arguments may need their capitals, which only its entry point knows.
        if isinstance(value, dict) and key != "env":
            lowered[key] = _lower_keys(value)
    return lowered


def texts_in(value: object) -> list[str]:
    """Return the strings among a table's values, at any depth.

    >>> texts_in({"steps": 1, "env": {"maps": ["a", "b"]}})
    ['a', 'b']
    """
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for part in value for text in texts_in(part)]
    return [value] if isinstance(value, str) else []


def lower_path(names: list[str]) -> list[str]:
    """Lower the parts of a dotted key, except those after ``env``, as `read_toml` does.

    >>> lower_path(["Evaluation", "Env", "N"])
    ['evaluation', 'env', 'N']
    """
    lowered = [name.lower() for name in names]
    end = lowered.index("env") + 1 if "env" in lowered else len(names)
    return lowered[:end] + names[end:]


def read_assignment(assignment: str) -> tuple[str, Any]:
    """Return the key and the value of ``KEY=VALUE``.

    >>> read_assignment("Gamma = 0.9"), read_assignment("task=boil")
    (('Gamma', 0.9), ('task', 'boil'))
    """
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, not {quote(assignment)}.")
    return key, _read_value(text.strip())


def _read_value(text: str) -> Any:
    """Return a text's TOML value. Text that is not TOML stays a string, unless it is a boolean.

    ``True`` and ``FALSE`` count as booleans, although TOML knows only the lower-case words.
    """
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return {"true": True, "false": False}.get(text.lower(), text)


def nested(path: Sequence[str], value: Any) -> dict[str, Any]:
    """Return a table that holds one value under some nested names.

    >>> nested(["env", "size"], 5)
    {'env': {'size': 5}}
    """
    first, *rest = path
    return {first: nested(rest, value) if rest else value}


def merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a table with nested changes merged in. A change of ``None`` removes a key.

    >>> merged({"env": {"map": "3m", "speed": 2}}, {"env": {"speed": None}, "seed": 1})
    {'env': {'map': '3m'}, 'seed': 1}
    """
    result = dict(table)
    for key, change in changes.items():
        if change is None:
            result.pop(key, None)
        elif isinstance(change, Mapping):
            old = result.get(key)
            result[key] = merged(old if isinstance(old, Mapping) else {}, change)
        else:
            result[key] = change
    return result
