"""Reads the episode files of other projects, such as Multi², Glider, ETO and AgentGym.

There are three layouts. `foreign_chats` and `foreign_layouts` turn chats and column-wise files into
the third, which has one record for each episode, and this module turns that into an `Episode`.

A record's *place* is its ``FILE:LINE``, for error messages. ``subtask`` is these files' word for a
subgoal. A *cut* pairs a subgoal with the number of steps that have been taken when it ends.

Column-wise files come in two kinds. The planner's, in ``high_data``, give the episodes. The
executor's, in ``low_data``, add the observations within each subgoal. ``notes`` is a counter whose
keys are remarks for the user, such as "hidden files, not read".
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, groupby
from pathlib import Path
from types import UnionType
from typing import Any

from hierwrap.core.episodes import UNKNOWN_VARIATION, Cut, Episode, Step
from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text
from hierwrap.runs.text import foreign_chats as chats
from hierwrap.runs.text import foreign_layouts as layouts
from hierwrap.runs.text.episode_files import MAX_STEPS, validate
from hierwrap.runs.text.foreign_records import (
    ORIGIN_KEYS,
    SUCCESS_KEYS,
    Notes,
    Record,
    count_unread_keys,
    points_of,
    read_number,
    stated_success,
    with_plain_keys,
)

MAX_FILE_BYTES = 256 * 2**20

_SUFFIXES = (".json", ".jsonl", ".ndjson")
# No file says which action gave the first observation. Stored datasets have this one.
_OPENING_ACTION = "look around"
# Matches what lies around the objects of a JSON list or of JSON Lines, such as "[\n" or ",\n".
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_KIND_NAMES: dict[object, str] = {str: "a string", bool: "true or false"}
_STEP_KEYS = ("action", "obs", "next_obs", "score", "subtask", "group_action", "expert")
# "reward" and "done" follow from the scores.
_EPISODE_KEYS = ("task_description", "reward", "done", *_STEP_KEYS, *SUCCESS_KEYS, *ORIGIN_KEYS)


def read_foreign(paths: Iterable[Path], notes: Notes | None = None) -> Iterator[Episode]:
    """Yield the episodes in files and folders. They may lack a variation, and subgoals.

    Args:
        notes: Counts all that is dropped, or that the files leave open.
    """
    notes = Notes() if notes is None else notes
    files = source_files(paths, notes)
    # An episode may need the executor's steps from any file, so those are all gathered first.
    executor_steps = layouts.ExecutorSteps()
    episode_files = []
    for file in files:
        records = []
        for place, record in _records(file):
            with errors_about(place):
                fields = with_plain_keys(record)
            if layouts.is_executor_file(fields):
                columns = validate(layouts.ExecutorColumns, fields, place)
                with errors_about(place):
                    executor_steps.add(columns, notes)
            else:
                records.append((place, fields))
        episode_files.append(records)
    if not any(episode_files):
        raise InputError(f"{files[0]} holds an executor's steps alone. Add its high_data folder.")
    for records in episode_files:
        yield from _episodes(records, executor_steps, notes)
    executor_steps.count_unused(notes)


def source_files(paths: Iterable[Path], notes: Notes) -> list[Path]:
    """Return the files that the paths name or hold, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = [path] if path.is_file() else _files_in(path, notes)
        for file in found:
            files.setdefault(file.resolve(), file)
    if not files:
        raise InputError("There is nothing to import. Give a file or a folder.")
    return list(files.values())


def _files_in(folder: Path, notes: Notes) -> list[Path]:
    files = []
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        # Hidden folders hold copies, such as those of .ipynb_checkpoints.
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if is_hidden:
            notes["hidden files, not read"] += 1
        elif file.suffix.lower() in _SUFFIXES:
            files.append(file)
        else:
            notes[f"files that end in {quote(file.suffix)}, not read"] += 1
    if not files:
        raise InputError(
            f"{folder} is neither a file nor a folder with .json files. Check the path."
        )
    return files


