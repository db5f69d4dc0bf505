"""A change to some rows of a model's output layer, written as an ordinary LoRA adapter.

The *output layer* is the linear layer that turns a hidden state into the logits of all tokens. It
has one row for each token.
"""

import dataclasses
import uuid
from pathlib import Path

import peft
import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.decoding import Continuation

_USE_DIRECT = "Set tuning.method=direct."
_ROWS_AT_ONCE = 8192


@torch.no_grad()
def check_plain_logits(backbone: Backbone) -> None:
    """Refuse a model that scales or caps what its output layer gives, as Gemma 2 does."""
    outputs: list[Tensor] = []
    layer = backbone.model.get_output_embeddings()
    with layer.register_forward_hook(lambda layer, given, output: outputs.append(output)):
        logits = Continuation(backbone, [backbone.tokens.prompt("?")]).logits
    if not torch.equal(outputs[-1][:, -1].float(), logits.float()):
        raise InputError(
            f"{backbone.source} changes its logits after its output layer, so that layer cannot be "
            f"tuned alone. {_USE_DIRECT}"
        )


@torch.no_grad()
def output_rows(backbone: Backbone, adapter: str | None, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Return the output layer's rows for some tokens under an adapter, in float32.

    Returns:
        The weights, ``[tokens, hidden size]``, and the biases, ``[tokens]``.
    """
    layer = backbone.model.get_output_embeddings()
    tokens = tokens.to(backbone.device)
    weights = layer.weight[tokens].float()
    biases = weights.new_zeros(len(tokens)) if layer.bias is None else layer.bias[tokens].float()
    down, up = _factors(backbone, adapter)
    return weights + up[tokens] @ down, biases


@torch.no_grad()
def float32_log_normalisers(backbone: Backbone, adapter: str | None, states: Tensor) -> Tensor:
    """Return the log of the softmax's denominator for each state, computed in float32.

    Args:
        states: Inputs of the output layer, ``[states, hidden size]``.
    """
    states = states.to(backbone.device)
    vocabulary = torch.arange(len(backbone.model.get_output_embeddings().weight))
    parts = []
    for tokens in vocabulary.split(_ROWS_AT_ONCE):
        weights, biases = output_rows(backbone, adapter, tokens)
        parts.append(torch.addmm(biases, states, weights.T).logsumexp(dim=1))
    return torch.stack(parts).logsumexp(dim=0).cpu()


@torch.no_grad()
def save_with_rows(
    backbone: Backbone, adapter: str | None, tokens: Tensor, row_changes: Tensor, folder: Path
) -> None:
    """Write a PEFT folder that holds an adapter, plus a change to some rows of the output layer.

    The layer's rank is the number of those rows, but at most the hidden size.

    Args:
        adapter: The name of an adapter on the backbone, if there is one to keep.
        tokens: The ids of the rows' tokens, ``[rows]``.
        row_changes: What is added to those rows, ``[rows, hidden size]``.
    """
    old_down, old_up = _factors(backbone, adapter)
    # The change is Q · R, where Q has as many columns as the change can have independent rows.
    q, r = torch.linalg.qr(row_changes.to(backbone.device))
    new_up = old_up.new_zeros(len(old_up), len(r))
    new_up[tokens] = q
    down = torch.cat([old_down, r])
    up = torch.cat([old_up, new_up], dim=1)

    name = f"tuned_{uuid.uuid4().hex}"
    _add_combined(backbone, name, adapter, down, up)
    try:
        backbone.save_adapter(name, folder)
    finally:
        backbone.remove_adapter(name)


def adapts_only_output_layer(backbone: Backbone, adapter: str) -> bool:
    """Return whether an adapter leaves every other layer alone."""
    return _adapted_layers(backbone, adapter) == [_output_layer_name(backbone)]


def add_with_inner_layers(
    backbone: Backbone, name: str, adapter: str, config: peft.LoraConfig, seed: int
) -> None:
    """Add a copy of an output layer's adapter, with new LoRA weights on all other layers.

    Args:
        name: The new adapter's name.
        adapter: The name of the output layer's adapter.
        config: With ``seed``, it gives the new weights of the other layers, which add nothing yet.
    """
    inner = f"inner_{uuid.uuid4().hex}"
    backbone.add_adapter(inner, config, seed)
    try:
        _add_combined(backbone, name, inner, *_factors(backbone, adapter))
    finally:
        backbone.remove_adapter(inner)


@torch.no_grad()
def _add_combined(
    backbone: Backbone, name: str, inner: str | None, down: Tensor, up: Tensor
) -> None:
    """Add a copy of the adapter ``inner``, in which the output layer gains ``up @ down``."""
    backbone.add_adapter(name, _config_with_output_layer(backbone, inner, rank=len(down)))
    if inner is not None:
        layer_name = _output_layer_name(backbone)
        weights = backbone.weights(inner)
        kept = {key: value for key, value in weights.items() if f".{layer_name}." not in key}
        backbone.set_weights(name, kept)
    layer = backbone.model.get_output_embeddings()
    layer.lora_A[name].weight.copy_(down)
    layer.lora_B[name].weight.copy_(up / layer.scaling[name])


def _factors(backbone: Backbone, adapter: str | None) -> tuple[Tensor, Tensor]:
    """Return ``down`` and ``up``, such that an adapter adds ``up @ down`` to the output layer.

    Their shapes are ``[rank, hidden size]`` and ``[vocabulary, rank]``. The rank is 0 if the
    adapter leaves the layer alone.
    """
    layer = backbone.model.get_output_embeddings()
    if adapter is not None:
        config = backbone.adapter_config(adapter)
        if config.use_dora or config.lora_bias:
            raise InputError(
                f"An adapter with use_dora or lora_bias cannot be extended. {_USE_DIRECT}"
            )
    if isinstance(layer, LoraLayer) and adapter in layer.lora_A:
        up = layer.lora_B[adapter].weight * layer.scaling[adapter]
        return layer.lora_A[adapter].weight.float(), up.float()
    vocabulary, hidden_size = layer.weight.shape
    down = torch.zeros(0, hidden_size, device=backbone.device)
    return down, down.new_zeros(vocabulary, 0)


def _config_with_output_layer(
    backbone: Backbone, adapter: str | None, rank: int
) -> peft.LoraConfig:
    """Return an adapter's config with the output layer added, at this rank and with α = rank."""
    layer_name = _output_layer_name(backbone)
    if adapter is None:
        return peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=[layer_name])
    config = backbone.adapter_config(adapter)
    # The adapted layers are listed by name, whichever of PEFT's patterns had selected them.
    return dataclasses.replace(
        config,
        target_modules=sorted({*_adapted_layers(backbone, adapter), layer_name}),
        exclude_modules=None,
        layers_to_transform=None,
        layers_pattern=None,
        rank_pattern={**config.rank_pattern, layer_name: rank},
        alpha_pattern={**config.alpha_pattern, layer_name: rank},
    )


def _adapted_layers(backbone: Backbone, adapter: str) -> list[str]:
    return [
        name
        for name, module in backbone.model.named_modules()
        if isinstance(module, LoraLayer) and adapter in module.r
    ]


def _output_layer_name(backbone: Backbone) -> str:
    layer = backbone.model.get_output_embeddings()
    return next(name for name, module in backbone.model.named_modules() if module is layer)
