"""Find the likeliest option by branch and bound.

A reply is never likelier than its prefix. So scoring one option bounds every option that shares a
prefix with it, and the search ends when a fully scored option lies above all bounds. The result is
exact, and a confident model needs a few scorings however many options there are.
"""

from collections.abc import Sequence

import torch

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.decoding import Continuation, Noise
from hierwrap.policies.llm.lost_text import check_options
from hierwrap.policies.llm.questions import Prompt
from hierwrap.policies.llm.tokens import Ids, by_length, pad

_BATCH_LOGITS = 1024  # positions whose logits are held at once


class _OptionScores:
    """The options of one prompt, each with an upper bound on its log-probability."""

    def __init__(self, replies: list[Ids], noise: Noise, device: torch.device) -> None:
        self.replies = replies
        self._ids, self._real = pad(replies, device)
        self._noise = torch.from_numpy(noise((len(replies),))).float().to(device)
        self._bounds = self._noise.clone()
        self._exact = torch.zeros_like(self._noise, dtype=torch.bool)

    @property
    def best(self) -> int:
        return int(self._bounds.argmax())

    def candidates(self, most: int) -> list[int]:
        """Return the most promising of the options that could still beat every scored one."""
        best = self._bounds.where(self._exact, -torch.inf).max()
        order = self._bounds.argsort(descending=True, stable=True)
        return order[self._bounds[order] > best][:most].tolist()

    def update(self, written: Ids, logits: torch.Tensor) -> None:
        """Tighten the bounds, given the logits before and after each of some written tokens."""
        width = len(written) + 1
        ids, real = self._ids[:, :width], self._real[:, :width]
        agrees = ids[:, :-1] == ids.new_tensor(written)
        known = torch.cat([real[:, :1], agrees], dim=1).cummin(dim=1).values & real
        each = logits[:width].float().log_softmax(dim=-1).gather(1, ids.T).T
        bounds = self._noise + each.where(known, 0).sum(dim=1)
        self._bounds = torch.minimum(self._bounds, bounds)
        self._exact |= known.sum(dim=1) == self._real.sum(dim=1)


@torch.no_grad()
def choose(
    backbone: Backbone, prompts: Sequence[Prompt], options: Sequence[Sequence[str]], noise: Noise
) -> list[str]:
    """Return, for each prompt, the option with the highest log-probability as the whole reply."""
    tokens, read, scores = backbone.tokens, [], []
    for prompt, row in zip(prompts, options, strict=True):
        check_options(tokens, row)
        read.append(tokens.pair(prompt, max(row, key=lambda text: len(tokens.reply(text))))[0])
        scores.append(_OptionScores([tokens.reply(text) for text in row], noise, backbone.device))
    for group in backbone.batching.groups(read):
        _score_options(Continuation(backbone, [read[i] for i in group]), [scores[i] for i in group])
    return [row[score.best] for row, score in zip(options, scores, strict=True)]


def _score_options(prompts: Continuation, scores: list[_OptionScores]) -> None:
    for score, logits in zip(scores, prompts.logits, strict=True):
        score.update([], logits[None])
    # Widening each round keeps the rounds few where the model is unsure.
    width = 1.0
    while entries := [
        (row, score.replies[option][:-1])
        for row, score in enumerate(scores)
        for option in score.candidates(int(width))
    ]:
        lengths = [len(written) for _, written in entries]
        for part in by_length(lengths, _BATCH_LOGITS, prompts.max_branches):
            rows, written = zip(*(entries[i] for i in part), strict=True)
            logits = _logits_along(prompts.branch(rows), written)
            for row, ids, row_logits in zip(rows, written, logits, strict=True):
                scores[row].update(ids, row_logits)
        width *= 1.5


def _logits_along(branch: Continuation, written: Sequence[Ids]) -> torch.Tensor:
    """Return each row's logits before its first written token, and after each."""
    first = branch.logits[:, None]
    return torch.cat([first, branch.extend(pad(written, first.device)[0])], dim=1)
