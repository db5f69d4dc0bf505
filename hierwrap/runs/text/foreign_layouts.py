"""Turns Glider's and Multi²'s column-wise files into one record for each episode.

In those files each key holds a list with an entry for each episode or subgoal. The planner's files,
``high_data``, give the episodes. The executor's, ``low_data``, add what was seen within a subgoal.
``subtask`` is their word for a subgoal. A record has *plain keys* once `with_plain_keys` has given
each key its one spelling. ``notes`` counts what an import drops, by a phrase that says what it was.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

import pydantic

from hierwrap.core.errors import InputError
from hierwrap.runs.text.foreign_records import Notes, Record

# Matches a first line such as "You are a high-level planner. ...", which precedes the task.
_ROLE_PROMPT = re.compile(r"\A\s*You\s+are\s+a\s.*\n")
# Matches "Group action: ['open door', 'go out']. Current observation: You are outside."
_PLANNER_OBSERVATION = re.compile(
    r"\s*Group\s+action:\s*\[(.*?)\]\.?\s+Current\s+observation:(.*)", re.DOTALL
)
# Matches a Python string, 'open door' or "Bob's door". Each kind of quote has its own group.
_QUOTED = re.compile(r"'((?:[^'\\]|\\.)*)'|\"((?:[^\"\\]|\\.)*)\"")
# Matches an escape within such a string: \', \", \\, \n or \t.
_ESCAPED = re.compile(r"\\(['\"\\nt])")
# Matches the end of "open door; True", where the executor says whether its subgoal is done.
_FLAG = re.compile(r";\s*(?:true|false)\s*\Z", re.IGNORECASE)
# Multi² writes this where the environment says nothing before the first action.
_NO_OBSERVATION = "(start)"


class PlannerColumns(pydantic.BaseModel):
    """A file of ``high_data``: an entry for each episode, and in it one for each subgoal.

    A subgoal's ``score`` is the sum of the scores after each of its steps.
    """

    task_description: list[str]
    subtask: list[list[str]]
    obs: list[list[str]]
    reward: list[list[pydantic.FiniteFloat]]
    done: list[list[bool]]
    score: list[list[pydantic.FiniteFloat]] | None = None


class ExecutorColumns(pydantic.BaseModel):
    """A file of ``low_data``: an entry for each subgoal, and in it one for each step."""

    obs: list[list[str]]
    action: list[list[str]]


class ExecutorSteps:
    """The observations within subgoals, which only the executor's files hold.

    The files do not say which episode an entry belongs to. So an entry is found by a key of its
    first observation, its actions and its last observation.
    """

    def __init__(self) -> None:
        self._unused: dict[tuple[str, ...], deque[list[str]]] = defaultdict(deque)
        self._used: dict[tuple[str, ...], list[str]] = {}

    def add(self, columns: ExecutorColumns, notes: Notes) -> None:
        """Keep each subgoal's inner observations, by its first and last ones and its actions."""
        if len(columns.obs) != len(columns.action):
            raise InputError("'obs' and 'action' must both hold one entry for each subtask.")
        for texts, replies in zip(columns.obs, columns.action, strict=True):
            if not replies or len(texts) != len(replies) + 1:
                notes["executor entries without one more 'obs' than 'action', dropped"] += 1
                continue
            observations = [text.strip().removeprefix("Obs:").strip() for text in texts]
            actions = [_FLAG.sub("", reply).strip() for reply in replies]
            self._unused[observations[0], *actions, observations[-1]].append(observations[1:-1])

    def between(self, before: str, actions: Sequence[str], after: str) -> list[str]:
        """Return what followed each action but the last, or blanks if no file says.

        Entries that begin and end alike can differ within, so they are taken in the files' order.
        Once a key's entries are used up, the last one is given again.
        """
        key = (before, *actions, after)
        if self._unused.get(key):
            self._used[key] = self._unused[key].popleft()
        return self._used.get(key, [""] * (len(actions) - 1))

    def count_unused(self, notes: Notes) -> None:
        """Note the subgoals that no episode has asked for."""
        unused = sum(map(len, self._unused.values()))
        notes["executor entries that belong to no episode, dropped"] += unused


