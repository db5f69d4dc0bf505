"""What the readers of other projects' files share: keys in any spelling, and stated outcomes."""

import math
import re
from collections import Counter
from collections.abc import Collection
from typing import Any, TypeVar

import pydantic

from hierwrap.core.errors import InputError, quote

Record = dict[str, Any]
Notes = Counter[str]
"""How often an import dropped something, or had to do without it, by a phrase that says what."""

SUCCESS_KEYS = ("success", "is_success", "won", "solved", "succeeded")
ORIGIN_KEYS = ("task_name", "variation")

# Maps other spellings of a key to the *plain* key, which is the only one that the readers know.
_SYNONYMS = {
    "actions": "action",
    "conversation": "conversations",
    "dones": "done",
    "final_reward": "reward",
    "final_score": "score",
    "high_level_goal": "subtask",
    "issuccess": "is_success",
    "messages": "conversations",
    "next_observation": "next_obs",
    "next_observations": "next_obs",
    "observation": "obs",
    "observations": "obs",
    "rewards": "reward",
    "scores": "score",
    "subgoal": "subtask",
    "subgoals": "subtask",
    "subtasks": "subtask",
    "total_reward": "reward",
    "variation_id": "variation",
    "variation_idx": "variation",
}
_FLAG = pydantic.TypeAdapter(bool)
_NUMBER = pydantic.TypeAdapter(pydantic.FiniteFloat)

T = TypeVar("T")


def with_plain_keys(record: object) -> Record:
    """Return a copy of a JSON object in which each key has its plain spelling.

    >>> with_plain_keys({"Next Obs": ["Ok."], "High-level Goal": ["go"]})
    {'next_obs': ['Ok.'], 'subtask': ['go']}
    """
    if not isinstance(record, dict):
        raise InputError(f"an episode must be an object, not {quote(record)}.")
    fields: Record = {}
    for spelling, value in record.items():
        key = re.sub(r"[\s_-]+", "_", spelling.strip().lower())
        key = _SYNONYMS.get(key, key)
        if fields.get(key) is None:
            fields[key] = value
        elif value is not None and value != fields[key]:
            raise InputError(f"{quote(spelling)} is a second {key!r}, and differs. Remove one.")
    return fields


def count_unread_keys(fields: Record, read: Collection[str], notes: Notes) -> None:
    """Note each key of a record that has a value, and is missing from the keys in ``read``."""
    for key, value in fields.items():
        if key not in read and value is not None:
            notes[f"values of {quote(key)}, which is not read"] += 1


def stated_success(fields: Record) -> bool | None:
    """Return whether a record calls itself a success, or ``None`` if it does not say."""
    flags = [
        _read(_FLAG, fields[key], key, "true or false")
        for key in SUCCESS_KEYS
        if fields.get(key) is not None
    ]
    return all(flags) if flags else None


def read_number(value: object, key: str) -> float:
    """Return a value as a finite number. ``key`` names it in an error."""
    return _read(_NUMBER, value, key, "a number")


def points_of(score: float) -> int:
    """Return a score of -1 to 1 as points up to 100. Only a score of 1, a success, gives 100.

    >>> points_of(0.5), points_of(0.996), points_of(sum([0.1] * 10))
    (50, 99, 100)
    """
    if math.isclose(score, 1, abs_tol=1e-6):
        return 100
    return min(round(100 * score), 99)


def _read(adapter: pydantic.TypeAdapter[T], value: object, key: str, wanted: str) -> T:
    try:
        return adapter.validate_python(value)
    except pydantic.ValidationError:
        raise InputError(f"{key!r} holds {quote(value)}, which is not {wanted}.") from None
