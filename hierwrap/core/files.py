"""Reads text files in any common encoding, writes files atomically, and locks folders."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError

_MAX_TABLE_BYTES = 1_000_000


def read_text(path: Path, max_bytes: int) -> str:
    """Return a file's text. Call it within `errors_about`, which adds the path to an error."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on overlong names)
        raise InputError("There is no such file. Check the path.")
    if path.stat().st_size > max_bytes:
        raise InputError(
            f"It is larger than the limit of {max_bytes:,} bytes. Shorten or split it."
        )
    return decode_text(path.read_bytes())


def read_versioned(path: Path, version: int) -> dict[str, Any] | None:
    """Return the table in a small JSON file with a ``format``, or ``None`` if there is no file."""
    if not path.is_file():
        return None
    with errors_about(path):
        text = read_text(path, _MAX_TABLE_BYTES)
        try:
            table = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not JSON ({error}). Restore it.") from None
        if not isinstance(table, dict) or table.get("format") != version:
            raise InputError(f"Its format is not {version}. Upgrade hierwrap, or restore the file.")
    return table


def decode_text(data: bytes) -> str:
    """Decode UTF-8, or the UTF-16 that Windows tools write, with any line endings.

    >>> decode_text("é\\r\\n".encode("utf-16")), decode_text("é\\r".encode("utf-8-sig"))
    ('é\\n', 'é\\n')
    """
    try:
        # Although it is json's, this function reads the byte order mark of any text.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def errors_about(place: object) -> Iterator[None]:
    """Begin the message of any ``InputError`` with the file or line that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{str(place)[:300]}: {error}") from None


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces ``path`` once the block has succeeded.

    So after a crash, ``path`` holds either all of the old content or all of the new.
    """
    scratch = path.with_name(f".{path.name}.partial")
    try:
        scratch.unlink(missing_ok=True)  # a killed job may have left one
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is kept. "
            "Mend that, and resume."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a binary file atomically."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def lock_folder(folder: Path, name: str = "run") -> Iterator[None]:
    """Create a folder and lock it for the block, or refuse if another process holds the lock.

    Locks with different names are independent. The system releases the lock of a killed process.
    """
    import filelock

    lock = filelock.FileLock(folder / f".{name}.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another job is using {folder}. Wait, or give another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
