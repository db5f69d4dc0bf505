"""Reads a model and its tokenizer, without running any code that comes with them."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.sources import ModelSource


def load_model(source: ModelSource) -> tuple[Any, Any]:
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
            model = auto.from_pretrained(
                **where, config=config, dtype=torch.float32, use_safetensors=True
            )
            return model, transformers.AutoTokenizer.from_pretrained(**where)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot load {source} as a causal or encoder-decoder language model with safetensors "
            f"weights: {str(error).partition(chr(10))[0]}"
        ) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide progress bars, and a notice about Flan-T5's own config that no user can act on."""

    def matters(record: logging.LogRecord) -> bool:
        return "we will NOT tie them" not in record.getMessage()

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(matters)
    was_enabled = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        logger.removeFilter(matters)
        if was_enabled:
            transformers.logging.enable_progress_bar()
