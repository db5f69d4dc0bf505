"""Turns an imported chat into the record of one episode, which `importing` then reads.

ETO, AgentGym, AgentInstruct and ShareGPT list turns of ``from`` and ``value``. OpenAI's format
lists turns of ``role`` and ``content``.

A record has *plain keys* once `with_plain_keys` has given each key its one spelling. ``subtask`` is
these files' word for a subgoal. A turn is *masked* if the file says not to train on it. ``notes``
counts what the import dropped or assumed, by a phrase that says what. ``ORIGIN_KEYS`` are the keys
that name a chat's task and variation.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hierwrap.core.errors import InputError, quote
from hierwrap.runs.text.foreign_records import (
    ORIGIN_KEYS,
    SUCCESS_KEYS,
    Notes,
    Record,
    count_unread_keys,
    read_number,
    stated_success,
    with_plain_keys,
)

# The names that files give to the three kinds of speaker.
_AGENT = ("gpt", "assistant", "agent", "model", "ai", "bot", "chatgpt")
_ENVIRONMENT = ("human", "user", "environment", "env", "observation", "tool", "function")
_INSTRUCTIONS = ("system", "developer")
_SCORE_KEYS = ("score", "reward")
_OUTCOME_KEYS = (*_SCORE_KEYS, *SUCCESS_KEYS)
_NESTING_KEYS = ("meta", "metadata", "info", "extra_info")
_CHAT_KEYS = ("conversations", "task_description", "subtask", *_OUTCOME_KEYS, *ORIGIN_KEYS)
_TURN_KEYS = ("from", "role", "value", "content", "loss", "weight", "subtask", "reward")

# Matches "<action>go north</action>", from the last opening tag before the closing one.
_ACTION_TAG = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.IGNORECASE | re.DOTALL)
# A label at the start of a line is surer than one within a line, which a thought may mention.
_ACTION_LABELS = (
    # Matches "Action:", "act 3:" or "**Action:**" at the start of a line.
    re.compile(r"^[ \t*#]*(?:action|act)(?: \d+)?\**[ ]?:\**", re.IGNORECASE | re.MULTILINE),
    # Matches "Action:" or "ACTION 3:" anywhere.
    re.compile(r"(?:Action|ACTION)(?: \d+)?:"),
)
# Matches a new line that starts with "Observation:" or "Thought 2:", which ends an action.
_AFTER_ACTION = re.compile(r"\n(?:observation|thought)(?: \d+)?:", re.IGNORECASE)
# Matches "Thought:", "think 2:" or "<think>".
_THOUGHT = re.compile(r"\s*(?:(?:thought|think)(?: \d+)?:|<think>)", re.IGNORECASE)
# Matches "Observation:" or "Obs 2:" at the start of any line.
_OBSERVATION_LABEL = re.compile(r"^ *(?:observation|obs)(?: \d+)?:", re.IGNORECASE | re.MULTILINE)
# Matches "Observation:", "Obs 2:" or "Instruction:" at the start of the text.
_ANY_LABEL = re.compile(r"\A\s*(?:observation|obs|instruction)(?: \d+)?:", re.IGNORECASE)


@dataclass(frozen=True)
class _Turn:
    """One message of a chat.

    Attributes:
        action: The action in an agent's turn, or "".
        masked: Whether the file says not to train on the turn.
        fields: All of the turn's keys.
    """

    speaker: str
    text: str
    action: str
    masked: bool
    fields: Record

    @property
    def is_agent(self) -> bool:
        return self.speaker in _AGENT


def is_chat(fields: Record) -> bool:
    """Return whether a record, with plain keys, is a chat."""
    return "conversations" in fields


def scale_of(chats: Iterable[Record]) -> float:
    """Return the score of a success in a file of chats: 100 if any is 100 or -100, else 1."""
    for chat in chats:
        try:
            score = _stated_score(_with_nested_keys(chat))
        except InputError:
            continue  # It is reported with its line when the chat is read.
        if score is not None and abs(score) == 100:
            return 100.0
    return 1.0


def from_chat(chat: Record, scale: float, notes: Notes) -> Record:
    """Return a chat's episode, of which only the last step has a score.

    Args:
        chat: The record, with plain keys.
        scale: The score of a success in its file.
        notes: Counts what is dropped.
    """
    chat = _with_nested_keys(chat)
    count_unread_keys(chat, _CHAT_KEYS, notes)
    if not isinstance(chat["conversations"], list):
        raise InputError(f"the turns must be a list, not {quote(chat['conversations'])}.")
    turns = [_read_turn(turn, notes) for turn in chat["conversations"]]
    start = _first_turn_of_play(turns)
    task, first_observation = _opening(turns[:start], chat.get("task_description"), notes)
    acting, observations = _steps(turns[start:], notes)

    rewards = [turn.fields["reward"] for turn in turns if turn.fields.get("reward") is not None]
    if rewards and chat.get("reward") is None:
        chat["reward"] = rewards
    subgoals = [turn.fields.get("subtask") or "" for turn in acting]
    scores = [0.0] * len(acting)
    scores[-1] = _final_score(chat, scale, notes)
    return {
        "task_description": task,
        "action": [turn.action for turn in acting],
        "obs": [first_observation, *observations[:-1]],
        "next_obs": observations,
        "score": scores,
        "subtask": subgoals if any(subgoals) else chat.get("subtask"),
        "expert": [not turn.masked for turn in acting],
        **{key: chat.get(key) for key in ORIGIN_KEYS},
    }


def _with_nested_keys(chat: Record) -> Record:
    """Return a chat with the keys within ``metadata``, or a similar dict, moved to the top.

    ETO's rollouts keep their outcome in such a dict. A value that is at the top already stays.
    """
    lifted = dict(chat)
    for name in _NESTING_KEYS:
        if isinstance(chat.get(name), dict):
            for key, value in with_plain_keys(lifted.pop(name)).items():
                if lifted.get(key) is None:
                    lifted[key] = value
    return lifted


def _read_turn(turn: object, notes: Notes) -> _Turn:
    if not isinstance(turn, dict):
        raise InputError(f"a turn must have 'role' and 'content', but one is {quote(turn)}.")
    fields = with_plain_keys(turn)
    count_unread_keys(fields, _TURN_KEYS, notes)
    speaker = str(fields.get("from") or fields.get("role")).strip().lower()
    if speaker not in (*_AGENT, *_ENVIRONMENT, *_INSTRUCTIONS):
        raise InputError(
            f"a turn's 'from' or 'role' must be 'user', 'assistant' or 'system': {quote(turn)}."
        )
    if fields.get("tool_calls"):
        raise InputError("a turn has 'tool_calls'. Write each call as text, after 'Action:'.")
    # The second "value" lets an empty text through where the turn has no "content".
    text = _text_of(fields.get("value") or fields.get("content", fields.get("value")))
    action = _action_in(text) if speaker in _AGENT else ""
    masked = fields.get("loss") in (False, "false", "False") or fields.get("weight") == 0
    return _Turn(speaker, text, action, masked, fields)


def _text_of(content: object) -> str:
    """Return a turn's text, which OpenAI's format may split into parts."""
    match content:
        case str():
            return content.replace("\r\n", "\n")
        case list():
            return "\n".join(map(_text_of, content))
        case {"text": str(text)}:
            return _text_of(text)
    raise InputError(f"a turn's 'value' or 'content' must be text, not {quote(content)}.")


def _action_in(text: str) -> str:
    """Return the last action that a turn names, or "".

    >>> _action_in("THOUGHT: My next action: look.\\nACTION: go north")
    'go north'
    """
    tagged = _ACTION_TAG.findall(text)
    if tagged:
        return str(tagged[-1]).strip()
    for label in _ACTION_LABELS:
        parts = label.split(text)
        if len(parts) > 1:
            return _AFTER_ACTION.split(parts[-1])[0].strip()
    return ""


def _first_turn_of_play(turns: Sequence[_Turn]) -> int:
    """Return the index of the agent's first turn after the instructions and worked examples.

    A worked example is masked, and the agent's "OK" to the instructions has no action.
    """
    acting = [index for index, turn in enumerate(turns) if turn.action]
    if not acting:
        raise InputError("no turn of the assistant has an 'Action:' or an '<action>'.")
    unmasked = [index for index in acting if not turns[index].masked]
    start = unmasked[0] if unmasked else acting[0]
    # Play began earlier if the agent's turn before was a thought without an action, or a masked
    # action that the environment answered.
    # The speakers alternate, so the agent's previous turn is two turns back.
    while start >= 2 and turns[start - 2].is_agent:
        earlier = turns[start - 2]
        is_bare_thought = _THOUGHT.match(earlier.text) and not earlier.masked
        is_answered = earlier.action and _OBSERVATION_LABEL.match(turns[start - 1].text)
        if not is_bare_thought and not is_answered:
            break
        start -= 2
    return start


def _opening(turns: Sequence[_Turn], stated_task: object, notes: Notes) -> tuple[object, str]:
    """Return the task and the first observation, given the turns before the play."""
    texts = [turn.text for turn in turns]
    observation = ""
    if stated_task is not None:
        task = stated_task
        if texts and turns[-1].speaker in _ENVIRONMENT:
            observation = _without_label(texts.pop())
    elif not texts or turns[-1].is_agent:
        raise InputError("the first action has no turn before it that gives the task.")
    elif _OBSERVATION_LABEL.match(texts[-1]) and len(texts) > 1 and not turns[-2].is_agent:
        # The task and the observation each have a turn.
        observation = _without_label(texts.pop())
        task = _without_label(texts.pop())
    else:
        # One turn holds the task, and perhaps an observation after a label.
        task, *rest = _OBSERVATION_LABEL.split(_without_label(texts.pop()), maxsplit=1)
        observation = "".join(rest)
    notes["turns of instructions or examples before the task, dropped"] += len(texts)
    return task, observation


def _steps(turns: Sequence[_Turn], notes: Notes) -> tuple[list[_Turn], list[str]]:
    """Return the turns that hold an action, and what the environment said after each."""
    acting = []
    answers: list[list[str]] = []
    is_answering = False
    for turn in turns:
        if turn.action:
            acting.append(turn)
            answers.append([])
            is_answering = True
        elif turn.is_agent:
            notes["turns of the assistant without an action, dropped"] += 1
            is_answering = False
        elif is_answering and turn.speaker in _ENVIRONMENT:
            answers[-1].append(_without_label(turn.text))
        else:
            notes["turns that answer no action, dropped"] += 1
    return acting, ["\n".join(texts) for texts in answers]


def _without_label(text: str) -> str:
    return _ANY_LABEL.sub("", text).strip()


def _stated_score(chat: Record) -> float | None:
    """Return the final score. A list holds the score after each step, or each step's reward."""
    for key in _SCORE_KEYS:
        value = chat.get(key)
        if value is not None and value != []:
            listed = value if isinstance(value, list) else [value]
            numbers = [read_number(number, key) for number in listed]
            # Rounding removes float error, so that rewards such as 0.1 can add up to exactly 1.
            return numbers[-1] if key == "score" else round(sum(numbers), 9)
    return None


def _final_score(chat: Record, scale: float, notes: Notes) -> float:
    """Return the score from -1 to 1, where only a success has 1."""
    score = _stated_score(chat)
    success = stated_success(chat)
    if score is None and success is None:
        if any(key in chat for key in _OUTCOME_KEYS):
            notes["chats whose outcome is null, taken as failed"] += 1
            return 0.0
        notes["chats that state no outcome, taken as solved"] += 1
        return 1.0
    if score is None:
        return 1.0 if success else 0.0
    if success and score > 0:
        return 1.0
    if abs(score) > scale:
        raise InputError(
            f"the score is {score:g}, and the file does not show what a success scores. "
            "Scale the scores so that a success has 1."
        )
    if success:
        # Some evaluation scripts write "success" whenever the episode has ended.
        notes["chats marked as a success that scored nothing, taken as failed"] += 1
    if success is False:
        return min(score / scale, 0.99)  # a stated failure must not get a success's score
    return score / scale
