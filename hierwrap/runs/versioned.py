"""Reads a small JSON file that carries the version of its format."""

import json
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text

_MAX_BYTES = 10_000_000


def read_versioned(path: Path, version: int) -> dict[str, Any] | None:
    """Return the table in a file, or ``None`` if there is no such file."""
    if not path.exists():
        return None
    with errors_about(path):
        text = read_text(path, _MAX_BYTES)
        try:
            table = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not JSON ({error}). Restore or remove it.") from None
        stored = table.get("format") if isinstance(table, dict) else None
        if stored != version:
            raise InputError(
                f"Its format is {quote(stored)}, not {version}. Upgrade hierwrap, or remove it."
            )
    return table
