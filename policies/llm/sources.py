"""Finds models and adapters, and identifies their exact weights, without loading them.

A *source* records where a model or an adapter is, and which version it is. Fingerprints, cache keys
and the table of loaded backbones are made from sources. This module imports neither torch nor
transformers.
"""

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
_TOKENIZER_FILES = ("*token*.json", "chat_template.*", "vocab.*", "merges.txt", "*.model")
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@.+)?")
"""Matches ``OWNER/NAME[@REVISION]``, such as "someone/maze-planner@main"."""

_UNSUPPORTED_VARIANTS = {
    "alora_invocation_tokens": "an activated LoRA (aLoRA), which applies to some tokens only",
    "arrow_config": "an Arrow router, which needs a library of other adapters",
    "megatron_config": "a LoRA for Megatron's parallel layers",
}
"""The keys of a PEFT config that mark a kind of LoRA which cannot run here."""

_KEYS_THAT_KEEP_BACKBONE = {
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_bias",
    "lora_dropout",
    "megatron_core",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "target_modules",
    "target_parameters",
    "task_type",
    "use_bdlora",
    "use_dora",
    "use_rslora",
    "velora_config",
}
"""The keys of a PEFT config that leave the base model's weights alone, whatever their value."""

_VALUES_THAT_KEEP_BACKBONE: dict[str, list[object]] = {
    "bias": ["none"],
    "init_lora_weights": [True, "gaussian", "eva", "orthogonal", "nora"],
}
"""The keys of a PEFT config that leave the base model's weights alone with these values."""


@dataclass(frozen=True)
class ModelSource:
    """A hub model at one commit, or a folder, whose ``revision`` is ``None``.

    >>> ModelSource("google/flan-t5-small", "0fc9ddf").fingerprint
    'google/flan-t5-small@0fc9ddf'
    """

    name: str
    revision: str | None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @functools.cached_property
    def fingerprint(self) -> str:
        """A text that changes when the weights do."""
        if self.revision:
            return str(self)
        return _digest_files(sorted(Path(self.name).glob("*.safetensors")))

    @functools.cached_property
    def settings_digest(self) -> str:
        """A digest of a folder's config and tokenizer.

        It is empty for a hub model, whose commit already fixes these files.
        """
        if self.revision:
            return ""
        files = _matching_files(Path(self.name), ["*config.json", *_TOKENIZER_FILES])
        return _digest_files(files)


@dataclass(frozen=True)
class AdapterSource:
    """A LoRA adapter in a PEFT folder.

    Attributes:
        folder: Where its files are.
        model: Its base model, as ``MODEL[@REVISION]``.
        digest: A digest of its config and weights.
        tokenizer_digest: A digest of the tokenizer saved with it, or empty if there is none.
        changes_backbone: Whether loading it alters the base model's weights or layers.
        is_shareable: Whether it can use the same copy of the model as other adapters.
    """

    folder: Path
    model: str
    digest: str
    tokenizer_digest: str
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
    """Return the commit hash of a hub model's revision, by fetching only the model's config."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        config_path = hf_hub_download(name, "config.json", revision=revision)
    except (OSError, ValueError, EntryNotFoundError) as error:
        at_revision = f" at revision {quote(revision)}" if revision else ""
        raise InputError(
            f"Cannot find the model {name[:200]!r}{at_revision}: it is no folder with a "
            f"config.json, and the Hugging Face hub did not supply it ({type(error).__name__}). "
            "Check the name, the connection, and your login if the model is gated."
        ) from error
    # The hub's cache keeps each file in a folder named after its commit.
    return Path(config_path).parent.name


def shipped_adapters() -> dict[str, Path]:
    """Return the folders of the adapters that come with hierwrap, by name.

    >>> "navigation-v1" in shipped_adapters()
    True
    """
    folders = {}
    for root in hierwrap.__path__:
        for config in sorted(Path(root).glob(f"registry/adapters/*/{ADAPTER_CONFIG}")):
            folders[config.parent.name] = config.parent
    return folders


def find_adapter(adapter: str | os.PathLike[str]) -> AdapterSource:
    """Resolve a shipped adapter's name, a PEFT folder, or ``OWNER/NAME[@REVISION]`` on the hub."""
    folder = shipped_adapters().get(str(adapter), Path(adapter).expanduser().absolute())
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on overlong names)
        folder = _download_adapter(adapter)
    files = [folder / ADAPTER_CONFIG, folder / ADAPTER_WEIGHTS]
    missing = [file.name for file in files if not file.is_file()]
    if missing:
        raise InputError(
            f"{folder} is not a PEFT folder: it has no {' and no '.join(missing)}. "
            "An adapter_model.bin is a pickle, and is never read: save it again as safetensors."
        )

    config = read_adapter_config(folder)
    model = str(config["base_model_name_or_path"])
    if config.get("revision"):
        model += f"@{config['revision']}"
    tokenizer_digest = ""
    if (folder / "tokenizer_config.json").is_file():
        tokenizer_digest = _digest_files(_matching_files(folder, _TOKENIZER_FILES))
    changes_backbone = _changes_backbone(config)
    has_saved_tokenizer = bool(tokenizer_digest)
    # PEFT allows only one adapter with target_parameters on a model.
    has_target_parameters = bool(config.get("target_parameters"))
    needs_a_copy = changes_backbone or has_saved_tokenizer or has_target_parameters
    return AdapterSource(
        folder,
        model=model,
        digest=_digest_files(files),
        tokenizer_digest=tokenizer_digest,
        changes_backbone=changes_backbone,
        is_shareable=not needs_a_copy,
    )