def _records(path: Path) -> Iterator[tuple[str, object]]:
    """Yield ``(place, record)`` pairs from a file of one object, a list or JSON Lines."""
    with errors_about(path):
        text = read_text(path, MAX_FILE_BYTES)
    decoder = json.JSONDecoder()
    # These are the latest record's line, and its offsets in the text.
    line = 1
    start = 0
    end = 0
    while _skip_between(text, end) < len(text):
        following = _skip_between(text, end)
        line += text.count("\n", start, following)
        start = following
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from None
        except (ValueError, RecursionError):
            raise InputError(f"{path}:{line}: a value is too long or too deeply nested.") from None
        yield f"{path}:{line}", record
    if end == 0:
        raise InputError(f"{path} holds no episode.")
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        raise InputError(f"{path}:{line}: the list is cut off after this episode.")


def _skip_between(text: str, at: int) -> int:
    """Return the offset of the next record, past any spaces, commas and brackets."""
    match = _BETWEEN_RECORDS.match(text, at)
    return match.end() if match else at


def _episodes(
    records: list[tuple[str, Record]], executor_steps: layouts.ExecutorSteps, notes: Notes
) -> Iterator[Episode]:
    """Yield the episodes of one file's records, whichever layout each has."""
    # The scale is the score that a success has in this file's chats, either 1 or 100.
    scale = chats.scale_of(fields for _, fields in records if chats.is_chat(fields))
    for place, fields in records:
        rows: Iterable[Record] = [fields]
        if layouts.is_planner_file(fields) and not chats.is_chat(fields):
            columns = validate(layouts.PlannerColumns, fields, place)
            count_unread_keys(fields, layouts.PlannerColumns.model_fields, notes)
            rows = layouts.from_columns(columns, executor_steps)
        with errors_about(place):
            if chats.is_chat(fields):
                rows = [chats.from_chat(fields, scale, notes)]
            episodes = [_episode(row, notes) for row in rows]
        yield from episodes


def _episode(fields: Record, notes: Notes) -> Episode:
    """Return the episode of a record that has a list for each of its steps' fields."""
    description = _description(fields)
    count_unread_keys(fields, _EPISODE_KEYS, notes)
    actions = [action.strip() for action in _column(fields, "action", str)]
    first = _column(fields, "obs", str, length=len(actions))[0]
    after = [text.strip() for text in _column(fields, "next_obs", str, length=len(actions))]
    notes["steps without an observation, left blank"] += after.count("")
    points = _points(fields, len(actions))
    by_expert = [True] * len(actions)
    if fields.get("expert") is not None:
        by_expert = _column(fields, "expert", bool, length=len(actions))
    columns = zip(actions, after, points, by_expert, strict=True)
    steps = tuple(
        Step(action, seen, score, expert=expert) for action, seen, score, expert in columns
    )

    # Where the first observation is the task, the live environment does not repeat it.
    start = Step(_OPENING_ACTION, "" if _tidy(first) == description else first.strip())
    # The kind says who played. A "noisy" episode has actions that no expert chose.
    kind = "imported" if all(by_expert) else "noisy"
    task, variation = _origin(fields)
    episode = Episode(task, variation, kind, description, start, steps)
    cuts = _cuts(fields, notes)
    return episode.labelled(cuts, source="file") if cuts else episode


def _description(fields: Record) -> str:
    if "role" in fields or "from" in fields:
        raise InputError("this is one turn. Put the turns of each episode under 'messages'.")
    if "task_description" not in fields:
        raise InputError(
            "an episode needs 'conversations', 'messages' or 'task_description', "
            f"but its keys are {quote(list(fields))}."
        )
    text = fields["task_description"]
    if not isinstance(text, str) or not _tidy(text):
        raise InputError(f"'task_description' must be a string that is not blank: {quote(text)}.")
    return _tidy(text)


def _tidy(task: str) -> str:
    """Return a task's description without surplus spaces or the label "Task Description:"."""
    lines = (" ".join(line.split()) for line in task.strip().splitlines())
    return "\n".join(lines).removeprefix("Task Description:").strip()


