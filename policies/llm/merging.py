"""The backbone that answers for an adapter: the shared one, or a copy of its own."""

import contextlib
import functools
import warnings

import torch
from peft.tuners.lora import LoraLayer

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.backbone import Backbone, load_backbone, model_device
from hierwrap.policies.llm.sources import AdapterSource, ModelSource, find_model

_UNSHARED: set[AdapterSource] = set()


def backbone_for(
    model: str, adapter: AdapterSource | None, dtype: str, weights: str
) -> tuple[Backbone, str | None]:
    """Return a backbone, and the name of the adapter to use on it if it is not built in."""
    if weights == "shared" and adapter is None:
        return load_backbone(model, dtype), None
    if weights == "shared" and adapter and adapter.is_shareable and adapter not in _UNSHARED:
        backbone = load_backbone(model, dtype)
        # Weights under other names are left to PEFT's loader: saved embeddings, or old names.
        with contextlib.suppress(InputError):
            return backbone, backbone.load_adapter(adapter)
        _UNSHARED.add(adapter)
    return private_backbone(find_model(model), adapter, model_device(), dtype, weights), None


@functools.lru_cache(maxsize=2)
def private_backbone(
    model: ModelSource, adapter: AdapterSource | None, device: str, dtype: str, weights: str
) -> Backbone:
    """Return a copy of a model with the adapter built in. It takes no other, and cannot learn."""
    if weights == "int8" and torch.device(device).type != "cpu":
        raise InputError("int8 weights run on a CPU only. Use weights=merged on a GPU.")
    backbone = Backbone(model, torch.device(device), dtype, adapter)
    if weights != "shared":
        _merge(backbone.model)
    if weights == "int8":
        _quantise(backbone.model)
    return backbone


def _merge(model: torch.nn.Module) -> None:
    # Innermost first, as the layers of target_parameters are nested.
    for path, layer in reversed(list(model.named_modules())):
        if isinstance(layer, LoraLayer):
            base = layer.get_base_layer()
            # Embeddings and the output layer often share a weight, which must change for one only.
            for name, weight in list(base.named_parameters(recurse=False)):
                setattr(base, name, torch.nn.Parameter(weight.clone(), requires_grad=False))
            try:
                layer.merge()
            except RuntimeError as error:
                raise InputError(f"PEFT cannot merge it: {error} Use weights=shared.") from error
            model.set_submodule(path, base)


def _quantise(model: torch.nn.Module) -> None:
    """Give each linear layer 8-bit weights. Its inputs are rounded a batch at a time."""
    # Torch warns that this interface is moving to the separate package torchao.
    with warnings.catch_warnings(action="ignore"):
        tools = torch.ao.quantization
        recipe = {torch.nn.Linear: tools.per_channel_dynamic_qconfig}
        tools.quantize_dynamic(model, recipe, inplace=True)
