"""One loaded model, shared by any number of named LoRA adapters.

A planner, an executor and their critics are usually adapters on the same base model, so a process
keeps one copy of it: `load_backbone` returns that copy, and `Backbone.using` activates an adapter.
An adapter that is merged, quantised or unable to share gets a copy from `private_backbone`.
"""

import contextlib
import dataclasses
import functools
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
from hierwrap.policies.llm.loading import (
    TIED_LAYER_WARNING,
    apply_adapter,
    load_model,
    lora_config,
    merge_adapter,
    quantise,
)
from hierwrap.policies.llm.sources import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    AdapterSource,
    ModelSource,
    find_model,
)
from hierwrap.policies.llm.tokens import Tokens
from hierwrap.policies.storage import Tensors, read_safetensors, write_safetensors

_PEFT_PREFIX = "base_model.model."
"""What PeftModel puts before the name of each saved weight."""

default_device: ContextVar[str] = ContextVar("default_device", default="")
"""The device of the current run, on which its language models load."""


class Backbone:
    """A frozen causal or encoder-decoder model. Get the shared one from `load_backbone`.

    Args:
        source: The model to load.
        device: Where its weights go.
        dtype: A torch dtype's name, or ``"auto"`` for the stored dtype.
        built_in: An adapter that becomes part of this copy, which then takes no other adapter.

    Attributes:
        model: The transformers model, in eval mode.
        is_causal: Whether the model is decoder-only.
        batching: How its prompts can be batched.
        tokens: Its tokenizer and chat template.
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
        self._adapter_configs: dict[str, peft.LoraConfig] = {}
        self._lora_layers: list[BaseTunerLayer] = []
        self._trainable: dict[str, list[torch.nn.Parameter]] = {}
        self._active_adapter: str | None = None
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def using(self, adapter: str | None) -> Iterator[None]:
        """Run the model with the adapter of this name, or with none, within a ``with`` block.

        Blocks may be nested. Other threads wait until the outermost block ends.
        """
        with self._lock:
            previous = self._active_adapter
            self._switch_to(adapter)
            try:
                yield
            finally:
                self._switch_to(previous)

    def add_adapter(self, name: str, config: peft.LoraConfig, seed: int = 0) -> None:
        """Add a frozen adapter, whose initial weights depend on ``seed`` alone."""
        with self._lock, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Already found a `peft_config`")
            warnings.filterwarnings("ignore", TIED_LAYER_WARNING)
            torch.default_generator.manual_seed(seed)
            try:
                peft.inject_adapter_in_model(config, self.model, name)
            except ValueError as error:
                raise InputError(f"The adapter does not fit {self.source}: {error}") from error
            peft.functional.cast_adapter_dtype(self.model, name)  # to float32, as PeftModel does
            self._adapter_configs[name] = config
            self._lora_layers = [
                module for module in self.model.modules() if isinstance(module, BaseTunerLayer)
            ]
            self.model.eval()
            self._configure_layers()

    def load_adapter(self, source: AdapterSource, name: str | None = None) -> str:
        """Add a saved adapter, unless its name is in use already, and return the name.

        The default name comes from the adapter's digest, so equal adapters are loaded only once.
        """
        if source.changes_backbone:
            raise InputError(
                f"The adapter {source.folder} changes weights of its backbone, so it can plan but "
                "not be trained here. Merge it (PEFT's merge_and_unload), and train on that model."
            )
        name = name or f"saved_{source.digest}"
        with self._lock:
            if name in self._adapter_configs:
                return name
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
            for layer in self._lora_layers:
                layer.delete_adapter(name)
            del self._adapter_configs[name]
            del self.model.peft_config[name]
            self._trainable.pop(name, None)
            self._configure_layers()

    def save_adapter(self, name: str, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """Write an ordinary PEFT folder, which names the base model's exact revision."""
        folder.mkdir(parents=True, exist_ok=True)
        weights = {key: value.to(dtype) for key, value in self.weights(name).items()}
        write_safetensors(folder / ADAPTER_WEIGHTS, weights, {"format": "pt"})
        config = dataclasses.replace(
            self._adapter_configs[name],
            base_model_name_or_path=self.source.name,
            revision=self.source.revision,
            task_type="CAUSAL_LM" if self.is_causal else "SEQ_2_SEQ_LM",
            inference_mode=True,
        )
        # PEFT keeps a set, whose order would make the file differ from run to run.
        if isinstance(config.target_modules, set):
            config.target_modules = sorted(config.target_modules)
        # PEFT's write is not atomic, so it goes to a scratch folder first.
        with tempfile.TemporaryDirectory() as scratch:
            config.save_pretrained(scratch)
            config_text = Path(scratch, ADAPTER_CONFIG).read_text("utf-8")
        write_text(folder / ADAPTER_CONFIG, config_text)

    def adapter_config(self, name: str) -> peft.LoraConfig:
        """Return the config with which an adapter was added."""
        return self._adapter_configs[name]

    def parameters(self, name: str) -> list[torch.nn.Parameter]:
        """Return an adapter's parameters. Adapters with equal configs give them in one order."""
        return [value for key, value in self.model.named_parameters() if name in key.split(".")]

    def unfreeze(self, name: str) -> list[torch.nn.Parameter]:
        """Let an adapter receive gradients until it is removed, and return its parameters."""
        self._trainable[name] = self.parameters(name)
        self._configure_layers()
        return self._trainable[name]

    def weights(self, name: str) -> Tensors:
        """Return an adapter's weights, under the names that they have in a PEFT folder."""
        state = peft.get_peft_model_state_dict(
            self.model, adapter_name=name, save_embedding_layers=False
        )
        return {_PEFT_PREFIX + key: value for key, value in state.items()}

    def set_weights(self, name: str, weights: Tensors) -> None:
        """Overwrite an adapter's weights, given under the names that `weights` returns."""
        state = {key.removeprefix(_PEFT_PREFIX): value for key, value in weights.items()}
        peft.set_peft_model_state_dict(self.model, state, adapter_name=name)

    def _switch_to(self, adapter: str | None) -> None:
        if adapter != self._active_adapter:
            self._active_adapter = adapter
            self._configure_layers()

    def _configure_layers(self) -> None:
        """Make each LoRA layer use the active adapter, and keep the trainable ones trainable."""
        for layer in self._lora_layers:
            active = [self._active_adapter] if self._active_adapter else []
            layer.set_adapter(active, inference_mode=True)
        # PEFT has just frozen every adapter. One that waits for its backward pass would silently
        # get no gradient.
        for parameters in self._trainable.values():
            for parameter in parameters:
                parameter.requires_grad_(True)


