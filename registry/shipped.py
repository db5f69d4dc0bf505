"""Finds the presets and the trained runs that come with the package."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def presets() -> dict[str, Path]:
    """Return each preset's TOML file, by name, in alphabetical order.

    >>> presets()["navigation"].name
    'navigation.toml'
    """
    paths = {path.stem: path for path in _FOLDER.glob("presets/*.toml")}
    return dict(sorted(paths.items()))


def shipped_run(preset: str) -> Path | None:
    """Return the run folder whose executor ``hierwrap eval PRESET`` uses, if there is one."""
    for config in _FOLDER.glob("trained/*/config.toml"):
        if config.parent.name == preset.lower():
            return config.parent
    return None


def find_run(name: str) -> Path:
    """Return the run folder that a path or a preset's name stands for.

    An existing path comes before a preset's shipped run. If there is neither, the result is the
    path, which does not exist.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        return folder
    return shipped_run(name) or folder