def _origin(fields: Record) -> tuple[str, int]:
    """Return the task and the variation, as far as the record names them."""
    task = fields.get("task_name") or ""
    if not isinstance(task, str):
        raise InputError(f"'task_name' must be a string, not {quote(task)}.")
    variation = fields.get("variation")
    if variation is None:
        return task.strip(), UNKNOWN_VARIATION
    digits = str(variation).removesuffix(".0")  # pandas writes 12.0 in a column that has gaps.
    if not re.fullmatch(r"[0-9]{1,18}", digits):  # 18 digits always fit in a 64-bit integer.
        raise InputError(f"'variation' must be a whole number from 0, not {quote(variation)}.")
    return task.strip(), int(digits)


def _points(fields: Record, length: int) -> list[int]:
    """Return the score after each step, up to 100. A stated outcome decides the last one."""
    written = _column(fields, "score", int | float | str, length)
    scores = [read_number(value, "score") for value in written]
    if not all(-1 <= score <= 1 + 1e-6 for score in scores):
        raise InputError("'score' must lie between -1 and 1. Scale it so that a success has 1.")
    points = [points_of(score) for score in scores]
    success = stated_success(fields)
    if success is False:
        points[-1] = min(points[-1], 99)
    elif success and points[-1] > 0:
        points[-1] = 100
    return points


def _column(
    fields: Record, key: str, kind: type | UnionType, length: int | None = None
) -> list[Any]:
    """Return the values under a key as a flat list, though they may be grouped by subgoal.

    Args:
        kind: The type that every value must have.
        length: The number of actions, if there must be one value for each.
    """
    listed = fields.get(key)
    if not isinstance(listed, list) or not listed:
        raise InputError(f"{key!r} must be a list that is not empty, but is {quote(listed)}.")
    values = []
    for entry in listed:
        values += entry if isinstance(entry, list) else [entry]
    wrong = [value for value in values if not isinstance(value, kind)]
    if wrong:
        wanted = _KIND_NAMES.get(kind, "a number")
        raise InputError(f"{key!r} holds {quote(wrong[0])}, which is not {wanted}.")
    if length is None and not 0 < len(values) <= MAX_STEPS:
        raise InputError(f"{key!r} must have 1 to {MAX_STEPS} entries, not {len(values)}.")
    if length is not None and len(values) != length:
        raise InputError(f"{key!r} has {len(values)} entries, but there are {length} actions.")
    return values


def _cuts(fields: Record, notes: Notes) -> list[Cut]:
    """Return where the record's subgoals end, or an empty list if it does not say.

    A record may give a subgoal for each group of actions, for the whole episode, or for each step.
    """
    labels = fields.get("subtask")
    if not labels:
        return []
    listed = [labels] if isinstance(labels, str) else _column(fields, "subtask", str)
    subgoals = [subgoal.strip() for subgoal in listed]
    if not all(subgoals):
        raise InputError("'subtask' has a subgoal that is blank.")
    actions = _column(fields, "action", str)
    groups = fields.get("group_action") or fields["action"]
    is_grouped = groups != actions
    if is_grouped:
        _check_groups(groups, actions)
        if len(groups) == len(subgoals):
            ends = accumulate(len(group) for group in groups)
            return list(zip(ends, subgoals, strict=True))
        if len(subgoals) != len(actions):
            raise InputError(
                f"'subtask' has {len(subgoals)} entries for {len(groups)} action groups."
            )
    if len(subgoals) == 1:
        return [(len(actions), subgoals[0])]
    if len(subgoals) == len(actions):
        return _cuts_of_labelled_steps(subgoals)
    notes["episodes whose subgoals are not tied to actions, cut afresh"] += 1
    return []


def _check_groups(groups: object, actions: list[str]) -> None:
    misgrouped = InputError(
        "'group_action' must hold the actions, in order, in a list per subgoal."
    )
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise misgrouped
    if list(chain.from_iterable(groups)) != actions:
        raise misgrouped
    if not all(groups):
        raise InputError("'subtask' has a subgoal that has no action.")


def _cuts_of_labelled_steps(labels: list[str]) -> list[Cut]:
    """End a subgoal wherever the next step has another label."""
    cuts = []
    end = 0
    for subgoal, steps in groupby(labels):
        end += len(list(steps))
        cuts.append((end, subgoal))
    return cuts
