"""Load models, tokenizers and adapters, without running any code that comes with them."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors import SafetensorError, safe_open

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.sources import (
    ADAPTER_WEIGHTS,
    AdapterSource,
    ModelSource,
    read_adapter_config,
)


def load_model(source: ModelSource, dtype: str) -> tuple[Any, Any]:
    """Return a transformers model and its tokenizer."""
    where: dict[str, Any] = {
        "pretrained_model_name_or_path": source.name,
        "revision": source.revision,
        "trust_remote_code": False,
    }
    try:
        with torch.random.fork_rng(devices=[]), _quietly():
            config = transformers.AutoConfig.from_pretrained(**where)
            auto = transformers.AutoModelForCausalLM
            if config.is_encoder_decoder:
                auto = transformers.AutoModelForSeq2SeqLM
            if getattr(config, "dense_act_fn", None) == "gelu_new":
                config.dense_act_fn = "gelu_pytorch_tanh"  # the same function, in one kernel
            model = auto.from_pretrained(**where, config=config, dtype=dtype, use_safetensors=True)
            return model, transformers.AutoTokenizer.from_pretrained(**where)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot load {source} as a causal or encoder-decoder language model with safetensors "
            f"weights: {str(error).partition(chr(10))[0]}"
        ) from error


def apply_adapter(model: Any, tokenizer: Any, adapter: AdapterSource) -> tuple[Any, Any]:
    """Let PEFT load an adapter into a model for good. Return the model and the tokenizer to use."""
    config = lora_config(adapter.folder)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # for new embeddings, and PiSSA's random SVD
            if adapter.tokenizer:
                tokenizer = transformers.AutoTokenizer.from_pretrained(
                    adapter.folder, trust_remote_code=False
                )
            if (size := _vocabulary_size(model, tokenizer, adapter)) is not None:
                model.resize_token_embeddings(size)
            adapted = peft.PeftModel.from_pretrained(
                model, adapter.folder, config=config, strict_adapter_check="error"
            )
            return adapted.get_base_model(), tokenizer
    except SafetensorError as error:
        raise InputError(f"{adapter.folder} is damaged ({error}). Restore it.") from error
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The adapter {adapter.folder} does not fit {model.name_or_path}: "
            f"{' '.join(str(error).split())[:300]} Use the model that it was trained on."
        ) from error


def lora_config(folder: Path) -> peft.LoraConfig:
    # Without the model's name: PEFT warns when the same model has moved to another folder.
    settings = read_adapter_config(folder) | {"base_model_name_or_path": None}
    try:
        return peft.LoraConfig.from_peft_type(**settings)
    except (ValueError, TypeError) as error:
        raise InputError(f"PEFT cannot read the config in {folder}: {error}") from error


def _vocabulary_size(model: Any, tokenizer: Any, adapter: AdapterSource) -> int | None:
    """Return the number of embeddings that an adapter was trained with, if the model's differs."""
    embeddings = model.get_input_embeddings()
    name = next(name for name, module in model.named_modules() if module is embeddings)
    size = max(len(embeddings.weight), len(tokenizer) if adapter.tokenizer else 0)
    with safe_open(adapter.folder / ADAPTER_WEIGHTS, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            if key.endswith((f".{name}.weight", f".{name}.base_layer.weight")):
                size = file.get_slice(key).get_shape()[0]
    return size if size != len(embeddings.weight) else None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide progress bars, and a notice about Flan-T5's own config that no user can act on."""

    def matters(record: logging.LogRecord) -> bool:
        return "we will NOT tie them" not in record.getMessage()

    def hidden_bar(create: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return create(*args, **(kwargs | {"disable": True}))

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(matters)
    # disable_progress_bar() would also overwrite the user's choice for the hub's progress bars.
    earlier_hook = transformers.logging.set_tqdm_hook(hidden_bar)
    try:
        yield
    finally:
        logger.removeFilter(matters)
        transformers.logging.set_tqdm_hook(earlier_hook)
