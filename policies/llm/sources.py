"""Find models and adapters, and say exactly which weights they are, without loading them."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import hierwrap
from hierwrap.core.errors import InputError, quote, unknown

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_TOKENIZER_FILES = "*token*.json", "chat_template.*", "vocab.*", "merges.txt", "*.model"

_UNSUPPORTED = {
    "alora_invocation_tokens": "an activated LoRA (aLoRA), which applies to some tokens only",
    "arrow_config": "an Arrow router, which needs a library of other adapters",
    "megatron_config": "a LoRA for Megatron's parallel layers",
}
# These leave the backbone's weights alone. Any other, even of a later PEFT, is taken not to.
_PLAIN_SETTINGS = re.compile(
    r"r|(target|exclude)_modules|target_parameters|layers_to_transform|(layers|rank|alpha)_pattern"
    r"|lora_(alpha|dropout|bias)|use_(rslora|dora|bdlora)|(eva|velora)_config|fan_in_fan_out"
    r"|megatron_core|qalora_group_size|(task|peft)_type|peft_version|base_model_name_or_path"
    r"|revision|inference_mode|auto_mapping"
)
_PLAIN_VALUES: dict[str, list[object]] = {
    "bias": ["none"],
    "init_lora_weights": [True, "gaussian", "eva", "orthogonal", "nora"],
}


@dataclass(frozen=True)
class ModelSource:
    """A hub model at one commit, or a folder (whose ``revision`` is ``None``)."""

    name: str
    revision: str | None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @functools.cached_property
    def fingerprint(self) -> str:
        """A text that changes when the weights do."""
        if self.revision:
            return str(self)
        return _digest(sorted(Path(self.name).glob("*.safetensors")))

    @functools.cached_property
    def settings_digest(self) -> str:
        """A digest of a folder's config and tokenizer. A commit on the hub covers its own."""
        patterns = "*config.json", *_TOKENIZER_FILES
        return "" if self.revision else _digest(_files(Path(self.name), patterns))


@dataclass(frozen=True)
class AdapterSource:
    """A PEFT folder.

    Attributes:
        model: The model that it was made for.
        digest: Of its config and weights.
        tokenizer: A digest of its own tokenizer, or empty if it has none.
        changes_backbone: Whether loading it alters the model's own weights or layers.
        is_shareable: Whether it can use the same copy of the model as other adapters.
    """

    folder: Path
    model: str
    digest: str
    tokenizer: str
    changes_backbone: bool
    is_shareable: bool


@functools.cache
def find_model(model: str) -> ModelSource:
    """Resolve ``MODEL[@REVISION]`` to a folder, or to a commit on the hub."""
    folder = Path(model).expanduser()
    if (folder / "config.json").is_file():
        return ModelSource(str(folder.resolve()), None)
    if (folder / ADAPTER_CONFIG).is_file():
        raise InputError(f"{model} is an adapter, not a model. Use 'lora:{model}'.")
    name, _, revision = model.partition("@")
    return ModelSource(name, _find_commit(name, revision or None))


def _find_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        # The hub's cache keeps each file in a folder named after its commit.
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (OSError, ValueError, EntryNotFoundError) as error:
        at = f" at revision {quote(revision)}" if revision else ""
        raise InputError(
            f"Cannot find the model {name[:200]!r}{at}: it is no folder with a config.json, and "
            f"the Hugging Face hub did not supply it ({type(error).__name__}). Check the name, "
            "the connection, and your login if the model is gated."
        ) from error


def shipped_adapters() -> dict[str, Path]:
    """Return the folders of the adapters that come with hierwrap, by name."""
    return {
        config.parent.name: config.parent
        for root in hierwrap.__path__
        for config in sorted(Path(root).glob(f"registry/adapters/*/{ADAPTER_CONFIG}"))
    }


def find_adapter(adapter: str | os.PathLike[str]) -> AdapterSource:
    """Resolve a shipped adapter's name, a PEFT folder, or ``OWNER/NAME[@REVISION]`` on the hub."""
    folder = shipped_adapters().get(str(adapter), Path(adapter).expanduser().absolute())
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on overlong names)
        folder = _download_adapter(adapter)
    files = [folder / ADAPTER_CONFIG, folder / ADAPTER_WEIGHTS]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(
            f"{folder} is not a PEFT folder: it has no {' and no '.join(missing)}. "
            "An adapter_model.bin is a pickle, and is never read: save it again as safetensors."
        )
    config = read_adapter_config(folder)
    name, revision = config["base_model_name_or_path"], config.get("revision")
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    is_plain = all(
        not value or _PLAIN_SETTINGS.fullmatch(key) or value in _PLAIN_VALUES.get(key, [])
        for key, value in config.items()
    )
    return AdapterSource(
        folder,
        model=f"{name}@{revision}" if revision else str(name),
        digest=_digest(files),
        tokenizer=_digest(_files(folder, _TOKENIZER_FILES)) if has_tokenizer else "",
        changes_backbone=not is_plain,
        # PEFT allows only one adapter with target_parameters on a model.
        is_shareable=is_plain and not has_tokenizer and not config.get("target_parameters"),
    )


def _download_adapter(adapter: str | os.PathLike[str]) -> Path:
    from huggingface_hub import snapshot_download

    advice = "The path of a PEFT folder works too, and so does OWNER/NAME on the Hugging Face hub"
    if isinstance(adapter, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", adapter):
        name, _, revision = adapter.partition("@")
        wanted = [ADAPTER_CONFIG, ADAPTER_WEIGHTS, *_TOKENIZER_FILES]
        try:
            return Path(
                snapshot_download(
                    name, revision=revision or None, allow_patterns=wanted, ignore_patterns="*/*"
                )
            )
        except (OSError, ValueError) as error:
            advice += f", which did not supply this one ({type(error).__name__})"
    raise InputError(f"{unknown('adapter', str(adapter), shipped_adapters())} {advice}.")


def read_adapter_config(folder: Path) -> dict[str, object]:
    """Return the settings of a LoRA adapter, and refuse any other kind by its name."""
    path = folder / ADAPTER_CONFIG
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Save the adapter again.") from error
    if (kind := config.get("peft_type") if isinstance(config, dict) else None) != "LORA":
        raise InputError(
            f"{path} describes an adapter of type {quote(kind)}, and only LORA is supported. "
            "If PEFT can merge it (merge_and_unload), save the merged model and use 'hf:FOLDER'."
        )
    if not config.get("base_model_name_or_path"):
        raise InputError(f"{path} does not name its model. Set 'base_model_name_or_path' there.")
    for key, name in _UNSUPPORTED.items():
        if config.get(key):
            raise InputError(f"{folder} is {name} ({key}). Serve it, and use 'openai:MODEL'.")
    if (task := config.get("task_type")) not in (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"):
        raise InputError(f"{folder} is an adapter for {quote(task)}. Use one that writes text.")
    return config


def _files(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
