"""Turns other projects' layouts into one record for each episode, in Glider's per-episode keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

import pydantic

from hierwrap.core.errors import InputError

Record = dict[str, Any]
Observations = Mapping[tuple[str, ...], list[str]]
"""What followed each of some actions, by the observation before them and those actions."""

_INSTRUCTION = re.compile(r"\AYou\sare\sa\s.*\n")
_PLANNER_OBSERVATION = re.compile(r"Group action: ?\[(.*?)\]\.? Current observation: (.*)", re.S)
_QUOTED = re.compile(r"'((?:[^'\\]|\\.)*)'|\"((?:[^\"\\]|\\.)*)\"")
_FLAG = re.compile(r";\s*(?:true|false)\s*\Z", re.IGNORECASE)


class PlannerColumns(pydantic.BaseModel):
    """A file of ``high_data``: an entry for each episode, and in it one for each subgoal."""

    task_description: list[str]
    subtask: list[list[str]]
    obs: list[list[str]]
    reward: list[list[pydantic.FiniteFloat]]
    done: list[list[bool]]


class ExecutorColumns(pydantic.BaseModel):
    """A file of ``low_data``: an entry for each subgoal, and in it one for each step."""

    obs: list[list[str]]
    action: list[list[str]]


class _Turn(pydantic.BaseModel):
    speaker: str = pydantic.Field(alias="from")
    value: str


class Chat(pydantic.BaseModel):
    conversations: list[_Turn]
    reward: float = pydantic.Field(1.0, ge=-1, le=1)


def observations_in(files: Iterable[ExecutorColumns]) -> Observations:
    found = {}
    for columns in files:
        for observations, actions in zip(columns.obs, columns.action, strict=False):
            if len(observations) == len(actions) + 1:
                first, *rest = (text.removeprefix("Obs:").strip() for text in observations)
                found[first, *(_FLAG.sub("", action).strip() for action in actions)] = rest
    return found


def from_columns(columns: PlannerColumns, known: Observations) -> Iterator[Record]:
    """The planner's file lists the actions. What it omits between them is looked up, or blank."""
    if len({len(column) for _, column in columns}) > 1:
        raise InputError("its keys must all hold one entry for each episode.")
    rows = zip(*(column for _, column in columns), strict=True)
    for number, (description, subgoals, texts, rewards, done) in enumerate(rows, 1):
        parts = [part for text in texts if (part := _PLANNER_OBSERVATION.match(text))]
        if not 0 < len(subgoals) == len(rewards) == len(done) == len(parts) - 1:
            raise InputError(
                f"episode {number} needs a 'reward' and a 'done' for each subtask, and one more "
                "'obs' of the form 'Group action: [...]. Current observation: ...'."
            )
        seen = [part[2].strip() for part in parts]
        groups = [[(a or b).strip() for a, b in _QUOTED.findall(part[1])] for part in parts[1:]]
        totals = [0.0, *(max(-1.0, min(total, 1.0)) for total in accumulate(rewards))]
        # Points that a task starts with are in no reward, so a solved one can sum to less.
        totals[-1] = 1.0 if done[-1] and rewards[-1] > 0 else totals[-1]
        after, scores = [], []
        for i, actions in enumerate(groups):
            between = known.get((seen[i], *actions), [""] * len(actions))[:-1]
            after += [*between, seen[i + 1]]
            scores += [*[totals[i]] * len(between), totals[i + 1]]
        task = _INSTRUCTION.sub("", description)
        yield _record(task, groups, seen[0], after, scores) | {"subtask": subgoals}


def from_chat(chat: Chat) -> Record:
    """The turn before the first ``Action:`` is the task. Only the last step has a score."""
    turns = [turn.value for turn in chat.conversations]
    acting = [
        index
        for index, turn in enumerate(chat.conversations)
        if index and turn.speaker in ("gpt", "assistant") and "Action:" in turn.value
    ]
    if not acting:
        raise InputError("'conversations' has no turn from 'gpt' with an 'Action:'.")
    actions = [turns[index].rpartition("Action:")[2] for index in acting]
    after = [[*turns, ""][index + 1].removeprefix("Observation:") for index in acting]
    scores = [0.0] * (len(actions) - 1) + [chat.reward]
    return _record(turns[acting[0] - 1], actions, "", after, scores)


def _record(
    task: str, actions: list[Any], first: str, after: list[str], scores: list[float]
) -> Record:
    texts = {"obs": [first, *after[:-1]], "next_obs": after}
    return {"task_description": task, "action": actions, "score": scores, **texts}
