"""Tables of settings: reading them from TOML, and merging them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import read_text

MAX_FILE_BYTES = 1_000_000
_KEY_PART = r"""(?:(?<![\w-])[\w-]++|(?<!\\)"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{50}}")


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
    """Lower all keys but an environment's arguments, which its entry point spells."""
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("Two of its keys differ only in case. Remove one.")
    return {
        k: _lower_keys(v) if isinstance(v, dict) and k != "env" else v for k, v in lowered.items()
    }


def lower_path(names: list[str]) -> list[str]:
    """Lower the parts of a dotted key in the same way.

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
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, not {quote(assignment)}.")
    return key, _read_value(text)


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
