"""Reading episode files that were written for Multi², Glider or ETO."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from hierwrap.core.episodes import Cut, Episode, Step
from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text
from hierwrap.runs.text import foreign_layouts as layouts
from hierwrap.runs.text.episode_files import MAX_STEPS, validate

MAX_FILE_BYTES = 256 * 2**20

_SUFFIXES = (".json", ".jsonl")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def read_foreign(paths: Iterable[Path]) -> Iterator[Episode]:
    """Yield the episodes in files and folders. They have no variation, and may lack subgoals."""
    files = [*chain.from_iterable(map(_files, paths))]
    records = [found for file in files for found in _records(file)]
    known = layouts.observations_in(
        validate(layouts.ExecutorColumns, record, place)
        for place, record in records
        if _is_executor_file(record)
    )
    if not (records := [found for found in records if not _is_executor_file(found[1])]):
        raise InputError(f"{files[0]} holds an executor's steps alone. Add its high_data folder.")
    for place, record in records:
        rows: Iterable[Any] = [record]
        if isinstance(record, dict) and "conversations" in record:
            rows = map(layouts.from_chat, [validate(layouts.Chat, record, place)])
        elif isinstance(record, dict) and isinstance(record.get("task_description"), list):
            rows = layouts.from_columns(validate(layouts.PlannerColumns, record, place), known)
        with errors_about(place):
            episodes = list(map(_episode, rows))
        yield from episodes


def _is_executor_file(record: Any) -> bool:
    keys = record.keys() if isinstance(record, dict) else ()
    return "subtask" in keys and "action" in keys and "task_description" not in keys


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = (file for file in path.rglob("[!.]*") if file.suffix.lower() in _SUFFIXES)
    if not (files := sorted(filter(Path.is_file, found))):
        raise InputError(f"{path} is neither a file nor a folder with .json files. Check the path.")
    return files


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each record with its first line, from one object, a list of them or JSON Lines."""
    with errors_about(path):
        text, decoder = read_text(path, MAX_FILE_BYTES), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while (following := _skip_between(text, end)) < len(text):
        line, start = line + text.count("\n", start, following), following
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from None
        except (ValueError, RecursionError):
            raise InputError(f"{path}:{line}: a value is too long or too deeply nested.") from None
        yield f"{path}:{line}", record
    if not end:
        raise InputError(f"{path} holds no episode.")
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        raise InputError(f"{path}:{line}: the list is cut off after this episode.")


def _skip_between(text: str, at: int) -> int:
    match = _BETWEEN_RECORDS.match(text, at)
    return match.end() if match else at


def _episode(record: Any) -> Episode:
    if not isinstance(record, dict):
        raise InputError(f"an episode must be an object, not {quote(record)}.")
    # Multi² writes "Next Obs" for Glider's "next_obs".
    fields = {re.sub(r"[ -]", "_", key.strip().lower()): value for key, value in record.items()}
    if not isinstance(description := fields.get("task_description"), str):
        raise InputError("'task_description' must be a string.")
    actions = _column(fields, "action", str)
    before, after = (_column(fields, key, str, len(actions)) for key in ("obs", "next_obs"))
    scores = _column(fields, "score", int | float, len(actions))
    if not all(-1 <= score <= 1 for score in scores):
        raise InputError("'score' must lie between -1 and 1. Divide it by 100.")
    points = [round(100 * score) for score in scores]
    steps = tuple(map(Step, map(str.strip, actions), map(str.strip, after), points))
    lines = (" ".join(line.split()) for line in description.strip().splitlines())
    description = "\n".join(lines).removeprefix("Task Description:").strip()
    start = Step("look around", before[0].strip())
    episode = Episode("", -1, "imported", description, start, steps)
    cuts = _cuts(fields, actions)
    return episode.labelled(cuts, "file") if cuts else episode


def _column(fields: dict[str, Any], key: str, kind: Any, length: int | None = None) -> list[Any]:
    """Return a list's values, which may be grouped by subgoal."""
    if not isinstance(listed := fields.get(key), list) or not listed:
        raise InputError(f"{key!r} must be a list that is not empty, but is {quote(listed)}.")
    values = list(chain.from_iterable(v if isinstance(v, list) else [v] for v in listed))
    if wrong := [value for value in values if not isinstance(value, kind)]:
        wanted = "a string" if kind is str else "a number"
        raise InputError(f"{key!r} holds {quote(wrong[0])}, which is not {wanted}.")
    if length is None and not 0 < len(values) <= MAX_STEPS:
        raise InputError(f"{key!r} must have 1 to {MAX_STEPS} entries, not {len(values)}.")
    if length is not None and len(values) != length:
        raise InputError(f"{key!r} has {len(values)} entries, but there are {length} actions.")
    return values


def _cuts(fields: dict[str, Any], actions: list[str]) -> list[Cut]:
    """Return where the file's subgoals end; nothing, if it does not say."""
    key = "subtask" if "subtask" in fields else "high_level_goal"
    if not fields.get(key):
        return []
    subgoals = [subgoal.strip() for subgoal in _column(fields, key, str)]
    groups = fields.get("group_action") or fields["action"]
    if groups == actions:
        return [(len(actions), subgoals[0])] if len(subgoals) == 1 else []
    grouped = isinstance(groups, list) and all(isinstance(group, list) for group in groups)
    if not grouped or list(chain.from_iterable(groups)) != actions:
        raise InputError("'group_action' must hold the actions, in order, in a list per subgoal.")
    if not all(groups) or not all(subgoals):
        raise InputError(f"{key!r} has a subgoal that is blank, or has no action.")
    if len(groups) != len(subgoals):
        raise InputError(f"{key!r} has {len(subgoals)} entries for {len(groups)} action groups.")
    return list(zip(accumulate(map(len, groups)), subgoals, strict=True))
