"""The folder that a run writes to."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from hierwrap.core.errors import InputError
from hierwrap.core.files import lock_folder, write_text
from hierwrap.core.resume import check_resumable
from hierwrap.runs.config import Config, read_config

CONFIG = "config.toml"
METRICS = "metrics.jsonl"
EPISODES = "episodes.jsonl"


@contextlib.contextmanager
def claim(folder: Path, config: Config, resume: bool) -> Iterator[Path]:
    """Hold a folder for one run. It must be empty, or hold this same run if that is resumed."""
    check_free(folder, config, resume)
    with lock_folder(folder):
        check_free(folder, config, resume)  # another run may have come and gone meanwhile
        is_new = not (folder / CONFIG).exists()
        write_text(folder / CONFIG, tomli_w.dumps(config.to_table()))
        try:
            yield folder
        except Exception:
            if is_new and _contents(folder) == [CONFIG]:  # so that a mended run can start here
                (folder / CONFIG).unlink()
            raise


def unused_folder(parent: Path, name: str) -> Path:
    """Return ``parent/name``, or the first of ``name-2``, ``name-3``, ... that does not exist."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())


def stored_config(folder: Path) -> Config:
    if not (folder / CONFIG).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CONFIG}. Name one run.")
    return read_config(folder / CONFIG)


def check_free(folder: Path, config: Config, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if not _contents(folder):
        return
    if not resume:
        raise InputError(f"{folder} is not empty. Add --resume to go on with it, or change --out.")
    check_resumable(folder, *map(_identifying_settings, (stored_config(folder), config)))


def _identifying_settings(config: Config) -> dict[str, Any]:
    arguments = {key.lower(): value for key, value in config.env.items()}
    return config.to_table() | {"env": arguments, "env_workers": None}


def _contents(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("[!.]*")]
