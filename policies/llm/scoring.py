"""Scores several replies to each prompt, while the model reads each prompt only once.

`reply_log_probs` can be differentiated. `read` cannot, and also keeps what the model's output layer
was given. A *state* is the hidden vector from which that layer predicts one token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.decoding import Continuation, logits_along
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.tokens import Ids, pad

_MAX_POSITIONS = 1024
"""The most positions whose logits `read` holds at once, unless one prompt alone has more."""
_REPLIES_PER_PASS = 32


class Reading(NamedTuple):
    """What a frozen model makes of one prompt and its replies. Every tensor is on the CPU.

    Replies that begin alike share the states of their common prefix. The first state is that of the
    empty prefix, which has seen only the prompt.

    Attributes:
        log_probs: The log-probability of each whole reply, ``[replies]``.
        states: The state after each distinct prefix of a reply, ``[prefixes, hidden size]``.
        log_normalisers: The log of the softmax's denominator at each prefix, ``[prefixes]``.
        tokens: A row for each token of each reply, ``[tokens, 3]``. It holds the index of the
            reply, the index of the prefix before the token, and the token's id.
    """

    log_probs: Tensor
    states: Tensor
    log_normalisers: Tensor
    tokens: Tensor


def reply_log_probs(
    backbone: Backbone, prompts: Sequence[Ids], replies: Sequence[Sequence[Ids]]
) -> list[Tensor]:
    """Return log p(reply | prompt) under the active adapter: a ``[replies]`` for each prompt.

    The prompts must be one of the batches of ``backbone.batching.groups``.
    """
    if backbone.batching.can_pad:
        logits = _reply_logits(backbone, prompts, replies)
        log_probs = _summed_log_probs(logits, logits.logsumexp(dim=-1), replies)
    else:  # a recurrent cache is written in place, so no gradient can pass through it
        pairs = zip(prompts, replies, strict=True)
        samples = [(prompt, reply) for prompt, some in pairs for reply in some]
        log_probs = -reply_losses(backbone, samples)
    return list(log_probs.split([len(some) for some in replies]))


@torch.no_grad()
def read(
    backbone: Backbone, prompts: Sequence[Ids], replies: Sequence[Sequence[Ids]]
) -> list[Reading]:
    """Return a Reading for each prompt and its replies, under the active adapter."""
    readings: dict[int, Reading] = {}
    for batch in batches(backbone, prompts, replies):
        batch_prompts = [prompts[index] for index in batch]
        batch_replies = [replies[index] for index in batch]
        batch_readings = _read_batch(backbone, batch_prompts, batch_replies)
        readings.update(zip(batch, batch_readings, strict=True))
    return [readings[index] for index in range(len(prompts))]


@torch.no_grad()
def option_probabilities(backbone: Backbone, prompt: str, options: Sequence[str]) -> list[float]:
    """Return the softmax of the options' log-probabilities, under the active adapter."""
    prompt_ids = backbone.tokens.prompt(prompt)
    replies = [backbone.tokens.reply(option) for option in options]
    log_probs = []
    for start in range(0, len(replies), _REPLIES_PER_PASS):
        some = replies[start : start + _REPLIES_PER_PASS]
        log_probs += reply_log_probs(backbone, [prompt_ids], [some])
    return torch.cat(log_probs).softmax(dim=0).tolist()


def batches(
    backbone: Backbone, prompts: Sequence[Ids], replies: Sequence[Sequence[Ids]]
) -> list[list[int]]:
    """Return the indices of the prompts in each pass, such that logits and caches stay small."""
    found: list[list[int]] = []
    for group in backbone.batching.groups(prompts):
        found.append([])
        positions = 0
        cached_tokens = 0
        for index in group:
            new_positions = len(replies[index]) * max(map(len, replies[index]))
            new_cached_tokens = len(replies[index]) * len(prompts[index])  # a copy for each reply
            has_many_positions = positions + new_positions > _MAX_POSITIONS
            has_large_cache = cached_tokens + new_cached_tokens > backbone.batching.cached_tokens
            if found[-1] and (has_many_positions or has_large_cache):
                found.append([])
                positions = 0
                cached_tokens = 0
            found[-1].append(index)
            positions += new_positions
            cached_tokens += new_cached_tokens
    return found


