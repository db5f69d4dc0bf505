"""Batched inference with a key-value cache: writing replies, and choosing among options.

`Continuation` holds the cache of a batch of prompts. `generate` extends it a token at a time, and
`choose` branches it to score options. Both take the argmax after adding noise, so zero noise gives
the greedy reply and Gumbel noise gives a sample. `forward` has the differentiable passes.

A backbone's ``batching`` says what its model allows. ``can_pad`` means that a mask hides padding
from the model, and that its cache takes several new tokens at once. ``can_share_prefix`` means that
the cache holds only each token's keys and values, so that a common prefix can be copied.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import numpy as np
import torch
from transformers import Cache
from transformers.utils import ModelOutput

from hierwrap.core.llm import CutOff, Garbled
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.lost_text import check_options
from hierwrap.policies.llm.questions import Prompt
from hierwrap.policies.llm.tokens import Ids, Tokens, by_length, pad

Noise: TypeAlias = Callable[[tuple[int, ...]], np.ndarray]
"""Takes a shape, and returns noise of that shape to add to log-probabilities."""

_USUAL_REPLY_TOKENS = 12
"""A guess at a reply's length, and so at a batch's forward passes. It only guides the batching."""
_BATCH_LOGITS = 1024
"""The most positions whose logits are held at once while options are scored."""


class Continuation:
    """A batch of prompts that the model has read, with the cache that is needed to extend them.

    Attributes:
        logits: The logits of each row's next token, ``[rows, vocabulary]``. There is at first one
            row for each prompt.
        max_branches: How many rows a branch may have, for its copy of the cache to stay small.
    """

    def __init__(self, backbone: Backbone, prompts: Sequence[Ids]) -> None:
        self._model = backbone.model
        self._batching = backbone.batching
        self._cache: Cache | None = None
        self._encoder_output: ModelOutput | None = None
        self._ids, self._mask = pad(prompts, backbone.device, left=backbone.is_causal)
        self.max_branches = self._batching.cached_tokens // self._ids.shape[1]
        if backbone.is_causal:
            cached_columns = self._cache_shared_prefix(prompts)
            logits = self._forward(self._ids[:, cached_columns:], logits_to_keep=1)
        else:
            encoder = self._model.get_encoder()
            self._encoder_output = encoder(input_ids=self._ids, attention_mask=self._mask)
            start_tokens = torch.full_like(self._ids[:, :1], backbone.tokens.start)
            logits = self._forward(start_tokens)
        self.logits = logits[:, -1]

    def extend(self, ids: torch.Tensor) -> torch.Tensor:
        """Append ids ``[rows, n]``, and return the logits after each: ``[rows, n, vocabulary]``."""
        new_tokens = ids.shape[1]
        if new_tokens > 1 and not self._batching.can_pad:
            one_at_a_time = [self.extend(column) for column in ids.split(1, dim=1)]
            return torch.cat(one_at_a_time, dim=1)
        is_causal = self._encoder_output is None
        if is_causal:
            self._ids = torch.cat([self._ids, ids], dim=1)
            self._mask = torch.cat([self._mask, torch.ones_like(ids, dtype=torch.bool)], dim=1)
        uncached = self._ids if self._cache is None else ids
        logits = self._forward(uncached)[:, -new_tokens:]
        self.logits = logits[:, -1]
        return logits

    def keep(self, rows: Sequence[int]) -> None:
        """Keep only these rows, in this order. A row that is named twice is duplicated."""
        index = torch.tensor(rows, device=self._mask.device)
        if self._cache is not None:
            self._cache.reorder_cache(index)
        self._ids = self._ids[index]
        self._mask = self._mask[index]
        self.logits = self.logits[index]
        if self._encoder_output is not None:
            hidden_states = self._encoder_output[0][index]
            self._encoder_output = type(self._encoder_output)(last_hidden_state=hidden_states)

    def branch(self, rows: Sequence[int]) -> Self:
        """Return an independent continuation of these rows, and leave this one as it is."""
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        other.keep(rows)
        return other

    def _cache_shared_prefix(self, prompts: Sequence[Ids]) -> int:
        """Fill the cache from one pass over the prompts' common prefix, and return its length."""
        if len(prompts) == 1 or not self._batching.can_share_prefix:
            return 0
        length = _shared_length(prompts)
        if length == 0:
            return 0
        prefix, _ = pad([prompts[0][:length]], self._ids.device)
        self._cache = self._model(input_ids=prefix, use_cache=True, logits_to_keep=1).cache
        # Each row's copy moves right by its padding, as if the padded batch had been read whole.
        columns = _position_ids(self._mask[:, :length])  # [rows, length]
        # Keys and values go from [1, heads, length, width] to [rows, heads, length, width].
        for layer in self._cache.layers:
            layer.keys = layer.keys[0][:, columns].transpose(0, 1)
            layer.values = layer.values[0][:, columns].transpose(0, 1)
        return length

    def _forward(self, ids: torch.Tensor, **inputs: object) -> torch.Tensor:
        """Run the model on the ids that the cache lacks, ``[rows, n]``, and update the cache.

        Returns:
            The logits, ``[rows, positions, vocabulary]``. ``logits_to_keep`` among the ``inputs``
            limits them to the last positions.
        """
        if self._encoder_output is not None:
            inputs["decoder_input_ids"] = ids
            inputs["encoder_outputs"] = self._encoder_output
        else:
            inputs["input_ids"] = ids
            if self._batching.can_pad:
                inputs["position_ids"] = _position_ids(self._mask)[:, -ids.shape[1] :]
        if self._batching.can_pad:
            inputs["attention_mask"] = self._mask
        output = self._model(**inputs, cache=self._cache, use_cache=True)
        # A model that keeps its state elsewhere reads the whole text anew for each token.
        cache = output.get("cache")
        self._cache = cache if isinstance(cache, Cache) else None
        return output.logits


