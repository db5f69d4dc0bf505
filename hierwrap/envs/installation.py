"""Types for saying what a benchmark needs, and whether this machine has it.

A registration names an `Extra` and a function that returns a list of `Finding`. ``hierwrap doctor``
prints both. Each benchmark keeps that function in the ``installation.py`` of its folder.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hierwrap.core.errors import MissingDependencyError

_TIMEOUT_SECONDS = 20
_DEFAULT_FOLDERS = {
    "win32": "C:/Program Files (x86)/StarCraft II",
    "darwin": "/Applications/StarCraft II",
}
_CLIENT_MODULES = ("pysc2", "s2clientprotocol", "absl", "portpicker", "websocket")
# Without dependencies, because smac pins a protobuf that TensorBoard cannot use.
_INSTALL_SMAC = (
    "pip install --no-deps git+https://github.com/oxwhirl/smac.git "
    "pysc2 s2clientprotocol protobuf absl-py portpicker psutil websocket-client"
)
_CLONE_SMAC = "git clone https://github.com/oxwhirl/smac.git smac-source"
_CLONE_MOSMAC = "git clone https://github.com/smu-ncc/MOSMAC.git"


@dataclass(frozen=True)
class Finding:
    """The result of looking for one requirement, such as a program or a folder of maps.

    Attributes:
        name: What was looked for.
        detail: What was found, such as a version or ``"not installed"``.
        fix: The shell command that meets the requirement. It is empty if nothing is missing.

    >>> Finding("Java", "not found", "sudo apt install default-jre").error()
    MissingDependencyError('Java: not found. Run: sudo apt install default-jre')
    """

    name: str
    detail: str
    fix: str = ""

    def error(self) -> MissingDependencyError:
        """Return an error that says what ``hierwrap doctor`` says."""
        return MissingDependencyError(f"{self.name}: {self.detail}. Run: {self.fix}")

    def require(self) -> None:
        """Raise `error` if the requirement is not met."""
        if self.fix:
            raise self.error()


class Extra(NamedTuple):
    """Optional Python packages that one command installs.

    Attributes:
        name: One of hierwrap's extras, or any name if ``install`` is given.
        modules: The top-level modules that can be imported once the extra is installed.
        install: The shell command that installs it. The default installs hierwrap's extra.

    >>> Extra("maze", ["no_such_maze"], "pip install ./maze").check()
    Finding(name='maze', detail='lacks no_such_maze', fix='pip install ./maze')
    """

    name: str
    modules: Sequence[str]
    install: str = ""

    def check(self) -> Finding:
        """Look for the modules, without importing them."""
        missing = [name for name in self.modules if importlib.util.find_spec(name) is None]
        if not missing:
            return Finding(self.name, "installed")
        command = self.install or f'pip install ".[{self.name}]"'
        return Finding(self.name, f"lacks {', '.join(missing)}", command)


def first_line_of(*command: str) -> str:
    """Run a program and return the first line that it prints, or ``""`` if it fails."""
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    for line in (process.stdout + process.stderr).splitlines():
        if not line.startswith("Picked up"):  # a JVM first repeats its JAVA_TOOL_OPTIONS
            return line
    return ""


def java_program() -> str | None:
    """Return the path of ``java`` on the ``PATH`` or else in ``JAVA_HOME``, if there is one."""
    program = shutil.which("java")
    home = os.environ.get("JAVA_HOME")
    if program is None and home:
        return shutil.which("java", path=Path(home, "bin"))
    return program


def smac_package() -> Finding:
    """Look for StarCraft's ``smac`` package, and for the game client's packages that it imports."""
    folder = _package_folder("smac")
    if folder is None:
        return Finding("smac", "not installed", _INSTALL_SMAC)
    if not (folder / "env" / "starcraft2").is_dir():
        detail = "the installed one is the optimiser of that name on PyPI, not StarCraft's"
        return Finding("smac", detail, f"pip uninstall -y smac && {_INSTALL_SMAC}")

    missing = [name for name in _CLIENT_MODULES if importlib.util.find_spec(name) is None]
    if missing:
        return Finding("smac", f"installed without {', '.join(missing)}", _INSTALL_SMAC)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            importlib.import_module("s2clientprotocol.sc2api_pb2")
    except ImportError:
        return Finding("smac", "installed without protobuf", _INSTALL_SMAC)
    except TypeError:
        detail = "the game's messages are too old for this protobuf's compiled parser"
        return Finding("smac", detail, "export PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python")
    return Finding("smac", str(folder))


def mosmac_package() -> Finding:
    """Look for an importable checkout of MOSMAC."""
    folder = _package_folder("mosmac")
    if folder is not None and (folder / "env" / "starcraft2").is_dir():
        return Finding("MOSMAC", str(folder))
    fix = f'{_CLONE_MOSMAC} && export PYTHONPATH="$PWD/MOSMAC:$PYTHONPATH"'
    return Finding("MOSMAC", "its checkout is not importable", fix)


def game_folder() -> Path:
    """Return where PySC2 looks for the game."""
    default = _DEFAULT_FOLDERS.get(sys.platform, "~/StarCraftII")
    return Path(os.environ.get("SC2PATH") or default).expanduser()


def game() -> Finding:
    """Look for any version of StarCraft II."""
    folder = game_folder()
    if any(folder.glob("Versions/Base*")):
        return Finding("StarCraft II", str(folder))
    return no_game()


def no_game() -> Finding:
    """Return the finding that the game is missing."""
    fix = "export SC2PATH=/path/to/StarCraftII  # get it from github.com/Blizzard/s2client-proto"
    return Finding("StarCraft II", f"not found in {game_folder()}", fix)


def maps(family: str) -> Finding:
    """Look for the maps of ``"SMAC"`` or ``"MOSMAC"`` in the game's folder."""
    folder = game_folder() / "Maps" / f"{family}_Maps"
    map_files = list(folder.glob("*.SC2Map"))
    if map_files:
        return Finding(f"{family} maps", f"{len(map_files)} in {folder}")
    return no_map(family, "none", folder)


def no_map(family: str, what: str, folder: Path) -> Finding:
    """Return the finding that a folder lacks maps. ``what`` says which, as in ``"no 3m"``."""
    if family == "SMAC":
        clone = _CLONE_SMAC
        source = "smac-source/smac/env/starcraft2/maps/SMAC_Maps"
    else:
        clone = _CLONE_MOSMAC
        source = "MOSMAC/mosmac_maps"
    fix = f'{clone}; mkdir -p "{folder}" && cp {source}/*.SC2Map "{folder}"'
    return Finding(f"{family} maps", f"{what} in {folder}", fix)


def _package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    # A folder of that name in the working directory, such as a clone, is no installed package.
    if spec is None or not spec.origin:
        return None
    return Path(spec.origin).parent