def is_planner_file(fields: Record) -> bool:
    """Return whether a record, with plain keys, has `PlannerColumns`."""
    return isinstance(fields.get("task_description"), list)


def is_executor_file(fields: Record) -> bool:
    """Return whether a record, with plain keys, has `ExecutorColumns`."""
    has_steps = "subtask" in fields and "action" in fields
    return has_steps and "task_description" not in fields and "next_obs" not in fields


def from_columns(columns: PlannerColumns, steps: ExecutorSteps) -> Iterator[Record]:
    """Yield each episode. The planner's file lists the actions, and what followed a subgoal."""
    lengths = {len(column) for _, column in columns if column is not None}
    if len(lengths) > 1:
        raise InputError("its keys must all hold one entry for each episode.")
    if not columns.task_description:
        raise InputError("it holds no episode.")
    for index in range(len(columns.task_description)):
        yield _episode_at(columns, index, steps)


def _episode_at(columns: PlannerColumns, index: int, steps: ExecutorSteps) -> Record:
    """Return the record of one episode, with an observation and a score for every step."""
    subgoals = columns.subtask[index]
    # Each match holds the actions of the subgoal that has just ended, and the observation after it.
    matches = [_PLANNER_OBSERVATION.match(text) for text in columns.obs[index]]
    parts = [match for match in matches if match]
    lengths = {len(subgoals), len(columns.reward[index]), len(columns.done[index]), len(parts) - 1}
    if not subgoals or len(lengths) > 1:
        raise InputError(
            f"episode {index + 1} needs a 'reward' and a 'done' for each subtask, and one more "
            "'obs' of the form 'Group action: [...]. Current observation: ...'."
        )
    seen = [part[2].strip() for part in parts]
    groups = [_listed_actions(part[1]) for part in parts[1:]]
    totals = [0.0, *_scores_after_subgoals(columns, index)]
    after = []
    scores = []
    for number, actions in enumerate(groups):
        between = steps.between(seen[number], actions, seen[number + 1])
        after += [*between, seen[number + 1]]
        # The file has a score only at each subgoal's end.
        scores += [totals[number]] * len(between)
        scores.append(totals[number + 1])
    first = "" if seen[0] == _NO_OBSERVATION else seen[0]
    return {
        "task_description": _ROLE_PROMPT.sub("", columns.task_description[index]),
        "subtask": subgoals,
        "action": groups,
        "obs": [first, *after[:-1]],
        "next_obs": after,
        "score": scores,
    }


def _scores_after_subgoals(columns: PlannerColumns, index: int) -> list[float]:
    """Return an episode's score after each subgoal, from -1 to 1.

    The limits 1.01 and 0.999 both stand for 1, with room for the rounding in a file.
    """
    rewards = columns.reward[index]
    totals = list(accumulate(rewards))
    if max(totals) > 1.01:
        raise InputError(
            f"the rewards of episode {index + 1} sum to {max(totals):g}. "
            "Scale them so that a success has 1."
        )
    totals = [max(-1.0, min(total, 1.0)) for total in totals]
    # Points that a task starts with are in no reward, so a solved one can sum to less than 1.
    ends_on_a_gain = columns.done[index][-1] and rewards[-1] > 0
    stated = columns.score[index] if columns.score else []
    falls_short = bool(stated) and stated[-1] < 0.999
    if ends_on_a_gain and not falls_short:
        totals[-1] = 1.0
    return totals


def _listed_actions(listing: str) -> list[str]:
    """Return the strings in a text such as ``'open door', 'go out'``."""
    quoted = [single or double for single, double in _QUOTED.findall(listing)]
    return [_ESCAPED.sub(_unescape, text).strip() for text in quoted]


def _unescape(match: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(match[1], match[1])
