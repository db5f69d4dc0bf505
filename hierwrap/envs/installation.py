"""Looks for Java, StarCraft II and its packages. It needs no extra, for the doctor's sake."""

import importlib
import importlib.util
import os
import shutil
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from hierwrap.core.errors import MissingDependencyError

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
_CLONE_MOSMAC = "git clone https://github.com/smu-ncc/MOSMAC.git"


@dataclass(frozen=True)
class Finding:
    """What was found of one requirement, and the command that mends it if it is not in order."""

    name: str
    detail: str
    fix: str = ""

    def error(self) -> MissingDependencyError:
        return MissingDependencyError(f"{self.name}: {self.detail}. Run: {self.fix}")

    def require(self) -> None:
        if self.fix:
            raise self.error()


def java_program() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java") or (shutil.which("java", path=Path(home, "bin")) if home else None)


def smac_package() -> Finding:
    if (folder := _package_folder("smac")) is None:
        return Finding("smac", "not installed", _INSTALL_SMAC)
    if not (folder / "env" / "starcraft2").is_dir():
        detail = "the installed one is the optimiser of that name on PyPI, not StarCraft's"
        return Finding("smac", detail, f"pip uninstall -y smac && {_INSTALL_SMAC}")
    if missing := [name for name in _CLIENT_MODULES if importlib.util.find_spec(name) is None]:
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
    folder = game_folder()
    return Finding("StarCraft II", str(folder)) if any(folder.glob("Versions/Base*")) else no_game()


def no_game() -> Finding:
    fix = "export SC2PATH=/path/to/StarCraftII  # get it from github.com/Blizzard/s2client-proto"
    return Finding("StarCraft II", f"not found in {game_folder()}", fix)


def maps(family: str) -> Finding:
    """Look for the maps of ``"SMAC"`` or ``"MOSMAC"`` in the game's folder."""
    folder = game_folder() / "Maps" / f"{family}_Maps"
    if count := len(list(folder.glob("*.SC2Map"))):
        return Finding(f"{family} maps", f"{count} in {folder}")
    return no_map(family, "none", folder)


def no_map(family: str, what: str, folder: Path) -> Finding:
    if family == "SMAC":
        get, source = "git clone https://github.com/oxwhirl/smac.git smac-source", "smac-source"
        source += "/smac/env/starcraft2/maps/SMAC_Maps"
    else:
        get, source = _CLONE_MOSMAC, "MOSMAC/mosmac_maps"
    fix = f'{get}; mkdir -p "{folder}" && cp {source}/*.SC2Map "{folder}"'
    return Finding(f"{family} maps", f"{what} in {folder}", fix)


def _package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    # A folder of that name in the working directory, such as a clone, is no installed package.
    return Path(spec.origin).parent if spec is not None and spec.origin else None
