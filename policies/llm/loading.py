"""Loads models, tokenizers and adapters with transformers and PEFT, and merges or quantises them.

No code that comes with a model is run, and no pickle is read. Loading leaves torch's global random
state and transformers' logging as they were. `backbone` decides what is loaded, and when.
"""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import peft
import torch
import transformers
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError, safe_open
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.sources import (
    ADAPTER_WEIGHTS,
    AdapterSource,
    ModelSource,
    read_adapter_config,
)

TIED_LAYER_WARNING = "Model has `tie_word_embeddings=True`"
"""PEFT warns that merging would change the embeddings too, but `merge_adapter` unties them."""


def load_model(source: ModelSource, dtype: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Return a causal or encoder-decoder model on the CPU, and its tokenizer."""
    location = {
        "pretrained_model_name_or_path": source.name,
        "revision": source.revision,
        "trust_remote_code": False,
    }
    try:
        with torch.random.fork_rng(devices=[]), _quietly():
            config = transformers.AutoConfig.from_pretrained(**location)
            if getattr(config, "dense_act_fn", None) == "gelu_new":
                config.dense_act_fn = "gelu_pytorch_tanh"  # the same function, in one kernel
            if config.is_encoder_decoder:
                model_class = transformers.AutoModelForSeq2SeqLM
            else:
                model_class = transformers.AutoModelForCausalLM
            model = model_class.from_pretrained(
                **location, config=config, dtype=dtype, use_safetensors=True
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(**location)
    except (OSError, ValueError, SafetensorError) as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot load {source} as a causal or encoder-decoder language model with safetensors "
            f"weights: {first_line}"
        ) from error
    return model, tokenizer


def apply_adapter(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, adapter: AdapterSource
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Let PEFT load an adapter into a model permanently.

    Returns:
        The adapted model and its tokenizer. A tokenizer that was saved with the adapter replaces
        the given one.
    """
    config = lora_config(adapter.folder)
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", TIED_LAYER_WARNING)
            # New embeddings are random, and so is the fast SVD by which PiSSA, a variant of LoRA,
            # initialises an adapter. The seed makes every load give the same weights.
            torch.default_generator.manual_seed(0)
            has_saved_tokenizer = bool(adapter.tokenizer_digest)
            if has_saved_tokenizer:
                tokenizer = transformers.AutoTokenizer.from_pretrained(
                    adapter.folder, trust_remote_code=False
                )
            vocabulary_size = _trained_vocabulary_size(model, tokenizer, adapter)
            if vocabulary_size != len(model.get_input_embeddings().weight):
                model.resize_token_embeddings(vocabulary_size)
            adapted = peft.PeftModel.from_pretrained(
                model, adapter.folder, config=config, strict_adapter_check="error"
            )
            return adapted.get_base_model(), tokenizer
    except SafetensorError as error:
        raise InputError(f"{adapter.folder} is damaged ({error}). Restore it.") from error
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"The adapter {adapter.folder} does not fit {model.name_or_path}: "
            f"{cause[:300]} Use the model that it was trained on."
        ) from error


def lora_config(folder: Path) -> peft.LoraConfig:
    """Return the config of the adapter in a PEFT folder."""
    settings = read_adapter_config(folder)
    # With the model's name, PEFT would warn whenever the same model has moved to another folder.
    settings["base_model_name_or_path"] = None
    try:
        return peft.LoraConfig.from_peft_type(**settings)
    except (ValueError, TypeError) as error:
        raise InputError(f"PEFT cannot read the config in {folder}: {error}") from error


def merge_adapter(model: torch.nn.Module) -> None:
    """Add each LoRA update to its base layer's weights, and remove the LoRA layers, in place."""
    # The innermost layer goes first, as PEFT nests LoRA layers under its setting target_parameters.
    for path, layer in reversed(list(model.named_modules())):
        if not isinstance(layer, LoraLayer):
            continue
        base_layer = layer.get_base_layer()
        # Embeddings and the output layer often share a weight, which must change for one only.
        for name, weight in list(base_layer.named_parameters(recurse=False)):
            setattr(base_layer, name, torch.nn.Parameter(weight.clone(), requires_grad=False))
        try:
            layer.merge()
        except RuntimeError as error:
            raise InputError(f"PEFT cannot merge it: {error} Use weights=shared.") from error
        model.set_submodule(path, base_layer)


def quantise(model: torch.nn.Module) -> None:
    """Give each linear layer 8-bit weights, in place, by torch's dynamic quantisation."""
    # Torch warns that this interface is moving to the separate package torchao.
    with warnings.catch_warnings(action="ignore"):
        quantization = torch.ao.quantization
        layers = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
        quantization.quantize_dynamic(model, layers, inplace=True)


def _trained_vocabulary_size(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, adapter: AdapterSource
) -> int:
    """Return the number of token embeddings that the model had while an adapter was trained."""
    embeddings = model.get_input_embeddings()
    size = len(embeddings.weight)
    has_saved_tokenizer = bool(adapter.tokenizer_digest)
    if has_saved_tokenizer:
        size = max(size, len(tokenizer))
    # Saved embeddings have the last word, as they may be padded beyond the tokenizer's size.
    name = next(name for name, module in model.named_modules() if module is embeddings)
    with safe_open(adapter.folder / ADAPTER_WEIGHTS, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            if key.endswith((f".{name}.weight", f".{name}.base_layer.weight")):
                size = file.get_slice(key).get_shape()[0]
    return size


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide progress bars, and a notice about Flan-T5's config that no user can act on."""

    def is_worth_showing(record: logging.LogRecord) -> bool:
        return "we will NOT tie them" not in record.getMessage()

    def make_hidden_bar(
        make_bar: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        hidden = {**kwargs, "disable": True}
        return make_bar(*args, **hidden)

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(is_worth_showing)
    # disable_progress_bar() would also overwrite the user's choice for the hub's progress bars.
    earlier_hook = transformers.logging.set_tqdm_hook(make_hidden_bar)
    try:
        yield
    finally:
        logger.removeFilter(is_worth_showing)
        transformers.logging.set_tqdm_hook(earlier_hook)
