"""Copies the user's Python files that a run depends on into the run's folder ``source``.

Those are the modules that registered the run's names, and all the user's modules that they import.
Installed libraries are left out. hierwrap never imports the copy.
"""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from hierwrap.core.files import write_bytes
from hierwrap.registry.origins import Origin
from hierwrap.runs.source_code import is_library_file

SOURCE = "source"
_ENTRY_POINT = re.compile(r"[\w.]+:[\w.]+")
"""Matches a string such as "games.shop:make", which stands for an import."""


def import_argument(origin: Origin) -> str:
    """Return what ``--import`` takes to register a name again, or nothing if no module does.

    >>> import_argument(Origin("__main__", "experiments/shop.py", is_automatic=False))
    'shop.py'
    >>> import_argument(Origin("games.shop", "games/shop.py", is_automatic=False))
    'games.shop'
    """
    if origin.is_automatic or not origin.file.endswith(".py"):
        return ""
    is_in_package = "." in origin.module or Path(origin.file).name == "__init__.py"
    if is_in_package or is_library_file(origin.file):
        return origin.module
    return Path(origin.file).name


def copy_source(origins: Iterable[Origin], folder: Path) -> None:
    """Copy the origins' files, and the user's files that they import, laid out for importing."""
    waiting = [(origin.module, origin.file) for origin in origins]
    copied = set()
    while waiting:
        module, file = waiting.pop()
        if file in copied or not _is_users(module, file):
            continue
        copied.add(file)
        source = Path(file).read_bytes()
        place = _place_of(module, Path(file))
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / place, source)
        for name in _imported_names(source, package=".".join(place.parent.parts)):
            imported = sys.modules.get(name)
            if imported is not None:
                waiting.append((name, str(vars(imported).get("__file__"))))


def _is_users(module: str, file: str) -> bool:
    is_ours = module.partition(".")[0] == "hierwrap"
    is_source = file.endswith(".py") and Path(file).is_file()
    return is_source and not is_ours and not is_library_file(file)


def _place_of(module: str, file: Path) -> Path:
    """Return a file's path within the copy, which keeps the folders of its packages.

    >>> _place_of("games.shop", Path("work/games/shop.py")).as_posix()
    'games/shop.py'
    """
    packages = module.split(".")
    if file.name != "__init__.py":
        packages.pop()
    return Path(*packages, file.name)


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    """Yield each name that may be a module which some source imports, and its packages' names."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file is being edited, since it was imported
        return
    names = [package]
    depth = len(package.split(".")) if package else 0  # the most dots of a relative import
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and _ENTRY_POINT.fullmatch(str(node.value)):
            names.append(str(node.value).partition(":")[0])
    for name in names:
        parts = name.split(".")
        for length in range(1, len(parts) + 1):
            yield ".".join(parts[:length])
