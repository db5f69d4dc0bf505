"""A plan cache in SQLite, which the processes of one machine can share."""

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
_APPLICATION = int.from_bytes(b"HwPc")
_LOCK_SECONDS = 60


@dataclass(frozen=True)
class DiskCache:
    """Keeps each reply under a digest of the model's identity and the question.

    It holds no connection between calls, so it survives forking and pickling.
    """

    path: Path

    def answer(
        self,
        identity: Sequence[object],
        questions: Sequence[Question],
        ask: Callable[[list[Question]], list[str]],
    ) -> tuple[list[str], int]:
        """Return a reply to each question, and how many of them were stored already.

        A reply that is not whole is not stored, and a damaged row counts as missing.
        """
        keys = {question: _key(identity, question) for question in questions}
        with self._transaction() as database:
            select = "SELECT CAST(reply AS BLOB) FROM replies WHERE key = ?"
            rows = {q: database.execute(select, [key]).fetchone() for q, key in keys.items()}
        stored = {question: _decode(row[0]) for question, row in rows.items() if row}
        replies: dict[Question, str] = {
            q: Stored(text) for q, text in stored.items() if text.strip()
        }
        if new := [question for question in keys if question not in replies]:
            replies |= zip(new, ask(new), strict=True)
            with self._transaction() as database:
                whole = [q for q in new if is_whole(replies[q])]
                entries = [(keys[q], json.dumps(replies[q])) for q in whole]
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", entries)
        return [replies[question] for question in questions], len(questions) - len(new)

    def remove(self, identity: Sequence[object], questions: Sequence[Question]) -> None:
        """Delete the stored replies to these questions, where there are any."""
        keys = [(_key(identity, question),) for question in questions]
        with self._transaction() as database:
            database.executemany("DELETE FROM replies WHERE key = ?", keys)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with (
                contextlib.closing(sqlite3.connect(self.path, timeout=_LOCK_SECONDS)) as database,
                database,
            ):
                database.execute("BEGIN IMMEDIATE")
                _prepare(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"The plan cache {self.path} cannot be used: {error}. Choose another file."
            ) from None


def is_whole(reply: str) -> bool:
    """Return whether a reply is neither blank, cut off nor garbled."""
    return bool(reply.strip()) and not isinstance(reply, CutOff | Garbled)


def _key(identity: Sequence[object], question: Question) -> bytes:
    return hashlib.sha256(json.dumps([identity, question]).encode()).digest()


def _decode(stored: bytes | None) -> str:
    try:
        reply = json.loads((stored or b"").decode("ascii"))
    except (ValueError, RecursionError):
        return ""
    return reply if isinstance(reply, str) else ""


def _prepare(database: sqlite3.Connection) -> None:
    marks = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
    application, version, schema = database.execute(marks).fetchone()
    if not schema:
        database.execute("CREATE TABLE replies (key BLOB PRIMARY KEY, reply TEXT) WITHOUT ROWID")
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {_FORMAT}")
    elif (application, version) != (_APPLICATION, _FORMAT):
        raise sqlite3.DatabaseError(f"it is not a plan cache of format {_FORMAT}")