def _position_ids(mask: torch.Tensor) -> torch.Tensor:
    """Number the real tokens of each row from 0. Padding on the left gets 0 too."""
    return (mask.cumsum(dim=1) - 1).clamp(min=0)


def _shared_length(prompts: Sequence[Ids]) -> int:
    """Count the first tokens that all prompts share, leaving each prompt at least one token."""
    longest_possible = min(len(prompt) for prompt in prompts) - 1
    for position in range(longest_possible):
        if len({prompt[position] for prompt in prompts}) > 1:
            return position
    return max(longest_possible, 0)


@torch.no_grad()
def generate(
    backbone: Backbone, prompts: Sequence[Prompt], noise: Noise, max_tokens: int
) -> list[str]:
    """Return the reply that the model writes to each prompt.

    A reply that reaches ``max_tokens`` or the end of the context is a `CutOff`, and a reply with
    the tokenizer's unknown token is `Garbled`.
    """
    prompt_ids = [backbone.tokens.prompt(prompt) for prompt in prompts]
    passes = min(max_tokens, _USUAL_REPLY_TOKENS)
    replies = [""] * len(prompts)
    for group in backbone.batching.groups(prompt_ids, passes):
        batch = [prompt_ids[index] for index in group]
        written = _generate_batch(backbone, batch, noise, max_tokens)
        for index, reply in zip(group, written, strict=True):
            replies[index] = reply
    return replies


