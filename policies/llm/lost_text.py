"""Refuses text that a tokenizer loses, wherever the loss would change an outcome.

Flan-T5's tokenizer, for one, has a single unknown token for ``<``, ``{``, ``^`` and all of Chinese,
and reads a new line as a space. Such a loss matters in four places, and each has a check here:

- a reply that the model is trained to write (`check_reply`);
- options that the model must tell apart (`check_options`);
- training prompts that have different replies (`check_training_prompts`);
- prompts that the model is asked while it plays (`SeenPrompts`).

No check changes a token, because trained adapters depend on the exact tokens.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.questions import Prompt, as_plain_text

if TYPE_CHECKING:
    from hierwrap.policies.llm.tokens import Ids, Tokens

_ADVICE = "Use words for what it loses, or a model with a byte-level tokenizer, such as SmolLM2."
_MAX_SEEN_PROMPTS = 4096
_CHARACTERS_BEFORE_DIFFERENCE = 30


def check_reply(tokens: "Tokens", reply: str) -> None:
    """Refuse a reply that encoding and decoding would change in more than its spacing."""
    ids_without_end = tokens.reply(reply)[:-1]
    decoded = tokens.text(ids_without_end)
    if _single_spaced(decoded) != _single_spaced(reply):
        before, after = _quote_difference(reply, decoded)
        raise InputError(
            f"The tokenizer cannot write this reply: it turns {before} into {after}. {_ADVICE}"
        )


def check_options(tokens: "Tokens", options: Sequence[str]) -> None:
    """Refuse options that have the same tokens, of which the model would always take the first."""
    first_with_tokens: dict[tuple[int, ...], str] = {}
    for option in options:
        first = first_with_tokens.setdefault(tuple(tokens.reply(option)), option)
        if first != option and _single_spaced(first) != _single_spaced(option):
            raise _indistinguishable("options", first, option)


def check_training_prompts(pairs: Sequence[tuple[str, str]], prompt_ids: Sequence["Ids"]) -> None:
    """Refuse training prompts that have the same tokens but different replies.

    Args:
        pairs: The (prompt, reply) pairs to train on.
        prompt_ids: The tokens of each pair's prompt.
    """
    replies_to: dict[str, set[str]] = defaultdict(set)
    for prompt, reply in pairs:
        replies_to[prompt.strip()].add(reply)

    prompts = [prompt.strip() for prompt, _ in pairs]
    first_with_tokens: dict[tuple[int, ...], str] = {}
    for prompt, ids in zip(prompts, prompt_ids, strict=True):
        first = first_with_tokens.setdefault(tuple(ids), prompt)
        if replies_to[first] != replies_to[prompt]:
            raise _indistinguishable("prompts with different replies", first, prompt)


class SeenPrompts:
    """The latest prompts of one model, kept to notice two that the model cannot tell apart."""

    def __init__(self) -> None:
        self._text_by_token_hash: dict[int, str] = {}

    def add(self, tokens: "Tokens", prompt: Prompt) -> None:
        """Refuse a prompt with the tokens of an earlier one, unless only their spacing differs."""
        if len(self._text_by_token_hash) >= _MAX_SEEN_PROMPTS:
            self._text_by_token_hash.clear()
        text = as_plain_text(prompt)
        token_hash = hash(tuple(tokens.encode(prompt)))
        earlier = self._text_by_token_hash.setdefault(token_hash, text)
        if earlier != text and earlier.split() != text.split():
            raise _indistinguishable("prompts", earlier, text)


def _single_spaced(text: str) -> str:
    """Replace each run of spaces or tabs by one space. Line breaks stay."""
    return re.sub(r"[^\S\n]+", " ", text.strip())  # "go \t north" becomes "go north"


def _indistinguishable(kind: str, first: str, second: str) -> InputError:
    """Return the error for two texts with equal tokens. ``kind`` names them, as in "options"."""
    first, second = _quote_difference(first, second)
    return InputError(
        f"The model's tokenizer cannot tell two {kind} apart: {first} and {second}. {_ADVICE}"
    )


def _quote_difference(first: str, second: str) -> tuple[str, str]:
    """Quote two texts from shortly before their first difference."""
    shared = 0
    while shared < min(len(first), len(second)) and first[shared] == second[shared]:
        shared += 1
    start = max(shared - _CHARACTERS_BEFORE_DIFFERENCE, 0)
    return quote(first[start:]), quote(second[start:])
