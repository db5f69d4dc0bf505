"""One loaded model, shared by any number of named LoRA adapters."""

import contextlib
import dataclasses
import gc
import os
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import peft
import peft.functional
import torch
from peft.tuners.tuners_utils import BaseTunerLayer

from hierwrap.core.errors import InputError
from hierwrap.core.files import write_text
from hierwrap.policies.llm.batching import batching_of
from hierwrap.policies.llm.loading import apply_adapter, load_model, lora_config
from hierwrap.policies.llm.sources import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    AdapterSource,
    ModelSource,
    find_model,
)
from hierwrap.policies.llm.tokens import Tokens
from hierwrap.policies.storage import read_safetensors, write_safetensors

_PEFT_PREFIX = "base_model.model."  # what PeftModel puts before the name of each saved weight

default_device: ContextVar[str] = ContextVar("default_device", default="")


class Backbone:
    """A frozen causal or encoder-decoder model. Get the shared one from `load_backbone`.

    Args:
        built_in: An adapter that becomes part of this copy of the model, which takes no other.
    """

    def __init__(
        self,
        source: ModelSource,
        device: torch.device,
        dtype: str = "float32",
        built_in: AdapterSource | None = None,
    ) -> None:
        self.source = source
        self.device = device
        self.dtype = dtype
        model, tokenizer = load_model(source, dtype)
        if built_in is not None:
            model, tokenizer = apply_adapter(model, tokenizer, built_in)
        self.model = model.to(device).eval().requires_grad_(False)
        self.is_causal = not model.config.is_encoder_decoder
        self.batching = batching_of(self.model)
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
            self._switch(adapter)
            try:
                yield
            finally:
                self._switch(before)

    def add_adapter(self, name: str, config: peft.LoraConfig, seed: int = 0) -> None:
        """Add a newly initialised adapter."""
        with self._lock, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Already found a `peft_config`")
            torch.default_generator.manual_seed(seed)
            try:
                peft.inject_adapter_in_model(config, self.model, name)
            except ValueError as error:
                raise InputError(f"The adapter does not fit {self.source}: {error}") from error
            peft.functional.cast_adapter_dtype(self.model, name)  # to float32, as PeftModel does
            self._configs[name] = config
            self._layers = [m for m in self.model.modules() if isinstance(m, BaseTunerLayer)]
            self.model.eval()
            self._activate(self._active)

    def load_adapter(self, source: AdapterSource, name: str | None = None) -> str:
        """Add a saved adapter, unless it is there already, and return its name."""
        if source.changes_backbone:
            raise InputError(
                f"The adapter {source.folder} changes weights of its backbone, so it can plan but "
                "not be trained here. Merge it (PEFT's merge_and_unload), and train on that model."
            )
        name = name or f"saved_{source.digest}"
        with self._lock:
            if name not in self._configs:
                weights, _ = read_safetensors(source.folder / ADAPTER_WEIGHTS)
                self.add_adapter(name, lora_config(source.folder))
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
        write_safetensors(folder / ADAPTER_WEIGHTS, weights, {"format": "pt"})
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
        with tempfile.TemporaryDirectory() as scratch:
            config.save_pretrained(scratch)
            write_text(folder / ADAPTER_CONFIG, Path(scratch, ADAPTER_CONFIG).read_text("utf-8"))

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
        """Load an adapter's weights, named as `weights` names them."""
        state = {key.removeprefix(_PEFT_PREFIX): value for key, value in weights.items()}
        peft.set_peft_model_state_dict(self.model, state, adapter_name=name)

    def _switch(self, adapter: str | None) -> None:
        if adapter != self._active:
            self._activate(adapter)

    def _activate(self, adapter: str | None) -> None:
        self._active = adapter
        for layer in self._layers:
            layer.set_adapter([adapter] if adapter else [], inference_mode=True)
        # PEFT has just frozen every adapter. One that waits for its backward pass would silently
        # get no gradient.
        for parameters in self._trainable.values():
            for parameter in parameters:
                parameter.requires_grad_(True)


_loaded: weakref.WeakValueDictionary[tuple[ModelSource, str, str], Backbone]
_loaded = weakref.WeakValueDictionary()
"""Every backbone that is still in use, by model, device and dtype."""
_latest: dict[tuple[ModelSource, str], Backbone] = {}
"""Keeps one copy of each model loaded between its uses."""
_LOADING = threading.Lock()


def load_backbone(model: str, dtype: str = "float32") -> Backbone:
    """Return the process's one copy of ``MODEL[@REVISION]``.

    A copy in another dtype is freed first, unless something still uses it.

    Args:
        dtype: A torch dtype's name, ``"auto"`` for the model's own, or ``"fastest"``.
    """
    source = find_model(model)
    device = model_device()
    dtype = resolve_dtype(dtype)
    with _LOADING:
        backbone = _loaded.get((source, device, dtype))
        if backbone is None:
            if (source, device) in _latest:
                del _latest[source, device]
                gc.collect()  # a model's modules can refer to each other
            backbone = Backbone(source, torch.device(device), dtype)
            _loaded[source, device, dtype] = backbone
        _latest[source, device] = backbone
    return backbone


def resolve_dtype(dtype: str) -> str:
    """Turn ``"fastest"`` into bfloat16 where the device computes in it natively, else float32."""
    if dtype != "fastest":
        return dtype
    device = torch.device(model_device())
    if device.type == "cuda":
        # By default torch also counts emulation, as on a T4, which is slower than float32.
        with torch.cuda.device(-1 if device.index is None else device.index):
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if is_native else "float32"


def inference_dtype(training_dtype: str) -> str:
    """Return the dtype in which a model plays, given the one in which its adapter trains.

    On a CPU, ``"fastest"`` plays in float32, so that a score does not depend on the processor.
    """
    if training_dtype == "fastest" and torch.device(model_device()).type == "cpu":
        return "float32"
    return resolve_dtype(training_dtype)


def model_device() -> str:
    """Return ``HIERWRAP_LLM_DEVICE``, or else a run's ``default_device``, or else any GPU."""
    default = default_device.get() or ("cuda" if torch.cuda.is_available() else "cpu")
    return os.environ.get("HIERWRAP_LLM_DEVICE", default)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}
