"""Differentiable forward passes over (prompt, reply) samples, with teacher forcing.

Fine-tuning and the actor of implicit Q-learning use `reply_losses`, and the critic uses
`reply_states`. Both work on causal and on encoder-decoder models, under the active adapter.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch.nn import functional

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.tokens import Ids, pad

Sample: TypeAlias = tuple[Ids, Ids]
"""The token ids of a prompt, and those of its reply with the end token."""


def reply_losses(backbone: Backbone, samples: Sequence[Sample]) -> torch.Tensor:
    """Return −log p(reply | prompt) for each sample, ``[samples]`` (Multi², equation 3)."""
    inputs, predicts_reply = _model_inputs(backbone, samples)
    logits = _selected_logits(backbone, inputs, lambda states: states[predicts_reply])
    replies = [reply for _, reply in samples]
    targets = torch.tensor([token for reply in replies for token in reply], device=logits.device)
    token_losses = functional.cross_entropy(logits.float(), targets, reduction="none")
    losses_by_reply = token_losses.split([len(reply) for reply in replies])
    return torch.stack([losses.sum() for losses in losses_by_reply])


def reply_states(backbone: Backbone, samples: Sequence[Sample]) -> torch.Tensor:
    """Return the last hidden states from which the replies' tokens are predicted.

    Returns:
        ``[tokens of all replies, hidden size]``, sample after sample. A sample's first row has
        seen only its prompt, and its last row has seen the whole reply too.
    """
    inputs, predicts_reply = _model_inputs(backbone, samples)
    captured = []

    def capture(states: torch.Tensor) -> torch.Tensor:
        captured.append(states[predicts_reply])
        return states[0, :0]  # no state goes on to the output layer

    _selected_logits(backbone, inputs, capture)
    return captured[0]


def _selected_logits(
    backbone: Backbone,
    inputs: dict[str, torch.Tensor],
    select: Callable[[torch.Tensor], torch.Tensor],
) -> torch.Tensor:
    """Run the model, and compute logits at some positions only, as the output layer is the widest.

    Args:
        select: Maps hidden states ``[samples, positions, hidden]`` to ``[selected, hidden]``.

    Returns:
        The logits, ``[selected, vocabulary]``.
    """

    def replace_input(layer: torch.nn.Module, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        hidden_states = arguments[0]
        return select(hidden_states)[None]  # a batch of one sequence, [1, selected, hidden]

    # A hook, unlike a call of the layer, keeps the scaling or capping that a model adds to it.
    output_layer = backbone.model.get_output_embeddings()
    with output_layer.register_forward_pre_hook(replace_input):
        return backbone.model(**inputs, use_cache=False).logits[0]


def _model_inputs(
    backbone: Backbone, samples: Sequence[Sample]
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Return the model's arguments, and a mask of the positions that predict a reply's token.

    The mask is ``[samples, positions]``. For an encoder-decoder, the positions are the decoder's.
    """
    device = backbone.device
    if backbone.is_causal:
        # Padding comes last, where causal attention hides it without a mask.
        ids, mask = pad([prompt + reply[:-1] for prompt, reply in samples], device)
        last_of_prompt = torch.tensor([len(prompt) - 1 for prompt, _ in samples], device=device)
        positions = torch.arange(ids.shape[1], device=device)
        predicts_reply = mask & (positions >= last_of_prompt[:, None])
        return {"input_ids": ids}, predicts_reply

    ids, mask = pad([prompt for prompt, _ in samples], device)
    shifted_replies = [[backbone.tokens.start, *reply[:-1]] for _, reply in samples]
    decoder_ids, predicts_reply = pad(shifted_replies, device)
    inputs = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": decoder_ids}
    return inputs, predicts_reply
