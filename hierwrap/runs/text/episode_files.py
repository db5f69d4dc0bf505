"""Reading the episodes that datasets and evaluations store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError
from hierwrap.runs.records import check_format, read_records

MAX_STEPS = 10_000

_EPISODE = pydantic.TypeAdapter(Episode)


def read_episodes(path: Path) -> Iterator[Episode]:
    """Yield the episodes of an ``episodes.jsonl``."""
    return (read_episode(record, place) for place, record in read_records(path))


def read_episode(record: Any, place: str) -> Episode:
    check_format(record, place)
    if not isinstance(steps := record.get("steps"), list) or len(steps) > MAX_STEPS:
        raise InputError(f"{place}: 'steps' must be a list of at most {MAX_STEPS} steps.")
    try:
        return _EPISODE.validate_python(record)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        raise InputError(f"{place}: {'.'.join(map(str, error['loc']))}: {error['msg']}.") from None
