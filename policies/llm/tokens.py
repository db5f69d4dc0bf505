"""Turn prompts and replies into tokens, in the same way for training and for use."""

import datetime
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jinja2
import torch

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.questions import Prompt, as_messages

Ids: TypeAlias = list[int]

# A template that wrote today's date would give other replies, and other samples, every day.
_DATE, _TODAY = datetime.datetime(2024, 7, 26), re.compile(r"""strftime_now\( ?(["'])(.*?)\1 ?\)""")
_SOME_REPLY = {"role": "assistant", "content": "REPLY"}
# T5's positions are relative, so it reads far more than its tokenizer says.
_T5_TOKENIZER_LIMIT, _T5_CONTEXT = 512, 2048


class Tokens:
    """A model's tokenizer, with its chat template, its end of reply and its context length."""

    def __init__(self, tokenizer: Any, config: Any, generation: Any) -> None:
        self._tokenizer = tokenizer
        self._is_causal = not config.is_encoder_decoder
        self._is_chat = self._is_causal and bool(tokenizer.chat_template)
        decoder = config.get_text_config(decoder=True)
        self.context: int = getattr(decoder, "max_position_embeddings", tokenizer.model_max_length)
        if config.model_type == "t5" and self.context == _T5_TOKENIZER_LIMIT:
            self.context = _T5_CONTEXT
        start = generation.decoder_start_token_id
        self.start: int = generation.bos_token_id if start is None else start
        """The first token of an encoder-decoder's reply."""
        ends = generation.eos_token_id
        self.ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self.end = self._end_of_turn()
        self.unknown = {tokenizer.unk_token_id} - {None} - self.ends
        """The token that stands for any character outside the vocabulary, if there is one."""
        self._checked_roles: set[tuple[str, ...]] = set()
        # The same options come up again and again, and a prompt is counted after it is read.
        self.reply = functools.lru_cache(maxsize=20_000)(self._reply)
        self.encode = functools.lru_cache(maxsize=1024)(self._prompt)

    def prompt(self, prompt: Prompt) -> Ids:
        """Return what the model reads before it replies, if that fits its context."""
        ids = self.encode(prompt)
        self._check_length(len(ids) + self._is_causal, "prompt", prompt)
        return ids

    def _prompt(self, prompt: Prompt) -> Ids:
        messages = as_messages(prompt)
        if self._is_chat:
            self._check_no_turn_is_dropped(tuple(message["role"] for message in messages))
            return self._encode(self._before_reply(messages), special=False)
        text = "\n".join(message["content"] for message in messages)
        return self._encode(text + "\n" * self._is_causal, special=True)

    def _reply(self, text: str) -> Ids:
        """Return what the model writes to give this reply, its end included."""
        return [*self._encode(text, special=False), self.end]

    def pair(self, prompt: Prompt, reply: str) -> tuple[Ids, Ids]:
        """Return the tokens of a prompt and a reply that fit the context together."""
        read, written = self.prompt(prompt), self.reply(reply)
        self._check_length(len(written) + len(read) * self._is_causal, "sample", prompt)
        return read, written

    def room(self, prompt: Ids) -> int:
        """Return how many tokens can be written after a prompt."""
        return self.context - len(prompt) * self._is_causal

    def text(self, ids: Ids) -> str:
        """Return the text of a written reply."""
        return self._tokenizer.decode(ids, skip_special_tokens=True).strip()

    def _encode(self, text: str, special: bool) -> Ids:
        return self._tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]

    def _render(self, messages: list[dict[str, str]], open_reply: bool) -> str:
        template = self._tokenizer.get_chat_template()
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                chat_template=_TODAY.sub(lambda call: repr(_DATE.strftime(call[2])), template),
                tokenize=False,
                add_generation_prompt=open_reply,
                enable_thinking=False,
                thinking=False,
            )
        except jinja2.TemplateError as error:
            raise InputError(f"The model's chat template refuses these turns: {error}") from error

    def _before_reply(self, messages: list[dict[str, str]]) -> str:
        """Return a conversation's text up to the first word of the answer, past any thinking."""
        text = self._render(messages, open_reply=True)
        if text.rstrip().endswith("<think>"):
            return f"{text}\n</think>\n\n"
        # Some templates put an empty thinking block or a channel's name before a finished reply.
        finished = self._render([*messages, _SOME_REPLY], open_reply=False).rpartition("REPLY")[0]
        return finished if finished.startswith(text) and finished[len(text) :].strip() else text

    def _check_no_turn_is_dropped(self, roles: tuple[str, ...]) -> None:
        """Some chat templates leave out a role that they do not know, or all but the last turn."""
        if roles in self._checked_roles:
            return
        marked = [{"role": role, "content": f"TURN{i}END"} for i, role in enumerate(roles)]
        text = self._render(marked, open_reply=True)
        for message in marked:
            if message["content"] not in text:
                raise InputError(
                    f"The model's chat template leaves out a {quote(message['role'])} turn. "
                    "Put its text into the last turn of the user, or use another model."
                )
        self._checked_roles.add(roles)

    def _end_of_turn(self) -> int:
        """Some chat models end a turn with another token than the one that ends a text."""
        if self._is_chat:
            text = self._render([*as_messages("?"), _SOME_REPLY], open_reply=False)
            after_reply = text.rpartition("REPLY")[2]
            for token in self._encode(after_reply, special=False):
                if token in self._tokenizer.added_tokens_decoder:
                    self.ends.add(token)
                    return token
        return self._tokenizer.eos_token_id

    def _check_length(self, length: int, what: str, text: Prompt) -> None:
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


def by_length(
    lengths: Sequence[int], max_tokens: int, max_rows: float = math.inf, pass_cost: int = 64
) -> Iterator[list[int]]:
    """Group indices so that little is padded, and no padded group exceeds ``max_tokens``.

    Args:
        pass_cost: The tokens of padding that take as long as one more pass through the model.

    >>> list(by_length([30, 200, 28, 29], max_tokens=1000))
    [[2, 3, 0], [1]]
    >>> list(by_length([30, 200, 28, 29], max_tokens=1000, pass_cost=600))
    [[2, 3, 0, 1]]
    """
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = lengths[index] * (len(group) + 1)
        padding = lengths[index] * len(group) - sum(lengths[i] for i in group)
        is_wasteful = padding > max(pass_cost, padded // 8)
        if group and (padded > max_tokens or len(group) >= max_rows or is_wasteful):
            yield group
            group = []
        group.append(index)
    if group:
        yield group
