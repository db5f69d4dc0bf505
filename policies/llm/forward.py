"""Differentiable forward passes over (prompt, reply) samples."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch.nn import functional

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.tokens import Ids, pad

Sample: TypeAlias = tuple[Ids, Ids]  # a prompt and its reply


def reply_losses(backbone: Backbone, samples: Sequence[Sample]) -> torch.Tensor:
    """Return −log p(reply | prompt) for each sample (Multi², equation 3)."""
    inputs, has_target = _inputs(backbone, samples)
    logits = _run(backbone, inputs, lambda states: states[has_target])
    targets = torch.tensor([token for _, reply in samples for token in reply], device=logits.device)
    losses = functional.cross_entropy(logits.float(), targets, reduction="none")
    return torch.stack([part.sum() for part in losses.split([len(reply) for _, reply in samples])])


def reply_states(backbone: Backbone, samples: Sequence[Sample]) -> torch.Tensor:
    """Return the states from which the replies' tokens are predicted, sample after sample.

    So a sample's first row has seen its prompt alone, and its last row the whole reply too.
    """
    inputs, has_target = _inputs(backbone, samples)
    kept = []

    def keep(states: torch.Tensor) -> torch.Tensor:
        kept.append(states[has_target])
        return states[0, :0]

    _run(backbone, inputs, keep)
    return kept[0]


def _run(
    backbone: Backbone,
    inputs: dict[str, torch.Tensor],
    select: Callable[[torch.Tensor], torch.Tensor],
) -> torch.Tensor:
    """Return the logits of the selected states only; the output layer is a model's widest."""
    # A hook, not a call to that layer, keeps what a model does around it (scaling, capping).
    head = backbone.model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, args: select(args[0])[None]):
        return backbone.model(**inputs, use_cache=False).logits[0]


def _inputs(
    backbone: Backbone, samples: Sequence[Sample]
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Return the model's arguments, and the mask of the positions that predict a reply token."""
    if backbone.is_causal:
        # Padding comes last, where causal attention hides it without a mask.
        ids, real = pad([prompt + reply[:-1] for prompt, reply in samples], backbone.device)
        starts = torch.tensor([len(prompt) - 1 for prompt, _ in samples], device=ids.device)
        positions = torch.arange(ids.shape[1], device=ids.device)
        return {"input_ids": ids}, real & (positions >= starts[:, None])
    ids, mask = pad([prompt for prompt, _ in samples], backbone.device)
    start = backbone.tokens.start
    written, real = pad([[start, *reply[:-1]] for _, reply in samples], backbone.device)
    return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": written}, real
