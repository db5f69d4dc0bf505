"""Find models and adapters, and say exactly which weights they are, without loading them."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import hierwrap
from hierwrap.core.errors import InputError, quote, unknown

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"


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


@dataclass(frozen=True)
class AdapterSource:
    """A PEFT folder, the model that it was made for, and a digest of its files."""

    folder: Path
    model: str
    digest: str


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
    """Resolve the name of a shipped adapter, or the path of a PEFT folder."""
    shipped = shipped_adapters()
    folder = shipped.get(str(adapter), Path(adapter).expanduser().absolute())
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on overlong names)
        error = unknown("adapter", str(adapter), shipped)
        raise InputError(f"{error} The path of a PEFT folder works too.")
    files = [folder / ADAPTER_CONFIG, folder / ADAPTER_WEIGHTS]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(f"{folder} is not a PEFT folder: it has no {' and no '.join(missing)}.")
    config = read_adapter_config(folder)
    name, revision = config["base_model_name_or_path"], config.get("revision")
    return AdapterSource(folder, f"{name}@{revision}" if revision else str(name), _digest(files))


def read_adapter_config(folder: Path) -> dict[str, object]:
    """Return the settings of a LoRA adapter that can share its backbone with others."""
    path = folder / ADAPTER_CONFIG
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Save the adapter again.") from error
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise InputError(f"{path} does not describe a LoRA adapter, the only kind supported.")
    if not config.get("base_model_name_or_path"):
        raise InputError(f"{path} does not name its model. Set 'base_model_name_or_path' there.")
    if _changes_backbone(config):
        raise InputError(
            f"The adapter {folder} changes weights of its backbone, which other adapters share. "
            "Merge it into the model (PEFT's merge_and_unload), save that, and use 'hf:FOLDER'."
        )
    return config


def _changes_backbone(config: dict[str, object]) -> bool:
    replaces = ("modules_to_save", "trainable_token_indices", "layer_replication")
    rewrites = ("pissa", "olora", "corda", "loftq")
    return (
        any(config.get(key) for key in replaces)
        or config.get("bias", "none") != "none"
        or str(config.get("init_lora_weights")).lower().startswith(rewrites)
    )


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
