"""Batched decoding with a key-value cache."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.tokens import Ids, by_length, pad

Noise: TypeAlias = Callable[[tuple[int, ...]], np.ndarray]  # added to log-probabilities

BATCH_TOKENS = 4096


class Continuation:
    """Prompts that the model has read, with its ``logits`` for the next token of each."""

    def __init__(self, backbone: Backbone, prompts: Sequence[Ids]) -> None:
        self._model = backbone.model
        self._cache = None
        self._encoded: torch.Tensor | None = None
        if backbone.is_causal:
            self._read(prompts, backbone.device)
        else:
            ids, self._mask = pad(prompts, backbone.device)
            self._encoded = self._model.get_encoder()(input_ids=ids, attention_mask=self._mask)[0]
            start = torch.full_like(ids[:, :1], self._model.config.decoder_start_token_id)
            self.logits = self._run(start)[:, -1]

    def extend(self, ids: torch.Tensor) -> torch.Tensor:
        """Append tokens to every row, and return the logits after each of them."""
        if self._encoded is None:
            self._mask = torch.cat([self._mask, torch.ones_like(ids, dtype=torch.bool)], dim=1)
        logits = self._run(ids)
        self.logits = logits[:, -1]
        return logits

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows only. One that is named twice branches."""
        index = torch.tensor(rows, device=self._mask.device)
        self._cache.reorder_cache(index)  # type: ignore[attr-defined]
        self._mask, self.logits = self._mask[index], self.logits[index]
        if self._encoded is not None:
            self._encoded = self._encoded[index]

    def branch(self, rows: Sequence[int]) -> "Continuation":
        """Return a continuation of these rows, and leave this one as it is."""
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        other.keep(rows)
        return other

    def _read(self, prompts: Sequence[Ids], device: torch.device) -> None:
        """Let a causal model read the prompts, and their common beginning only once."""
        # The padding then lies inside a row, where a sliding window would count it.
        windowed = getattr(self._model.config, "sliding_window", None)
        shared = 0 if windowed or len(prompts) == 1 else _shared_length(prompts)
        ids, mask = pad([prompt[shared:] for prompt in prompts], device, left=True)
        if shared:
            beginning, self._mask = pad([prompts[0][:shared]], device)
            self.logits = self._run(beginning, logits_to_keep=1)[:, -1]
            self.keep([0] * len(prompts))
            mask = torch.cat([self._mask, mask], dim=1)
        self._mask = mask
        self.logits = self._run(ids, logits_to_keep=1)[:, -1]

    def _run(self, ids: torch.Tensor, **inputs: object) -> torch.Tensor:
        if self._encoded is None:
            positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
            inputs |= {"input_ids": ids, "position_ids": positions[:, -ids.shape[1] :]}
        else:
            inputs |= {"decoder_input_ids": ids, "encoder_outputs": (self._encoded,)}
        output = self._model(**inputs, attention_mask=self._mask, cache=self._cache, use_cache=True)
        self._cache = output.cache
        return output.logits


@torch.no_grad()
def generate(
    backbone: Backbone, prompts: Sequence[str], noise: Noise, max_tokens: int
) -> list[str]:
    """Return the reply that the model writes to each prompt."""
    read = [backbone.tokens.prompt(prompt) for prompt in prompts]
    replies: dict[int, Ids] = {}
    for group in by_length([len(ids) for ids in read], BATCH_TOKENS):
        written = _generate_batch(backbone, [read[i] for i in group], noise, max_tokens)
        replies.update(zip(group, written, strict=True))
    return [backbone.tokens.text(replies[i]) for i in range(len(prompts))]


def _shared_length(prompts: Sequence[Ids]) -> int:
    """Count the first tokens that all prompts share, leaving each at least one of its own."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda tokens: len(set(tokens)) == 1, columns))


def _generate_batch(
    backbone: Backbone, prompts: list[Ids], noise: Noise, max_tokens: int
) -> list[Ids]:
    continuation = Continuation(backbone, prompts)
    limits = [min(max_tokens, backbone.tokens.room(prompt)) for prompt in prompts]
    replies: list[Ids] = [[] for _ in prompts]
    writing = list(range(len(prompts)))
    while True:
        logits = continuation.logits
        tokens = (logits + torch.from_numpy(noise(logits.shape)).to(logits)).argmax(dim=-1)
        unfinished = []
        for row, (i, token) in enumerate(zip(writing, tokens.tolist(), strict=True)):
            if token not in backbone.tokens.ends:
                replies[i].append(token)
                if len(replies[i]) < limits[i]:
                    unfinished.append(row)
        if not unfinished:
            return replies
        if len(unfinished) < len(writing):
            continuation.keep(unfinished)
            writing = [writing[row] for row in unfinished]
        continuation.extend(tokens[unfinished, None])
