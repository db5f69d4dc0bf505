"""The plan cache: a model's replies in an SQLite file, which the processes of a machine share.

`CachingLLM` looks here for a question that its in-memory cache lacks. The file has one table. A
row's key is a SHA-256 digest of the model's identity and the question, and its value is the reply
as a JSON string.
"""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hierwrap.core.errors import InputError
from hierwrap.core.llm import CutOff, Garbled, Stored
from hierwrap.policies.llm.questions import Question

_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"HwPc")
"""Marks a database as a plan cache, so that hierwrap never writes into another program's."""
_LOCK_TIMEOUT_SECONDS = 60


def is_whole(reply: str) -> bool:
    """Return whether a reply is neither blank, cut off nor garbled.

    >>> is_whole("north"), is_whole(CutOff("nor")), is_whole(" ")
    (True, False, False)
    """
    return bool(reply.strip()) and not isinstance(reply, CutOff | Garbled)


@dataclass(frozen=True)
class DiskCache:
    """A plan cache at ``path``. The file is created at first use.

    The object holds no connection between calls, so it survives forking and pickling.
    """

    path: Path

    def answer(
        self,
        identity: Sequence[object],
        questions: Sequence[Question],
        query_model: Callable[[list[Question]], list[str]],
        should_store: Callable[[str], bool] = is_whole,
    ) -> tuple[list[str], int]:
        """Return a reply to each question, and how many questions did not reach the model.

        Args:
            identity: JSON values that name the model and its decoding settings.
            questions: What to answer. A reply that comes from the file has the type `Stored`.
            query_model: Returns the replies to the questions that the file lacks.
            should_store: Says whether a new reply is written to the file.
        """
        keys = {question: _key(identity, question) for question in questions}
        replies = self._read(keys)
        missing = [question for question in keys if question not in replies]
        if missing:
            new_rows = []
            for question, reply in zip(missing, query_model(missing), strict=True):
                replies[question] = reply
                if should_store(reply):
                    new_rows.append((keys[question], json.dumps(reply)))
            with self._transaction() as database:
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", new_rows)
        hits = len(questions) - len(missing)
        return [replies[question] for question in questions], hits

    def remove(self, identity: Sequence[object], questions: Sequence[Question]) -> None:
        """Delete the stored replies to these questions, where there are any."""
        keys = [(_key(identity, question),) for question in questions]
        with self._transaction() as database:
            database.executemany("DELETE FROM replies WHERE key = ?", keys)

    def _read(self, keys: dict[Question, bytes]) -> dict[Question, str]:
        """Return the stored replies, by question. A damaged or blank row counts as missing."""
        # The reply is read as bytes, because sqlite3 raises an error for text that is not UTF-8.
        select = "SELECT CAST(reply AS BLOB) FROM replies WHERE key = ?"
        replies: dict[Question, str] = {}
        with self._transaction() as database:
            for question, key in keys.items():
                row = database.execute(select, [key]).fetchone()
                reply = _decode(row[0]) if row else ""
                if reply.strip():
                    replies[question] = Stored(reply)
        return replies

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Open and lock the database. Commit and close it at the end of the block."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)
            with contextlib.closing(database), database:
                database.execute("BEGIN IMMEDIATE")
                _create_or_check(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"The plan cache {self.path} cannot be used: {error}. Choose another file."
            ) from None


def _key(identity: Sequence[object], question: Question) -> bytes:
    return hashlib.sha256(json.dumps([identity, question]).encode()).digest()


def _decode(stored: bytes | None) -> str:
    """Return the reply in a row, or an empty string if the row is damaged."""
    if stored is None:
        return ""
    try:
        reply = json.loads(stored.decode("ascii"))
    except (ValueError, RecursionError):
        return ""
    return reply if isinstance(reply, str) else ""


def _create_or_check(database: sqlite3.Connection) -> None:
    """Make an empty database into a plan cache, and refuse one that holds anything else."""
    select = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
    application_id, file_format, schema_version = database.execute(select).fetchone()
    is_empty = not schema_version  # SQLite counts the changes to a schema from 0
    if is_empty:
        database.execute("CREATE TABLE replies (key BLOB PRIMARY KEY, reply TEXT) WITHOUT ROWID")
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {_FORMAT}")
    elif application_id != _APPLICATION_ID or file_format != _FORMAT:
        raise sqlite3.DatabaseError(f"it is not a plan cache of format {_FORMAT}")
