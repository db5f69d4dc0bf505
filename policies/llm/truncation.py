"""Finds out whether a server read the whole prompt.

Ollama drops what does not fit its context, and answers as if nothing had happened. The only sign
is its count of the prompt's tokens. We lack its tokenizer, so a doubtful count is tested. The
prompt is sent again with a few more words, and if the count does not rise, the context is full.
"""

import re
from collections.abc import Callable
from typing import TypeAlias

from hierwrap.core.errors import PlannerError

Messages: TypeAlias = list[dict[str, str]]

_PIECE = re.compile(r"[a-zA-Z]{1,12}|\d{1,3}|\S")
"""About one token: a word, a short number, or any other character."""
_EXTRA_WORDS = 16
_SMALLEST_CONTEXT = 128
_LONG_PROMPT = 2000
_CONTEXT_STEP = 256


class TruncationCheck:
    """Checks the prompts that are sent to one model."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._longest_whole = 0
        """The size of the longest prompt that a test has shown to fit."""

    def check(self, messages: Messages, read: int, count: Callable[[Messages], int | None]) -> None:
        """Raise a `PlannerError` if the server left out part of the messages.

        Args:
            read: The tokens that the server says it read, or 0 if it does not say.
            count: Sends other messages and returns that number for them, or ``None`` if the
                server refuses them.
        """
        text = " ".join(message["content"] for message in messages)
        size = len(_PIECE.findall(text))
        # A tiny count for a short prompt is a placeholder, as no context is that small.
        if not read or (read < _SMALLEST_CONTEXT and size < _LONG_PROMPT):
            return
        words = len(text.split())
        if _is_context_size(read):
            if read < words / 2:
                raise self._error(read, words)
        elif read >= size or size <= self._longest_whole:
            return
        longer = count(_lengthened(messages))
        # A server that refuses a prompt for its length does not cut prompts in silence.
        if longer and longer < read + _EXTRA_WORDS / 2:
            raise self._error(read, words)
        self._longest_whole = max(self._longest_whole, size)

    def _error(self, read: int, words: int) -> PlannerError:
        return PlannerError(
            f"The server read only {read:,} tokens of a prompt of {words:,} words, so the context "
            f"size of {self._model} there is too small, at about {read} tokens. Raise it (in "
            "Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx in a Modelfile), or shorten the prompt."
        )


def _is_context_size(tokens: int) -> bool:
    """Return whether a count is within a few special tokens of a round number, such as 2,048."""
    nearest = round(tokens / _CONTEXT_STEP) * _CONTEXT_STEP
    return nearest > 0 and abs(tokens - nearest) <= 4


def _lengthened(messages: Messages) -> Messages:
    """Add words at the start of the oldest turn, which is the first part that a server drops."""
    longer = [dict(message) for message in messages]
    oldest = next((message for message in longer if message["role"] != "system"), longer[0])
    oldest["content"] = "filler " * _EXTRA_WORDS + oldest["content"]
    return longer
