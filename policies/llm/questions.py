"""What a language model is asked, in a hashable form that the caches can use as a key.

Callers give strings or lists of chat messages. This module checks them and turns them into
tuples, and turns the tuples back into messages for a chat template or a server.
"""

from collections.abc import Sequence
from typing import TypeAlias

from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm import Conversation

Messages: TypeAlias = list[dict[str, str]]
"""Chat messages, oldest first, each with a ``role`` and a ``content``."""

Turns: TypeAlias = tuple[tuple[str, str], ...]
"""A conversation as (role, content) pairs."""

Prompt: TypeAlias = str | Turns
"""A conversation, or the text of a single turn of the user."""

Question: TypeAlias = tuple[Prompt, tuple[str, ...]]
"""A prompt and the options to choose from. With no options, the model writes freely."""


def as_turns(conversation: Conversation) -> Turns:
    """Return the (role, content) pairs of a list of messages, after checking its form.

    >>> as_turns([{"role": "user", "content": "Where to?"}])
    (('user', 'Where to?'),)
    """
    is_list = isinstance(conversation, list | tuple)
    if not is_list or not all(_is_message(message) for message in conversation):
        raise InputError(
            "A conversation must be a list of messages, each with the strings 'role' and 'content' "
            f"and nothing else, not {quote(conversation)}."
        )
    return tuple((message["role"], message["content"]) for message in conversation)


def as_prompt(conversation: Conversation) -> Prompt:
    """Return a conversation's turns, or just the text if it is one turn of the user.

    A string and the equivalent conversation therefore share one entry in a cache.

    >>> as_prompt([{"role": "user", "content": "Where to?"}])
    'Where to?'
    """
    turns = as_turns(conversation)
    if not turns:
        raise InputError("A conversation needs at least one message.")
    first_role, first_content = turns[0]
    if len(turns) == 1 and first_role == "user":
        return first_content
    return turns


def as_messages(prompt: Prompt) -> Messages:
    """Return a prompt as a new list of chat messages.

    >>> as_messages("Where to?")
    [{'role': 'user', 'content': 'Where to?'}]
    """
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    return [{"role": role, "content": content} for role, content in prompt]


def as_plain_text(prompt: Prompt) -> str:
    """Return the contents of a prompt's turns, one after another, without their roles."""
    return "\n".join(message["content"] for message in as_messages(prompt))


def as_texts(texts: Sequence[str], name: str) -> tuple[str, ...]:
    """Return a list of strings as a tuple. Refuse anything else, calling it ``name``."""
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"The {name} must be a list of strings, not {quote(texts)}.")
    return tuple(texts)


def rotations(question: Question, count: int) -> list[Question]:
    """Return up to ``count`` copies of a question, with evenly spaced rotations of its options.

    Where the prompt lists the options, that list is rotated too. A vote over the copies cancels
    a model's preference for a position in the list.

    >>> rotations(("Pick one of a; b.", ("a", "b")), 3)
    [('Pick one of a; b.', ('a', 'b')), ('Pick one of b; a.', ('b', 'a'))]
    """
    prompt, options = question
    listed = "; ".join(options)
    # The set drops the repeated shifts that arise where there are fewer options than copies.
    shifts = {copy * len(options) // count for copy in range(count)}
    questions: list[Question] = []
    for shift in sorted(shifts):
        rotated = options[shift:] + options[:shift]
        messages = as_messages(prompt)
        for message in messages:
            message["content"] = message["content"].replace(listed, "; ".join(rotated))
        questions.append((as_prompt(messages), rotated))
    return questions


def _is_message(message: object) -> bool:
    match message:
        case {"role": str(), "content": str(), **other_keys}:
            return not other_keys
    return False
