"""What a model is asked, in the hashable form that the caches use as keys."""

from collections.abc import Sequence
from typing import TypeAlias

from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm import Conversation

Turns: TypeAlias = tuple[tuple[str, str], ...]  # (role, content)
Prompt: TypeAlias = str | Turns  # a string is one turn of the user
Question: TypeAlias = tuple[Prompt, tuple[str, ...]]  # a prompt, and its options if it has any


def as_turns(conversation: Conversation) -> Turns:
    """Return the (role, content) pairs of a list of messages, after checking its form."""
    if isinstance(conversation, list | tuple) and all(map(_is_message, conversation)):
        return tuple((message["role"], message["content"]) for message in conversation)
    raise InputError(
        "A conversation must be a list of messages, each with the strings 'role' and 'content' "
        f"and nothing else, not {quote(conversation)}."
    )


def as_prompt(conversation: Conversation) -> Prompt:
    """Return a conversation's turns, or just the text if it is one turn of the user.

    >>> as_prompt([{"role": "user", "content": "Where to?"}])
    'Where to?'
    """
    match turns := as_turns(conversation):
        case ():
            raise InputError("A conversation needs at least one message.")
        case (("user", text),):
            return text
    return turns


def as_messages(prompt: Prompt) -> list[dict[str, str]]:
    turns = (("user", prompt),) if isinstance(prompt, str) else prompt
    return [{"role": role, "content": content} for role, content in turns]


def rotations(question: Question, count: int) -> list[Question]:
    """Return a question with its options, and their list in the prompt, in up to ``count`` orders.

    >>> rotations(("Pick one of a; b.", ("a", "b")), 3)
    [('Pick one of a; b.', ('a', 'b')), ('Pick one of b; a.', ('b', 'a'))]
    """
    prompt, options = question
    listed, rotated = "; ".join(options), list[Question]()
    for shift in sorted({k * len(options) // count for k in range(count)}):
        order = options[shift:] + options[:shift]
        messages = [
            message | {"content": message["content"].replace(listed, "; ".join(order))}
            for message in as_messages(prompt)
        ]
        rotated.append((as_prompt(messages), order))
    return rotated


def as_texts(texts: Sequence[str], what: str) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"The {what} must be a list of strings, not {quote(texts)}.")
    return tuple(texts)


def _is_message(message: object) -> bool:
    match message:
        case {"role": str(), "content": str(), **others}:
            return not others
    return False
