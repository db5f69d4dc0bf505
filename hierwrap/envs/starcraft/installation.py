"""Looks for StarCraft II, its Python packages and its maps, for ``hierwrap doctor``."""

import importlib.util
import os
import sys
import warnings
from pathlib import Path

from hierwrap.envs.installation import Finding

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


def check_smac() -> list[Finding]:
    """Look for everything that ``HierSMAC-v0`` needs beside its extra."""
    return [game(), smac_package(), maps("SMAC")]


def check_mosmac() -> list[Finding]:
    """Look for everything that ``HierMOSMAC-v0`` needs beside its extra."""
    return [game(), smac_package(), mosmac_package(), maps("MOSMAC")]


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
    """Return the folder of an installed package, without importing it, or ``None``."""
    spec = importlib.util.find_spec(name)
    # A folder of that name in the working directory, such as a clone, is no installed package.
    if spec is None or not spec.origin:
        return None
    return Path(spec.origin).parent
