"""Files of tensors. Each is safetensors, with its format and its notes as JSON metadata."""

import hashlib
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
    """Write arrays and JSON notes, with the format's version and a checksum of both."""
    notes = json.loads(json.dumps(notes))
    header = {"format": _FORMAT, "sha256": _checksum(tensors, notes), **notes}
    write_safetensors(path, tensors, {"hierwrap": json.dumps(header)})


def read_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """Return the tensors and the notes of a file. The first release wrote no checksum."""
    tensors, metadata = read_safetensors(path)
    try:
        notes = dict(json.loads(metadata["hierwrap"]))
    except (KeyError, ValueError, TypeError, RecursionError):
        raise InputError(f"{path} was not written by hierwrap. Check the path.") from None
    if (version := notes.pop("format", None)) != _FORMAT:
        raise InputError(f"{path} has format {quote(version)}, not {_FORMAT}. Upgrade hierwrap.")
    if (checksum := notes.pop("sha256", None)) and checksum != _checksum(tensors, notes):
        raise _damaged(path, "its checksum differs")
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
            # Copies, because Windows cannot replace a file while tensors map it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise _damaged(path, error) from None
    for name, values in tensors.items():
        if values.isnan().any() and not name.startswith("counters/"):
            raise _damaged(path, f"{name} holds NaN")
    return tensors, metadata


def _checksum(tensors: Mapping[str, Any], notes: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(notes, sort_keys=True).encode())
    for name in sorted(tensors):
        values = torch.as_tensor(tensors[name]).detach().cpu().flatten().contiguous()
        digest.update(name.encode())
        digest.update(values.view(torch.uint8).numpy().data if len(values) else b"")
    return digest.hexdigest()


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it, or train again.")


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
