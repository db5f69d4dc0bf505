"""Imports the modules that a user names with ``--import``.

A user's file may share its name with an installed module. It is then never mistaken for that one.
"""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from hierwrap.core.errors import InputError, quote


def import_module(source: str) -> None:
    """Import a module by its file's path, or by its name, which may be in the current folder."""
    try:
        if source.lower().endswith(".py"):
            _import_file(Path(source).expanduser().resolve())
        else:
            _import_name(source)
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot import {quote(source)}: {error}. Check --import.") from error


def _import_name(name: str) -> None:
    """Import a module by name. Refuse a name under which another module hides the user's file."""
    _search_in(Path.cwd())
    local = Path(f"{name}.py").resolve()
    if local.is_file() and _file_of(name) not in (local, None):
        raise ImportError(f"that name means {_file_of(name)}. For your own file, give {name}.py")
    importlib.import_module(name)


def _import_file(path: Path) -> None:
    if not path.is_file():
        raise ImportError(f"there is no file {path}")
    _search_in(path.parent)
    if "." not in path.stem and _file_of(path.stem) == path:
        importlib.import_module(path.stem)
        return
    # Another module has this name, so the file is imported under a name made from its path.
    name = f"_user_module_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise


def _search_in(folder: Path) -> None:
    """Add a folder to ``sys.path``, just before the current folder. Without that, it goes last."""
    folders = [Path(entry).resolve() for entry in sys.path]
    if folder not in folders:
        place = folders.index(Path.cwd()) if Path.cwd() in folders else len(folders)
        sys.path.insert(place, str(folder))
    importlib.invalidate_caches()


def _file_of(name: str) -> Path | None:
    """Return the file that ``import name`` loads or has loaded, if it finds any."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        return Path(file or "built-in").resolve()
    spec = importlib.util.find_spec(name)
    return None if spec is None else Path(spec.origin or "built-in").resolve()