def _reply_logits(
    backbone: Backbone, prompts: Sequence[Ids], replies: Sequence[Sequence[Ids]]
) -> Tensor:
    """Return the logits before each token of each reply: ``[all replies, longest, vocabulary]``."""
    continuation = Continuation(backbone, prompts)
    continuation.keep(_prompt_of_each_reply(replies))
    # Nothing is predicted after a reply's last token, so the model need not read that one.
    return logits_along(continuation, [reply[:-1] for some in replies for reply in some]).float()


def _summed_log_probs(
    logits: Tensor, log_normalisers: Tensor, replies: Sequence[Sequence[Ids]]
) -> Tensor:
    """Return the log-probability of each reply, ``[all replies]``, from `_reply_logits`."""
    ids, mask = pad([reply for some in replies for reply in some], logits.device)
    token_log_probs = logits.gather(2, ids[..., None])[..., 0] - log_normalisers
    return token_log_probs.where(mask, 0).sum(dim=1)


def _read_batch(
    backbone: Backbone, prompts: Sequence[Ids], replies: Sequence[Sequence[Ids]]
) -> list[Reading]:
    """Return the Readings of prompts that fit into one pass."""
    inputs: list[Tensor] = []
    output_layer = backbone.model.get_output_embeddings()
    with output_layer.register_forward_pre_hook(lambda layer, given: inputs.append(given[0])):
        logits = _reply_logits(backbone, prompts, replies)
    log_normalisers = logits.logsumexp(dim=-1)  # [all replies, longest]
    log_probs = _summed_log_probs(logits, log_normalisers, replies).cpu()
    log_normalisers = log_normalisers.cpu()
    states = _states_of_replies(backbone, inputs, _prompt_of_each_reply(replies), logits.shape[1])

    readings = []
    first_row = 0
    for prompt_replies in replies:
        index_of_prefix: dict[tuple[int, ...], int] = {}
        rows = []
        positions = []
        tokens = []
        for reply_index, reply in enumerate(prompt_replies):
            for position, token in enumerate(reply):
                prefix = tuple(reply[:position])
                if prefix not in index_of_prefix:
                    index_of_prefix[prefix] = len(index_of_prefix)
                    rows.append(first_row + reply_index)
                    positions.append(position)
                tokens.append((reply_index, index_of_prefix[prefix], token))
        reading = Reading(
            log_probs=log_probs[first_row : first_row + len(prompt_replies)].clone(),
            states=states[rows, positions],
            log_normalisers=log_normalisers[rows, positions],
            tokens=torch.tensor(tokens),
        )
        readings.append(reading)
        first_row += len(prompt_replies)
    return readings


def _states_of_replies(
    backbone: Backbone, inputs: list[Tensor], prompt_of_reply: list[int], longest: int
) -> Tensor:
    """Return the states behind `_reply_logits`, ``[all replies, longest, hidden size]``.

    Args:
        inputs: What the output layer was given in each pass. The passes over the prompts come
            first. The replies then take one pass, or one for each token if the model cannot pad.
    """
    remaining = list(inputs)
    along_replies: list[Tensor] = []
    tokens_per_pass = max(longest - 1, 1) if backbone.batching.can_pad else 1
    for _ in range((longest - 1) // tokens_per_pass):
        along_replies.insert(0, remaining.pop()[:, -tokens_per_pass:])
    after_prompts = remaining.pop()[prompt_of_reply, -1:]
    return torch.cat([after_prompts, *along_replies], dim=1).float().cpu()


def _prompt_of_each_reply(replies: Sequence[Sequence[Ids]]) -> list[int]:
    return [index for index, some in enumerate(replies) for _ in some]
