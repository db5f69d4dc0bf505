"""Refuses text that a tokenizer loses, wherever the loss would change an outcome.

Flan-T5's tokenizer, for one, has a single unknown token for ``<``, ``{``, ``^`` and all of Chinese,
and reads a new line as a space. Nothing here changes a token, as trained adapters depend on them.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.questions import Prompt, as_messages

if TYPE_CHECKING:
    from hierwrap.policies.llm.tokens import Ids, Tokens

_ADVICE = "Use words for what it loses, or a model with a byte-level tokenizer, such as SmolLM2."
_MAX_SEEN = 4096


def check_reply(tokens: "Tokens", reply: str) -> None:
    """Refuse a reply that the model could not write back."""
    written = tokens.text(tokens.reply(reply)[:-1])
    if _single_spaced(written) != _single_spaced(reply):
        change = _contrast(reply, written, "into")
        raise InputError(f"The tokenizer cannot write this reply: it turns {change}. {_ADVICE}")


def check_options(tokens: "Tokens", options: Sequence[str]) -> None:
    """Refuse options that have the same tokens, of which the model would always take the first."""
    by_tokens: dict[tuple[int, ...], str] = {}
    for option in options:
        other = by_tokens.setdefault(tuple(tokens.reply(option)), option)
        if other != option and _single_spaced(other) != _single_spaced(option):
            raise _indistinguishable("options", other, option)


def check_lessons(pairs: Sequence[tuple[str, str]], prompt_ids: Sequence["Ids"]) -> None:
    """Refuse prompts that have the same tokens but are taught different replies."""
    replies: dict[str, set[str]] = defaultdict(set)
    for prompt, reply in pairs:
        replies[prompt.strip()].add(reply)
    by_tokens: dict[tuple[int, ...], str] = {}
    for (prompt, _), ids in zip(pairs, prompt_ids, strict=True):
        other = by_tokens.setdefault(tuple(ids), prompt.strip())
        if replies[other] != replies[prompt.strip()]:
            raise _indistinguishable("prompts with different replies", other, prompt.strip())


class SeenPrompts:
    """The latest prompts of one model, to notice two that it cannot tell apart."""

    def __init__(self) -> None:
        self._by_tokens: dict[int, str] = {}

    def add(self, tokens: "Tokens", prompt: Prompt) -> None:
        """Refuse a prompt with the tokens of an earlier one, unless only their spacing differs."""
        if len(self._by_tokens) >= _MAX_SEEN:
            self._by_tokens.clear()
        text = "\n".join(message["content"] for message in as_messages(prompt))
        other = self._by_tokens.setdefault(hash(tuple(tokens.encode(prompt))), text)
        if other != text and other.split() != text.split():
            raise _indistinguishable("prompts", other, text)


def _single_spaced(text: str) -> str:
    return re.sub(r"[^\S\n]+", " ", text.strip())


def _indistinguishable(what: str, first: str, second: str) -> InputError:
    return InputError(
        f"The model's tokenizer cannot tell two {what} apart: "
        f"{_contrast(first, second, 'and')}. {_ADVICE}"
    )


def _contrast(first: str, second: str, joint: str) -> str:
    """Quote two texts from shortly before their first difference."""
    pairs = zip(first, second, strict=False)
    shared = list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = max(len(shared) - 30, 0)
    return f"{quote(first[start:])} {joint} {quote(second[start:])}"
