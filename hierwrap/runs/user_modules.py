"""Imports the modules that a user names with ``--import``."""

import importlib
import sys
from pathlib import Path

from hierwrap.core.errors import InputError, quote


def import_module(source: str) -> None:
    """Import a user's module by its name, from the current folder too, or by its file's path."""
    path = Path(source)
    folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), source)
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))
    try:
        importlib.import_module(name)
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot import {quote(name)}: {error}. Check --import.") from error