def _shapes(weights: Tensors) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}


_in_use: weakref.WeakValueDictionary[tuple[ModelSource, str, str], Backbone]
_in_use = weakref.WeakValueDictionary()
"""Every shared backbone that something still refers to, by model, device and dtype."""
_most_recent: dict[tuple[ModelSource, str], Backbone] = {}
"""Keeps one copy of each model loaded between its uses, by model and device."""
_unshareable_adapters: set[AdapterSource] = set()
"""The adapters that failed to load on a shared backbone."""
_LOADING_LOCK = threading.Lock()


def load_backbone(model: str, dtype: str = "float32") -> Backbone:
    """Return the process's shared copy of a model, and load it if necessary.

    A copy in another dtype is freed first, unless something still uses it.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder.
        dtype: A torch dtype's name, ``"auto"`` for the stored dtype, or ``"fastest"``.
    """
    source = find_model(model)
    device = model_device()
    dtype = resolve_dtype(dtype)
    with _LOADING_LOCK:
        backbone = _in_use.get((source, device, dtype))
        if backbone is None:
            if (source, device) in _most_recent:
                del _most_recent[source, device]
                gc.collect()  # a model's modules can refer to each other
            backbone = Backbone(source, torch.device(device), dtype)
            _in_use[source, device, dtype] = backbone
        _most_recent[source, device] = backbone
    return backbone


@functools.lru_cache(maxsize=2)
def private_backbone(
    model: ModelSource, adapter: AdapterSource | None, device: str, dtype: str, weights: str
) -> Backbone:
    """Return a separate copy of a model with the adapter built in. The copy cannot be trained.

    With ``weights="shared"``, the adapter keeps its separate layers. ``"merged"`` adds it to the
    model's weights, and ``"int8"`` also quantises the merged weights.
    """
    if weights == "int8" and torch.device(device).type != "cpu":
        raise InputError("int8 weights run on a CPU only. Use weights=merged on a GPU.")
    backbone = Backbone(model, torch.device(device), dtype, built_in=adapter)
    if weights != "shared":
        merge_adapter(backbone.model)
    if weights == "int8":
        quantise(backbone.model)
    return backbone


def backbone_for(
    model: str, adapter: AdapterSource | None, dtype: str, weights: str
) -> tuple[Backbone, str | None]:
    """Return the backbone that answers for a `LocalLLM`: the shared one wherever possible.

    Returns:
        The backbone, and the adapter's name on it: ``None`` if it is built in or there is none.
    """
    if weights == "shared":
        if adapter is None:
            return load_backbone(model, dtype), None
        if adapter.is_shareable and adapter not in _unshareable_adapters:
            backbone = load_backbone(model, dtype)
            try:
                return backbone, backbone.load_adapter(adapter)
            except InputError:
                # A private copy may still work, as it uses PEFT's loader, which also reads saved
                # embeddings and the weight names of older PEFT versions. That loader raises the
                # error again for an adapter that really does not fit.
                _unshareable_adapters.add(adapter)
    return private_backbone(find_model(model), adapter, model_device(), dtype, weights), None


def model_device() -> str:
    """Return the name of the device on which language models load.

    The environment variable ``HIERWRAP_LLM_DEVICE`` comes first, and the run's `default_device`
    second. If neither is set, the device is a GPU if there is one, and otherwise the CPU.
    """
    if "HIERWRAP_LLM_DEVICE" in os.environ:
        return os.environ["HIERWRAP_LLM_DEVICE"]
    if default_device.get():
        return default_device.get()
    return "cuda" if torch.cuda.is_available() else "cpu"


def resolve_dtype(dtype: str) -> str:
    """Turn ``"fastest"`` into bfloat16 where the device computes in it natively, else float32.

    >>> resolve_dtype("float16")
    'float16'
    """
    if dtype != "fastest":
        return dtype
    return "bfloat16" if _has_native_bfloat16(torch.device(model_device())) else "float32"


def inference_dtype(training_dtype: str) -> str:
    """Return the dtype for inference, given the dtype in which the model's adapter trains.

    On a CPU, ``"fastest"`` gives float32, so that a score does not depend on the processor.
    """
    if training_dtype == "fastest" and torch.device(model_device()).type == "cpu":
        return "float32"
    return resolve_dtype(training_dtype)


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        index = -1 if device.index is None else device.index  # -1 keeps the current GPU
        with torch.cuda.device(index):
            # By default torch also counts emulation, as on a T4, which is slower than float32.
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
