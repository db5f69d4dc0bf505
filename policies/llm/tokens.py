"""Turn prompts and replies into tokens, in the same way for training and for use."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch

from hierwrap.core.errors import InputError, quote

Ids: TypeAlias = list[int]


class Tokens:
    """A model's tokenizer, with its chat template, its end of reply and its context length."""

    def __init__(self, tokenizer: Any, config: Any, generation: Any) -> None:
        self._tokenizer = tokenizer
        self._is_causal = not config.is_encoder_decoder
        self.context: int = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        ends = generation.eos_token_id
        self.ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self.end = self._end_of_turn()
        # The same options come up again and again.
        self.reply = functools.lru_cache(maxsize=20_000)(self._reply)

    def prompt(self, text: str) -> Ids:
        """Return what the model reads before it replies."""
        if self._is_causal and self._tokenizer.chat_template:
            ids = self._encode(self._chat(text), special=False)
        else:
            ids = self._encode(text + "\n" if self._is_causal else text, special=True)
        self._check_length(len(ids) + self._is_causal, "prompt", text)
        return ids

    def _reply(self, text: str) -> Ids:
        """Return what the model writes to give this reply, its end included."""
        return [*self._encode(text, special=False), self.end]

    def pair(self, prompt: str, reply: str) -> tuple[Ids, Ids]:
        """Return the tokens of a prompt and a reply that fit the context together."""
        read, written = self.prompt(prompt), self.reply(reply)
        self._check_length(len(written) + len(read) * self._is_causal, "sample", prompt + reply)
        return read, written

    def room(self, prompt: Ids) -> int:
        """Return how many tokens can be written after a prompt."""
        return self.context - len(prompt) * self._is_causal

    def text(self, ids: Ids) -> str:
        """Return the text of a written reply."""
        return self._tokenizer.decode(ids, skip_special_tokens=True).strip()

    def _encode(self, text: str, special: bool) -> Ids:
        return self._tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]

    def _chat(self, prompt: str, reply: str | None = None) -> str:
        turns = [{"role": "user", "content": prompt}]
        if reply is not None:
            turns.append({"role": "assistant", "content": reply})
        return self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=reply is None
        )

    def _end_of_turn(self) -> int:
        """Some chat models end a turn with another token than the one that ends a text."""
        if self._is_causal and self._tokenizer.chat_template:
            after_reply = self._chat("?", "REPLY").rpartition("REPLY")[2]
            for token in self._encode(after_reply, special=False):
                if token in self._tokenizer.added_tokens_decoder:
                    self.ends.add(token)
                    return token
        return self._tokenizer.eos_token_id

    def _check_length(self, length: int, what: str, text: str) -> None:
        if length > self.context:
            raise InputError(
                f"The {what} {quote(text)} needs {length} tokens, but the model's context holds "
                f"{self.context}. Shorten it, or use a model with a longer context."
            )


def pad(
    rows: Sequence[Ids], device: torch.device, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return rows of tokens as one tensor, and the mask that is true where they are real."""
    ids = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(row, dtype=torch.long) for row in rows],
        batch_first=True,
        padding_value=-1,
        padding_side="left" if left else "right",
    ).to(device)
    return ids.clamp(min=0), ids >= 0


def by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Group indices so that little is padded, and no padded group exceeds ``max_tokens``.

    >>> list(by_length([30, 200, 28, 29], max_tokens=1000))
    [[2, 3, 0], [1]]
    """
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = lengths[index] * (len(group) + 1)
        padding = lengths[index] * len(group) - sum(lengths[i] for i in group)
        # One more pass through the model costs about as much as this many tokens of padding.
        if group and (padded > max_tokens or padding > max(64, padded // 8)):
            yield group
            group = []
        group.append(index)
    if group:
        yield group
