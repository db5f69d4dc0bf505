"""A team run's two files of tensors. Each is safetensors, with its notes as JSON metadata."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hierwrap.core.errors import InputError, quote
from hierwrap.runs.folder import replacing

EXECUTOR = "executor.safetensors"
CHECKPOINT = "checkpoint.safetensors"
_FORMAT = 1


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], notes: dict[str, Any]) -> None:
    # A copy of each, because safetensors refuses a tensor that goes by two names.
    copies = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(copies, {"hierwrap": json.dumps({"format": _FORMAT, **notes})}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}. Train first, or go on with --resume.")
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads((file.metadata() or {})["hierwrap"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or train again.") from None
    if (version := notes.pop("format", None)) != _FORMAT:
        raise InputError(f"{path} has format {quote(version)}, not {_FORMAT}. Upgrade hierwrap.")
    return tensors, notes
