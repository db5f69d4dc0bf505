"""Turns prompts and replies into token ids, in the same way for training and for inference.

`Tokens` hides what differs between models: whether there is a chat template, which token ends a
reply, and whether the prompt and the reply share one context. `pad` and `by_length` make batches.
"""

import datetime
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import jinja2
import torch
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.questions import Messages, Prompt, as_messages, as_plain_text

Ids: TypeAlias = list[int]

# A template that wrote today's date would give other replies, and other samples, every day.
_FIXED_DATE = datetime.datetime(2024, 7, 26)
_CALL_FOR_TODAY = re.compile(r"""strftime_now\( ?(["'])(?P<format>.*?)\1 ?\)""")
"""Matches a chat template's call for the date, such as ``strftime_now("%d %b %Y")``."""

_MARKER = "REPLY"
_MARKED_REPLY = {"role": "assistant", "content": _MARKER}
"""Rendering this message shows what a chat template writes before and after a reply."""

# T5's positions are relative, so it reads far more than its tokenizer says.
_T5_TOKENIZER_LIMIT = 512
_T5_CONTEXT = 2048


class Tokens:
    """A model's tokenizer, with its chat template, its end-of-reply token and its context length.

    Attributes:
        context: The most tokens that the model reads.
        start: The first token of an encoder-decoder's reply.
        end: The token that ends a reply in training.
        ends: All tokens that end a reply in decoding.
        unknown: The token for characters outside the vocabulary, as a set that may be empty.
        encode: Returns a prompt's ids, whatever its length. Cached, so do not change the result.
        reply: Returns a reply's ids, with ``end`` last. Cached, so do not change the result.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        config: PreTrainedConfig,
        generation: GenerationConfig,
    ) -> None:
        self._tokenizer = tokenizer
        self._is_causal = not config.is_encoder_decoder
        self._is_chat = self._is_causal and bool(tokenizer.chat_template)
        self._checked_roles: set[tuple[str, ...]] = set()
        self.context = _context_length(tokenizer, config)

        self.start: int = generation.decoder_start_token_id
        if self.start is None:
            self.start = generation.bos_token_id
        self.end = self._end_of_turn()
        configured_ends = generation.eos_token_id
        if not isinstance(configured_ends, list):
            configured_ends = [configured_ends]
        self.ends = {self.end, tokenizer.eos_token_id, *configured_ends} - {None}
        self.unknown = {tokenizer.unk_token_id} - {None} - self.ends

        # The same options come up again and again, and a prompt is counted after it is read.
        self.reply = functools.lru_cache(maxsize=20_000)(self._encode_reply)
        self.encode = functools.lru_cache(maxsize=1024)(self._encode_prompt)

    def prompt(self, prompt: Prompt) -> Ids:
        """Return a prompt's ids. Refuse a prompt that leaves no room for a reply."""
        ids = self.encode(prompt)
        # A causal model's reply, of at least one token, shares the context with the prompt.
        needed = len(ids) + 1 if self._is_causal else len(ids)
        self._check_length(needed, "prompt", prompt)
        return ids

    def pair(self, prompt: Prompt, reply: str) -> tuple[Ids, Ids]:
        """Return the ids of a prompt and of its reply. Refuse a pair that exceeds the context."""
        prompt_ids = self.prompt(prompt)
        reply_ids = self.reply(reply)
        self._check_length(self._context_taken(prompt_ids) + len(reply_ids), "sample", prompt)
        return prompt_ids, reply_ids

    def room(self, prompt: Ids) -> int:
        """Return how many tokens can be written after a prompt."""
        return self.context - self._context_taken(prompt)

    def text(self, ids: Ids) -> str:
        """Return the text of a written reply."""
        return self._tokenizer.decode(ids, skip_special_tokens=True).strip()

    def _context_taken(self, prompt: Ids) -> int:
        """Return how many tokens of the reply's context a prompt uses up.

        An encoder-decoder's prompt goes to the encoder, and so uses none.
        """
        return len(prompt) if self._is_causal else 0

    def _encode_prompt(self, prompt: Prompt) -> Ids:
        if self._is_chat:
            messages = as_messages(prompt)
            self._check_no_turn_is_dropped(tuple(message["role"] for message in messages))
            return self._tokenize(self._text_before_reply(messages), add_special_tokens=False)
        text = as_plain_text(prompt)
        if self._is_causal:
            text += "\n"
        return self._tokenize(text, add_special_tokens=True)

    def _encode_reply(self, text: str) -> Ids:
        return [*self._tokenize(text, add_special_tokens=False), self.end]

    def _tokenize(self, text: str, add_special_tokens: bool) -> Ids:
        encoded = self._tokenizer(text, add_special_tokens=add_special_tokens, verbose=False)
        return encoded["input_ids"]

    def _render(self, messages: Messages, add_generation_prompt: bool) -> str:
        """Apply the chat template, with thinking turned off and a fixed date."""
        template = _CALL_FOR_TODAY.sub(_fixed_date_literal, self._tokenizer.get_chat_template())
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                chat_template=template,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                enable_thinking=False,
                thinking=False,
            )
        except jinja2.TemplateError as error:
            raise InputError(f"The model's chat template refuses these turns: {error}") from error

    def _text_before_reply(self, messages: Messages) -> str:
        """Return a conversation's text up to the first word of the answer, past any thinking."""
        opened = self._render(messages, add_generation_prompt=True)
        # A template that opens a thinking block anyway gets it closed, so the answer comes next.
        if opened.rstrip().endswith("<think>"):
            return f"{opened}\n</think>\n\n"
        # Some templates put an empty thinking block or a channel's name before a finished reply.
        finished = self._render([*messages, _MARKED_REPLY], add_generation_prompt=False)
        before_reply = finished.rpartition(_MARKER)[0]
        if before_reply.startswith(opened) and before_reply.removeprefix(opened).strip():
            return before_reply
        return opened

    def _end_of_turn(self) -> int:
        """Return the token that ends a reply.

        Some chat models end a turn with another token than the one that ends a text. So this is
        the first added token that the template writes after a reply, if it writes any.
        """
        if self._is_chat:
            finished = self._render([*as_messages("?"), _MARKED_REPLY], add_generation_prompt=False)
            after_reply = finished.rpartition(_MARKER)[2]
            for token in self._tokenize(after_reply, add_special_tokens=False):
                if token in self._tokenizer.added_tokens_decoder:
                    return token
        return self._tokenizer.eos_token_id

    def _check_no_turn_is_dropped(self, roles: tuple[str, ...]) -> None:
        """Refuse a conversation with these roles if the chat template would leave out a turn.

        Some templates leave out a role that they do not know, or keep only the last turn.
        """
        if roles in self._checked_roles:
            return
        marked = [{"role": role, "content": f"TURN{i}END"} for i, role in enumerate(roles)]
        text = self._render(marked, add_generation_prompt=True)
        for message in marked:
            if message["content"] not in text:
                raise InputError(
                    f"The model's chat template leaves out a {quote(message['role'])} turn. "
                    "Put its text into the last turn of the user, or use another model."
                )
        self._checked_roles.add(roles)

    def _check_length(self, length: int, kind: str, prompt: Prompt) -> None:
        if length > self.context:
            raise InputError(
                f"The {kind} {quote(prompt)} needs {length} tokens, but the model's context holds "
                f"{self.context}. Shorten it, or use a model with a longer context."
            )


