"""The presets and trained executors that come with the package."""

from pathlib import Path

_HERE = Path(__file__).parent


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HERE.glob("presets/*.toml"), key=_stem)}


def shipped_run(preset: str) -> Path | None:
    """Return the run folder whose executor ``hierwrap eval PRESET`` uses, if there is one."""
    runs = {path.parent.name: path.parent for path in _HERE.glob("trained/*/config.toml")}
    return runs.get(preset.lower())


def find_run(name: str) -> Path:
    """Return a run's folder, or where there is none the run that ships with such a preset."""
    folder = Path(name).expanduser()
    return folder if folder.exists() else shipped_run(name) or folder


def _stem(path: Path) -> str:
    return path.stem
