"""One loaded model, and the named LoRA adapters that take turns on it."""

import contextlib
import dataclasses
import functools
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.sources import (
    ADAPTER_WEIGHTS,
    AdapterSource,
    ModelSource,
    find_model,
    read_adapter_config,
)
from hierwrap.policies.llm.tokens import Tokens

_PEFT_PREFIX = "base_model.model."  # what PeftModel puts before the name of each saved weight

default_device: ContextVar[str] = ContextVar("default_device", default="")


class Backbone:
    """A frozen causal or encoder-decoder model. Get one from `load_backbone`."""

    def __init__(self, source: ModelSource, device: torch.device) -> None:
        self.source = source
        self.device = device
        model, tokenizer = _load(source)
        self.model = model.to(device).eval().requires_grad_(False)
        self.is_causal = not model.config.is_encoder_decoder
        self.tokens = Tokens(tokenizer, model.config, model.generation_config)
        self._configs: dict[str, peft.LoraConfig] = {}
        self._layers: list[BaseTunerLayer] = []
        self._trainable: dict[str, list[torch.nn.Parameter]] = {}
        self._active: str | None = None
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def using(self, adapter: str | None) -> Iterator[None]:
        """Run the model with this adapter, or bare, and then put back the one before."""
        with self._lock:
            before = self._active
            self._activate(adapter)
            try:
                yield
            finally:
                self._activate(before)

    def add_adapter(self, name: str, config: peft.LoraConfig, seed: int = 0) -> None:
        """Add an adapter that changes nothing yet."""
        with self._lock, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Already found a `peft_config`")
            torch.default_generator.manual_seed(seed)
            try:
                peft.inject_adapter_in_model(config, self.model, name)
            except ValueError as error:
                raise InputError(f"The adapter does not fit {self.source}: {error}") from error
            self._configs[name] = config
            self._layers = [m for m in self.model.modules() if isinstance(m, BaseTunerLayer)]
            self.model.eval()
            self._activate(self._active)

    def load_adapter(self, source: AdapterSource, name: str | None = None) -> str:
        """Add a saved adapter, unless it is there already, and return its name."""
        name = name or f"saved_{source.digest}"
        with self._lock:
            if name not in self._configs:
                weights = read_weights(source.folder / ADAPTER_WEIGHTS)
                self.add_adapter(name, _lora_config(source.folder))
                if _shapes(weights) != _shapes(self.weights(name)):
                    self.remove_adapter(name)
                    raise InputError(
                        f"The adapter {source.folder} does not fit {self.source}: its weights "
                        "have other names or shapes. Use the model that it was trained on."
                    )
                self.set_weights(name, weights)
        return name

    def remove_adapter(self, name: str) -> None:
        """Free an adapter's weights."""
        with self._lock:
            for layer in self._layers:
                layer.delete_adapter(name)
            del self._configs[name], self.model.peft_config[name]
            self._trainable.pop(name, None)
            self._activate(self._active)

    def save_adapter(self, name: str, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """Write an ordinary PEFT folder, which names the model's exact revision."""
        folder.mkdir(parents=True, exist_ok=True)
        weights = {key: value.to(dtype) for key, value in self.weights(name).items()}
        write_weights(weights, folder / ADAPTER_WEIGHTS, {"format": "pt"})
        config = dataclasses.replace(
            self._configs[name],
            base_model_name_or_path=self.source.name,
            revision=self.source.revision,
            task_type="CAUSAL_LM" if self.is_causal else "SEQ_2_SEQ_LM",
            inference_mode=True,
        )
        # PEFT keeps a set, whose order would make the file differ from run to run.
        if isinstance(config.target_modules, set):
            config.target_modules = sorted(config.target_modules)
        config.save_pretrained(folder)

    def parameters(self, name: str) -> list[torch.nn.Parameter]:
        """Return an adapter's parameters, in an order that is the same for all of its shape."""
        return [value for key, value in self.model.named_parameters() if name in key.split(".")]

    def unfreeze(self, name: str) -> list[torch.nn.Parameter]:
        """Let an adapter receive gradients from now on, and return its parameters."""
        self._trainable[name] = self.parameters(name)
        self._activate(self._active)
        return self._trainable[name]

    def weights(self, name: str) -> dict[str, torch.Tensor]:
        """Return an adapter's weights under the names that PEFT saves them by."""
        state = peft.get_peft_model_state_dict(
            self.model, adapter_name=name, save_embedding_layers=False
        )
        return {_PEFT_PREFIX + key: value for key, value in state.items()}

    def set_weights(self, name: str, weights: dict[str, torch.Tensor]) -> None:
        """Overwrite an adapter with what `weights` returned."""
        state = {key.removeprefix(_PEFT_PREFIX): value for key, value in weights.items()}
        peft.set_peft_model_state_dict(self.model, state, adapter_name=name)

    def _activate(self, adapter: str | None) -> None:
        self._active = adapter
        for layer in self._layers:
            layer.set_adapter([adapter] if adapter else [], inference_mode=True)
        # PEFT has just frozen every adapter. One that waits for its backward pass would silently
        # get no gradient.
        for parameters in self._trainable.values():
            for parameter in parameters:
                parameter.requires_grad_(True)


def load_backbone(model: str) -> Backbone:
    """Return the process's one copy of ``MODEL[@REVISION]``.

    It lives on the device named by ``HIERWRAP_LLM_DEVICE``, or else by a run's
    ``default_device``, or else on a GPU if there is one.
    """
    default = default_device.get() or ("cuda" if torch.cuda.is_available() else "cpu")
    return _shared_backbone(find_model(model), os.environ.get("HIERWRAP_LLM_DEVICE", default))


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Read a safetensors file."""
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"Cannot read {path} ({error}). Restore it, or train again.") from error


def write_weights(weights: dict[str, torch.Tensor], path: Path, metadata: dict[str, str]) -> None:
    """Write a safetensors file, so that an interruption leaves the previous one whole."""
    partial = path.with_suffix(".partial")
    save_file({k: v.detach().cpu().contiguous() for k, v in weights.items()}, partial, metadata)
    partial.replace(path)


@functools.cache
def _shared_backbone(source: ModelSource, device: str) -> Backbone:
    return Backbone(source, torch.device(device))


def _load(source: ModelSource) -> tuple[Any, Any]:
    where = {"pretrained_model_name_or_path": source.name, "revision": source.revision}
    try:
        with torch.random.fork_rng(devices=[]), _quietly():
            config = transformers.AutoConfig.from_pretrained(**where, trust_remote_code=False)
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


def _lora_config(folder: Path) -> peft.LoraConfig:
    # Without the model's name: PEFT warns when the same model has moved to another folder.
    settings = read_adapter_config(folder) | {"base_model_name_or_path": None}
    return peft.LoraConfig.from_peft_type(**settings)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}
