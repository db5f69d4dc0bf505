"""A quicker copy of a backbone for one adapter alone: merged into it, and perhaps quantised."""

import functools
import warnings

import torch
from peft.tuners.tuners_utils import BaseTunerLayer

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.sources import AdapterSource, ModelSource


@functools.lru_cache(maxsize=2)
def merged_backbone(
    model: ModelSource, adapter: AdapterSource | None, device: str, quantised: bool
) -> Backbone:
    """Return a backbone that answers as the adapter would. It takes no other, and cannot learn."""
    if quantised and torch.device(device).type != "cpu":
        raise InputError("int8 weights run on a CPU only. Use weights=merged on a GPU.")
    backbone = Backbone(model, torch.device(device))
    if adapter is not None:
        _merge(backbone.model, backbone.load_adapter(adapter))
    if quantised:
        _quantise(backbone.model)
    return backbone


def _merge(model: torch.nn.Module, adapter: str) -> None:
    for path, layer in list(model.named_modules()):
        if isinstance(layer, BaseTunerLayer):
            layer.merge(adapter_names=[adapter])
            model.set_submodule(path, layer.get_base_layer())


def _quantise(model: torch.nn.Module) -> None:
    """Give each linear layer 8-bit weights. Its inputs are rounded a batch at a time."""
    # Torch warns that this interface is moving to the separate package torchao.
    with warnings.catch_warnings(action="ignore"):
        tools = torch.ao.quantization
        recipe = {torch.nn.Linear: tools.per_channel_dynamic_qconfig}
        tools.quantize_dynamic(model, recipe, inplace=True)