def _changes_backbone(config: dict[str, object]) -> bool:
    """Return whether loading an adapter with this PEFT config may alter the base model.

    Any setting that is turned on and not known to be harmless counts, such as one that a later
    version of PEFT adds.
    """
    for key, value in config.items():
        if not value or key in _KEYS_THAT_KEEP_BACKBONE:
            continue
        if value not in _VALUES_THAT_KEEP_BACKBONE.get(key, []):
            return True
    return False


def _download_adapter(adapter: str | os.PathLike[str]) -> Path:
    """Return the folder of a hub adapter. Raise the error for an unknown adapter if that fails."""
    from huggingface_hub import snapshot_download

    advice = "The path of a PEFT folder works too, and so does OWNER/NAME on the Hugging Face hub"
    if isinstance(adapter, str) and HUB_ID.fullmatch(adapter):
        name, _, revision = adapter.partition("@")
        wanted = [ADAPTER_CONFIG, ADAPTER_WEIGHTS, *_TOKENIZER_FILES]
        try:
            folder = snapshot_download(
                name, revision=revision or None, allow_patterns=wanted, ignore_patterns="*/*"
            )
            return Path(folder)
        except (OSError, ValueError) as error:
            advice += f", which did not supply this one ({type(error).__name__})"
    raise InputError(f"{unknown('adapter', str(adapter), shipped_adapters())} {advice}.")


def read_adapter_config(folder: Path) -> dict[str, object]:
    """Return the PEFT config of a LoRA adapter, and refuse a kind that cannot run here."""
    path = folder / ADAPTER_CONFIG
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Save the adapter again.") from error
    peft_type = config.get("peft_type") if isinstance(config, dict) else None
    if peft_type != "LORA":
        raise InputError(
            f"{path} describes an adapter of type {quote(peft_type)}, and only LORA is supported. "
            "If PEFT can merge it (merge_and_unload), save the merged model and use 'hf:FOLDER'."
        )
    if not config.get("base_model_name_or_path"):
        raise InputError(f"{path} does not name its model. Set 'base_model_name_or_path' there.")
    for key, variant in _UNSUPPORTED_VARIANTS.items():
        if config.get(key):
            raise InputError(f"{folder} is {variant} ({key}). Serve it, and use 'openai:MODEL'.")
    task = config.get("task_type")
    if task not in (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"):
        raise InputError(f"{folder} is an adapter for {quote(task)}. Use one that writes text.")
    return config


def _matching_files(folder: Path, patterns: Iterable[str]) -> list[Path]:
    matches: set[Path] = set()
    for pattern in patterns:
        matches.update(folder.glob(pattern))
    return sorted(path for path in matches if path.is_file())


def _digest_files(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
