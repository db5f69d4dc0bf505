"""Files of tensors. Each is safetensors, with its format and its notes as JSON metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import write_bytes

Tensors = dict[str, torch.Tensor]

CHECKPOINT = "checkpoint.safetensors"
_FORMAT = 1


def write_tensors(path: Path, tensors: Mapping[str, Any], notes: dict[str, Any]) -> None:
    write_safetensors(path, tensors, {"hierwrap": json.dumps({"format": _FORMAT, **notes})})


def read_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """Return what ``write_tensors`` was given."""
    tensors, metadata = read_safetensors(path)
    try:
        notes = dict(json.loads(metadata["hierwrap"]))
    except (KeyError, ValueError, TypeError, RecursionError):
        raise InputError(f"{path} was not written by hierwrap. Check the path.") from None
    if (version := notes.pop("format", None)) != _FORMAT:
        raise InputError(f"{path} has format {quote(version)}, not {_FORMAT}. Upgrade hierwrap.")
    return tensors, notes


def write_safetensors(path: Path, tensors: Mapping[str, Any], metadata: dict[str, str]) -> None:
    # A copy of each, because safetensors refuses a tensor that goes by two names.
    copies = {k: torch.as_tensor(v).detach().cpu().contiguous().clone() for k, v in tensors.items()}
    write_bytes(path, save(copies, metadata))


def read_safetensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}. Train first, or go on with --resume.")
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return tensors, file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or train again.") from None


def optimizer_tensors(optimizer: torch.optim.Optimizer, prefix: str = "moments") -> Tensors:
    """Return an optimiser's moments under flat names, as safetensors needs."""
    moments = optimizer.state_dict()["state"].items()
    flat = {f"{index}.{name}": value for index, state in moments for name, value in state.items()}
    return with_prefix(prefix, flat)


def restore_optimizer(
    optimizer: torch.optim.Optimizer, tensors: Tensors, prefix: str = "moments"
) -> None:
    moments: dict[int, Tensors] = {}
    for path, value in under_prefix(prefix, tensors).items():
        index, name = path.split(".")
        moments.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def with_prefix(prefix: str, tensors: Mapping[Any, Any]) -> Tensors:
    return {f"{prefix}/{name}": torch.as_tensor(value) for name, value in tensors.items()}


def under_prefix(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}/"
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}
