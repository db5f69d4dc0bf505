"""Batched decoding with a key-value cache."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch
from transformers import Cache
from transformers.utils import ModelOutput

from hierwrap.core.llm import CutOff, Garbled
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.questions import Prompt
from hierwrap.policies.llm.tokens import Ids, Tokens, pad

Noise: TypeAlias = Callable[[tuple[int, ...]], np.ndarray]  # added to log-probabilities

_USUAL_REPLY = 12  # tokens, each of which takes a pass


class Continuation:
    """Prompts that the model has read, with its ``logits`` for the next token of each."""

    def __init__(self, backbone: Backbone, prompts: Sequence[Ids]) -> None:
        self._model, self._batching = backbone.model, backbone.batching
        self._cache: Cache | None = None
        self._encoded: ModelOutput | None = None
        self._ids, self._mask = pad(prompts, backbone.device, left=backbone.is_causal)
        self.max_branches = self._batching.cached_tokens // self._ids.shape[1]
        """How many rows a branch may have, for its copy of the cache to stay small."""
        if backbone.is_causal:
            shared = _shared_length(prompts) if self._batching.shares_prefix else 0
            if shared and len(prompts) > 1:
                self._read_prefix(prompts[0][:shared])
            unread = self._ids if self._cache is None else self._ids[:, shared:]
            self.logits = self._run(unread, logits_to_keep=1)[:, -1]
        else:
            encoder = self._model.get_encoder()
            self._encoded = encoder(input_ids=self._ids, attention_mask=self._mask)
            start = torch.full_like(self._ids[:, :1], backbone.tokens.start)
            self.logits = self._run(start)[:, -1]

    def extend(self, ids: torch.Tensor) -> torch.Tensor:
        """Append tokens to every row, and return the logits after each of them."""
        if ids.shape[1] > 1 and not self._batching.pads:
            return torch.cat([self.extend(column) for column in ids.split(1, dim=1)], dim=1)
        if self._encoded is None:
            self._ids = torch.cat([self._ids, ids], dim=1)
            self._mask = torch.cat([self._mask, torch.ones_like(ids, dtype=torch.bool)], dim=1)
        logits = self._run(self._ids if self._cache is None else ids)[:, -ids.shape[1] :]
        self.logits = logits[:, -1]
        return logits

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows only. One that is named twice branches."""
        index = torch.tensor(rows, device=self._mask.device)
        if self._cache is not None:
            self._cache.reorder_cache(index)
        self._ids, self._mask, self.logits = self._ids[index], self._mask[index], self.logits[index]
        if self._encoded is not None:
            self._encoded = type(self._encoded)(last_hidden_state=self._encoded[0][index])

    def branch(self, rows: Sequence[int]) -> "Continuation":
        """Return a continuation of these rows, and leave this one as it is."""
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        other.keep(rows)
        return other

    def _read_prefix(self, prefix: Ids) -> None:
        """Fill the cache's first columns from a single pass over the prompts' common prefix."""
        ids, _ = pad([prefix], self._ids.device)
        self._cache = self._model(input_ids=ids, use_cache=True, logits_to_keep=1).cache
        # Each row's copy moves right by its padding, as if the padded batch had been read whole.
        columns = _positions(self._mask[:, : len(prefix)])
        for layer in self._cache.layers:
            layer.keys = layer.keys[0][:, columns].transpose(0, 1)
            layer.values = layer.values[0][:, columns].transpose(0, 1)

    def _run(self, ids: torch.Tensor, **inputs: object) -> torch.Tensor:
        if self._encoded is not None:
            inputs |= {"decoder_input_ids": ids, "encoder_outputs": self._encoded}
        elif self._batching.pads:
            inputs |= {"input_ids": ids, "position_ids": _positions(self._mask)[:, -ids.shape[1] :]}
        else:
            inputs |= {"input_ids": ids}
        if self._batching.pads:
            inputs |= {"attention_mask": self._mask}
        output = self._model(**inputs, cache=self._cache, use_cache=True)
        # A model that keeps its state elsewhere reads the whole text anew for each token.
        self._cache = cache if isinstance(cache := output.get("cache"), Cache) else None
        return output.logits


@torch.no_grad()
def generate(
    backbone: Backbone, prompts: Sequence[Prompt], noise: Noise, max_tokens: int
) -> list[str]:
    """Return the reply that the model writes to each prompt."""
    read = [backbone.tokens.prompt(prompt) for prompt in prompts]
    replies: dict[int, str] = {}
    for group in backbone.batching.groups(read, min(max_tokens, _USUAL_REPLY)):
        written = _generate_batch(backbone, [read[i] for i in group], noise, max_tokens)
        replies.update(zip(group, written, strict=True))
    return [replies[i] for i in range(len(prompts))]


def _positions(mask: torch.Tensor) -> torch.Tensor:
    return (mask.cumsum(dim=1) - 1).clamp(min=0)


def _shared_length(prompts: Sequence[Ids]) -> int:
    """Count the first tokens that all prompts share, leaving each at least one of its own."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda tokens: len(set(tokens)) == 1, columns))


def _as_reply(tokens: Tokens, ids: Ids, limit: int) -> str:
    """Return the text of written tokens, marked if it is not the model's whole answer."""
    text = tokens.text(ids)
    if len(ids) >= limit:
        return CutOff(text)
    return Garbled(text) if tokens.unknown.intersection(ids) else text


def _generate_batch(
    backbone: Backbone, prompts: list[Ids], noise: Noise, max_tokens: int
) -> list[str]:
    continuation = Continuation(backbone, prompts)
    limits = [min(max_tokens, backbone.tokens.room(prompt)) for prompt in prompts]
    replies: list[Ids] = [[] for _ in prompts]
    writing = list(range(len(prompts)))
    while True:
        logits = continuation.logits.float()
        tokens = (logits + torch.from_numpy(noise(logits.shape)).to(logits)).argmax(dim=-1)
        unfinished = []
        for row, (i, token) in enumerate(zip(writing, tokens.tolist(), strict=True)):
            if token not in backbone.tokens.ends:
                replies[i].append(token)
                if len(replies[i]) < limits[i]:
                    unfinished.append(row)
        if not unfinished:
            written = zip(replies, limits, strict=True)
            return [_as_reply(backbone.tokens, ids, limit) for ids, limit in written]
        if len(unfinished) < len(writing):
            continuation.keep(unfinished)
            writing = [writing[row] for row in unfinished]
        continuation.extend(tokens[unfinished, None])