def _context_length(tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> int:
    decoder_config = config.get_text_config(decoder=True)
    length = getattr(decoder_config, "max_position_embeddings", tokenizer.model_max_length)
    if config.model_type == "t5" and length == _T5_TOKENIZER_LIMIT:
        return _T5_CONTEXT
    return length


def _fixed_date_literal(call: re.Match[str]) -> str:
    """Return the Jinja string that replaces a template's call of ``strftime_now``."""
    return repr(_FIXED_DATE.strftime(call["format"]))


def pad(
    rows: Sequence[Ids], device: torch.device, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ids padded with 0, and a mask that is false at padding: both ``[rows, longest]``.

    >>> ids, mask = pad([[7], [8, 9]], torch.device("cpu"))
    >>> ids.tolist(), mask.tolist()
    ([[7, 0], [8, 9]], [[True, False], [True, True]])
    """
    padded = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(row, dtype=torch.long) for row in rows],
        batch_first=True,
        padding_value=-1,
        padding_side="left" if left else "right",
    ).to(device)
    return padded.clamp(min=0), padded >= 0


def by_length(
    lengths: Sequence[int], max_tokens: int, max_rows: float = math.inf, pass_cost: int = 64
) -> Iterator[list[int]]:
    """Yield batches of indices into ``lengths``, shortest first, so that little is padded.

    Args:
        lengths: The number of tokens in each sequence.
        max_tokens: The most tokens in a padded batch. A longer sequence gets a batch to itself.
        max_rows: The most sequences in a batch.
        pass_cost: The tokens of padding that take as long as one more pass through the model.

    >>> list(by_length([30, 200, 28, 29], max_tokens=1000))
    [[2, 3, 0], [1]]
    >>> list(by_length([30, 200, 28, 29], max_tokens=1000, pass_cost=600))
    [[2, 3, 0, 1]]
    """
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: lengths[index]):
        # The sizes that the batch would have with this sequence, which is its longest.
        padded_tokens = lengths[index] * (len(batch) + 1)
        real_tokens = lengths[index] + sum(lengths[member] for member in batch)
        padding = padded_tokens - real_tokens
        # Padding is tolerated up to the cost of one more pass, or up to an eighth of the batch.
        is_wasteful = padding > max(pass_cost, padded_tokens // 8)
        is_full = padded_tokens > max_tokens or len(batch) >= max_rows
        if batch and (is_full or is_wasteful):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
