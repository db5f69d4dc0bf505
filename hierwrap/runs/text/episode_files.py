"""Reading the episodes that datasets and evaluations store."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError
from hierwrap.runs.records import check_format, read_records

MAX_STEPS = 10_000

T = TypeVar("T")
_adapter: Callable[[type], Any] = functools.cache(pydantic.TypeAdapter)


def read_episodes(path: Path) -> Iterator[Episode]:
    """Yield the episodes of an ``episodes.jsonl``."""
    return (read_episode(record, place) for place, record in read_records(path))


def read_episode(record: Any, place: str) -> Episode:
    check_format(record, place)
    if not isinstance(steps := record.get("steps"), list) or len(steps) > MAX_STEPS:
        raise InputError(f"{place}: 'steps' must be a list of at most {MAX_STEPS} steps.")
    return validate(Episode, record, place)


def validate(kind: type[T], record: Any, place: str) -> T:
    """Return a record as a dataclass or model, or say where it does not fit."""
    try:
        return _adapter(kind).validate_python(record)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        raise InputError(f"{place}: {'.'.join(map(str, error['loc']))}: {error['msg']}.") from None
