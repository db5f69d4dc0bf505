"""The passes through a backbone that training differentiates."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch.nn import functional

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.tokens import Ids, pad

Sample: TypeAlias = tuple[Ids, Ids]  # a prompt and its reply


def reply_states(
    backbone: Backbone, samples: Sequence[Sample]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the states from which each reply's tokens are predicted, and their logits.

    Both are flat: one row per reply token, sample after sample. So a sample's first row has seen
    its prompt alone, and its last row, which predicts the end, the whole reply too.
    """
    inputs, has_target = _inputs(backbone, samples)
    states = []

    # A hook, rather than a call to the head, keeps what a model does around it (scaling, capping).
    def keep_targets(head: torch.nn.Module, args: tuple[torch.Tensor]) -> torch.Tensor:
        states.append(args[0][has_target])
        return states[0][None]

    with backbone.model.get_output_embeddings().register_forward_pre_hook(keep_targets):
        logits = backbone.model(**inputs, use_cache=False).logits[0]
    return states[0], logits


def reply_losses(backbone: Backbone, samples: Sequence[Sample]) -> torch.Tensor:
    """Return −log p(reply | prompt) for each sample (Multi², equation 3)."""
    _, logits = reply_states(backbone, samples)
    targets = torch.tensor([token for _, reply in samples for token in reply], device=logits.device)
    losses = functional.cross_entropy(logits.float(), targets, reduction="none")
    return torch.stack([part.sum() for part in losses.split([len(reply) for _, reply in samples])])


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
    start = backbone.model.config.decoder_start_token_id
    written, real = pad([[start, *reply[:-1]] for _, reply in samples], backbone.device)
    return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": written}, real
