"""Reads the ``episodes.jsonl`` that datasets and evaluations store, and checks each record."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from hierwrap.core.episodes import STORED_EXTRAS, Episode
from hierwrap.core.errors import InputError
from hierwrap.runs.records import check_format, read_records

MAX_STEPS = 10_000
"""The most steps in a stored or an imported episode."""

_DATASET_KEYS = ("task", "variation", "kind", "description", "subgoal_source", "metrics")

T = TypeVar("T")
_type_adapter: Callable[[type], pydantic.TypeAdapter[Any]] = functools.cache(pydantic.TypeAdapter)


def read_episodes(path: Path) -> Iterator[Episode]:
    """Yield the episodes of an ``episodes.jsonl``."""
    for place, record in read_records(path):
        yield read_episode(record, place)


def read_episode(record: Any, place: str) -> Episode:
    """Return the episode of one parsed line. ``place`` names the line in an error."""
    check_format(record, place)
    steps = record.get("steps")
    if not isinstance(steps, list) or len(steps) > MAX_STEPS:
        raise InputError(f"{place}: 'steps' must be a list of at most {MAX_STEPS} steps.")
    fields = {key: record[key] for key in _DATASET_KEYS if key in record}
    fields["steps"] = [_with_extras(step) for step in steps]
    if "start" in record:
        fields["start"] = _with_extras(record["start"])
    return validate(Episode, fields, place)


def validate(kind: type[T], record: object, place: str) -> T:
    """Return a record as a dataclass or a pydantic model, or say where it does not fit."""
    try:
        return _type_adapter(kind).validate_python(record)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        # A file has a column for each extra, so the path to one leaves out "extras".
        path = ".".join(str(part) for part in error["loc"] if part != "extras")
        raise InputError(f"{place}: {path}: {error['msg']}.") from None


def _with_extras(step: object) -> object:
    """Gather a stored step's extra columns under ``extras``, where `Step` keeps them.

    The extras are the texts ``look`` and ``inventory`` from the step's info. A file has "" for one
    that the environment did not give.
    """
    if not isinstance(step, dict):
        return step  # Validation refuses it.
    extras = {key: step[key] for key in STORED_EXTRAS if step.get(key, "") != ""}
    return {**step, "extras": extras}