def _generate_batch(
    backbone: Backbone, prompts: list[Ids], noise: Noise, max_tokens: int
) -> list[str]:
    continuation = Continuation(backbone, prompts)
    limits = [min(max_tokens, backbone.tokens.room(prompt)) for prompt in prompts]
    replies: list[Ids] = [[] for _ in prompts]
    prompt_of_row = list(range(len(prompts)))  # a finished reply's row leaves the batch
    while True:
        logits = continuation.logits.float()
        noisy_logits = logits + torch.from_numpy(noise(logits.shape)).to(logits)
        next_tokens = noisy_logits.argmax(dim=-1)

        unfinished_rows = []
        for row, token in enumerate(next_tokens.tolist()):
            if token in backbone.tokens.ends:
                continue
            index = prompt_of_row[row]
            replies[index].append(token)
            if len(replies[index]) < limits[index]:
                unfinished_rows.append(row)
        if not unfinished_rows:
            break

        if len(unfinished_rows) < len(prompt_of_row):
            continuation.keep(unfinished_rows)
            prompt_of_row = [prompt_of_row[row] for row in unfinished_rows]
        continuation.extend(next_tokens[unfinished_rows, None])
    return [
        _as_reply(backbone.tokens, ids, limit) for ids, limit in zip(replies, limits, strict=True)
    ]


def _as_reply(tokens: Tokens, ids: Ids, limit: int) -> str:
    """Return the text of written tokens, marked if it is not the model's whole answer."""
    text = tokens.text(ids)
    if len(ids) >= limit:
        return CutOff(text)
    if tokens.unknown.intersection(ids):
        return Garbled(text)
    return text


@torch.no_grad()
def beam_search(backbone: Backbone, prompt: Prompt, count: int, max_tokens: int) -> list[str]:
    """Return up to ``count`` distinct replies that the model finishes, the likeliest first."""
    tokens = backbone.tokens
    prompt_ids = tokens.prompt(prompt)
    continuation = Continuation(backbone, [prompt_ids])
    beams: list[Ids] = [[]]
    log_probs = torch.zeros(1, device=backbone.device)
    finished: list[tuple[float, str]] = []
    for _ in range(min(max_tokens, tokens.room(prompt_ids))):
        extended = log_probs[:, None] + continuation.logits.float().log_softmax(dim=-1)
        # Each finished reply takes a beam with it.
        best = extended.flatten().topk(count - len(finished))
        rows, next_tokens = torch.unravel_index(best.indices, extended.shape)
        going_on = []
        for place, (row, token) in enumerate(zip(rows.tolist(), next_tokens.tolist(), strict=True)):
            if token in tokens.ends:
                finished.append((float(best.values[place]), tokens.text(beams[row])))
            else:
                going_on.append(place)
        if not going_on:
            break
        beams = [[*beams[rows[place]], int(next_tokens[place])] for place in going_on]
        log_probs = best.values[going_on]
        continuation.keep(rows[going_on].tolist())
        continuation.extend(next_tokens[going_on, None])
    return list(dict.fromkeys(reply for _, reply in sorted(finished, reverse=True)))


@torch.no_grad()
def choose(
    backbone: Backbone, prompts: Sequence[Prompt], options: Sequence[Sequence[str]], noise: Noise
) -> list[str]:
    """Return, for each prompt, the option with the highest log-probability as the whole reply.

    The search is branch and bound. A reply is never likelier than its prefix, so scoring one
    option bounds every option that shares a prefix with it. The search ends when a fully scored
    option lies above all bounds. The result is exact, and a confident model scores only a few
    options, however many there are.
    """
    tokens = backbone.tokens
    prompt_ids = []
    searches = []
    for prompt, choices in zip(prompts, options, strict=True):
        check_options(tokens, choices)
        longest_option = max(choices, key=lambda option: len(tokens.reply(option)))
        ids, _ = tokens.pair(prompt, longest_option)  # refuses an option that does not fit
        prompt_ids.append(ids)
        option_ids = [tokens.reply(option) for option in choices]
        searches.append(_OptionSearch(option_ids, noise, backbone.device))
    for group in backbone.batching.groups(prompt_ids):
        continuation = Continuation(backbone, [prompt_ids[index] for index in group])
        _run_searches(continuation, [searches[index] for index in group])
    return [choices[search.best] for choices, search in zip(options, searches, strict=True)]


