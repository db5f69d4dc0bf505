"""JSON Lines files that survive an interruption, and errors that name the line."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.core.files import atomic_write, lock_folder
from hierwrap.core.resume import check_resumable
from hierwrap.runs.folder import EPISODES

FORMAT = 1
MAX_RECORD_CHARACTERS = 64 * 2**20


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each record with its place, ``FILE:LINE``. Blank lines are skipped."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            # Each read is limited, so that one huge line cannot fill the memory.
            lines = iter(lambda: file.readline(MAX_RECORD_CHARACTERS), "")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield f"{path}:{number}", _parse(line, f"{path}:{number}")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from None


def check_format(record: Any, place: str) -> None:
    """Refuse a record without this format's version. ``place`` names its line in the error."""
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{place}: this is not a hierwrap record of format {FORMAT}.")


def append_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """Add records to the end of a file, each with the format's version."""
    with path.open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps({"format": FORMAT, **record}) + "\n" for record in records)


def write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """Replace a file all at once."""
    with atomic_write(path) as scratch:
        append_records(scratch, records)


def resume_records(path: Path) -> list[tuple[str, Any]]:
    """Return the records written so far, after removing a last one that was cut off."""
    if not path.exists():
        return []
    with path.open("rb+") as file:
        complete_bytes = sum(len(line) for line in file if line.endswith(b"\n"))
        file.truncate(complete_bytes)
    return list(read_records(path))


@contextmanager
def claim_folder(folder: Path, name: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold a folder for a job that writes episodes: a dataset, or an evaluation under a protocol.

    Args:
        name: The file that stores the job's settings. A resumed job must have the same ones.
    """
    with lock_folder(folder, name):
        if (folder / name).exists():
            _check_settings(folder / name, settings)
        elif (folder / EPISODES).exists():
            raise InputError(f"{folder} holds the episodes of another job. Give another folder.")
        else:
            write_records(folder / name, [settings])
        yield


def _check_settings(path: Path, settings: dict[str, Any]) -> None:
    """Refuse settings that differ from those in the first record of a file."""
    _, stored = next(read_records(path), (path, {}))
    check_format(stored, str(path))
    check_resumable(path.parent, stored, {"format": FORMAT, **settings})


def _parse(line: str, place: str) -> Any:
    if len(line) >= MAX_RECORD_CHARACTERS:
        raise InputError(f"{place}: a record is over {MAX_RECORD_CHARACTERS} characters long.")
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:  # its own text would name line 1
        raise InputError(f"{place}: this is not JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: this is not JSON ({error}).") from None