class _OptionSearch:
    """The options of one prompt, each with an upper bound on its log-probability plus noise.

    A bound is the option's noise plus the log-probabilities of its tokens that have been scored.
    It is *exact* once all the option's tokens have been scored.
    """

    def __init__(self, option_ids: list[Ids], noise: Noise, device: torch.device) -> None:
        self.option_ids = option_ids
        self._ids, self._mask = pad(option_ids, device)  # both [options, longest option]
        self._noise = torch.from_numpy(noise((len(option_ids),))).float().to(device)
        self._bounds = self._noise.clone()
        self._is_exact = torch.zeros_like(self._noise, dtype=torch.bool)

    @property
    def best(self) -> int:
        """The index of the option with the highest bound."""
        return int(self._bounds.argmax())

    def candidates(self, count: int) -> list[int]:
        """Return up to ``count`` options that could beat every fully scored one, best first."""
        best_score = self._bounds.where(self._is_exact, -torch.inf).max()
        order = self._bounds.argsort(descending=True, stable=True)
        could_win_mask = self._bounds[order] > best_score
        return order[could_win_mask][:count].tolist()

    def update(self, prefix: Ids, logits: torch.Tensor) -> None:
        """Tighten each option's bound, as far as the option shares its tokens with a prefix.

        Args:
            prefix: Tokens that the model has read after the prompt.
            logits: ``[positions, vocabulary]``. Row ``i`` follows ``i`` tokens of the prefix.
        """
        positions = len(prefix) + 1
        ids = self._ids[:, :positions]
        mask = self._mask[:, :positions]
        # The logits apply to an option's token if all its earlier tokens match the prefix.
        matches = ids[:, :-1] == ids.new_tensor(prefix)
        follows_match = torch.cat([mask[:, :1], matches], dim=1)
        # On booleans, cummin is a running "and".
        is_scored = follows_match.cummin(dim=1).values & mask  # [options, positions]

        log_probabilities = logits[:positions].float().log_softmax(dim=-1)
        token_scores = log_probabilities.gather(1, ids.T).T  # [options, positions]
        bounds = self._noise + token_scores.where(is_scored, 0).sum(dim=1)
        self._bounds = torch.minimum(self._bounds, bounds)
        self._is_exact |= is_scored.sum(dim=1) == self._mask.sum(dim=1)


def _run_searches(prompts: Continuation, searches: list[_OptionSearch]) -> None:
    """Score options in rounds, until every search has found its best option.

    ``searches`` has one search for each row of ``prompts``.
    """
    for search, logits in zip(searches, prompts.logits, strict=True):
        search.update([], logits[None])
    options_per_round = 1.0
    while True:
        rows = []
        prefixes = []
        for row, search in enumerate(searches):
            for option in search.candidates(int(options_per_round)):
                rows.append(row)
                prefixes.append(search.option_ids[option][:-1])  # nothing follows the end token
        if not rows:
            return

        lengths = [len(prefix) for prefix in prefixes]
        for batch in by_length(lengths, max_tokens=_BATCH_LOGITS, max_rows=prompts.max_branches):
            branch = prompts.branch([rows[index] for index in batch])
            batch_logits = logits_along(branch, [prefixes[index] for index in batch])
            for index, logits in zip(batch, batch_logits, strict=True):
                searches[rows[index]].update(prefixes[index], logits)
        # Scoring more in each round keeps the rounds few where the model is unsure.
        options_per_round *= 1.5


def logits_along(branch: Continuation, prefixes: Sequence[Ids]) -> torch.Tensor:
    """Return the logits before each row's prefix and after each of its tokens.

    The shape is ``[rows, 1 + longest prefix, vocabulary]``.
    """
    first_logits = branch.logits[:, None]
    if not any(prefixes):
        return first_logits
    ids, _ = pad(prefixes, first_logits.device)
    return torch.cat([first_logits, branch.extend(ids)], dim=1)
