"""Files of tensors: trained weights and checkpoints.

Every file is safetensors, so reading one runs no code. `write_tensors` adds JSON notes, a format
version and a checksum as metadata. `write_safetensors` writes the plain format, as PEFT expects.
A file's names are flat, so `with_prefix` and `under_prefix` keep several components in one file.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hierwrap.core.arrays import Array
from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import write_bytes

Tensors: TypeAlias = dict[str, torch.Tensor]
Notes: TypeAlias = dict[str, Any]
"""JSON values that are stored beside the tensors."""
_Name = TypeVar("_Name", str, int)

CHECKPOINT = "checkpoint.safetensors"
_FORMAT = 1
_METADATA_KEY = "hierwrap"


def write_tensors(path: Path, tensors: Mapping[str, Array], notes: Notes) -> None:
    """Write named arrays and JSON notes atomically, with a checksum of both."""
    # JSON turns every key into a string, and the checksum must be of what a reader will get.
    notes_as_read = json.loads(json.dumps(notes))
    header = {"format": _FORMAT, "sha256": _checksum(tensors, notes_as_read), **notes_as_read}
    write_safetensors(path, tensors, {_METADATA_KEY: json.dumps(header)})


def read_tensors(path: Path) -> tuple[Tensors, Notes]:
    """Return the tensors and the notes that `write_tensors` stored. Refuse a damaged file."""
    tensors, metadata = read_safetensors(path)
    try:
        notes = dict(json.loads(metadata[_METADATA_KEY]))
    except (KeyError, ValueError, TypeError, RecursionError):
        raise InputError(f"{path} was not written by hierwrap. Check the path.") from None
    version = notes.pop("format", None)
    if version != _FORMAT:
        raise InputError(f"{path} has format {quote(version)}, not {_FORMAT}. Upgrade hierwrap.")
    checksum = notes.pop("sha256", None)  # files of the first release have none
    if checksum and checksum != _checksum(tensors, notes):
        raise _damaged(path, "its checksum differs")
    return tensors, notes


def write_safetensors(path: Path, tensors: Mapping[str, Array], metadata: dict[str, str]) -> None:
    """Write a plain safetensors file atomically."""
    # Copies, because safetensors refuses a tensor that goes by two names.
    copies = {name: _on_cpu(values).contiguous().clone() for name, values in tensors.items()}
    write_bytes(path, save(copies, metadata))


def read_safetensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """Return the tensors and the metadata of any safetensors file. Refuse weights with NaN."""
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
        # An executor's checkpoint keeps the plain attributes of its RL library's objects under
        # "counters/". There, NaN may mean that an attribute is unset.
        if values.isnan().any() and not name.startswith("counters/"):
            raise _damaged(path, f"{name} holds NaN")
    return tensors, metadata


def with_prefix(prefix: str, tensors: Mapping[_Name, Array]) -> Tensors:
    """Return the arrays as tensors, each named ``PREFIX/NAME``.

    >>> with_prefix("actor", {"bias": torch.zeros(1)})
    {'actor/bias': tensor([0.])}
    """
    return {f"{prefix}/{name}": torch.as_tensor(values) for name, values in tensors.items()}


def under_prefix(prefix: str, tensors: Tensors) -> Tensors:
    """Return the tensors that are named ``PREFIX/NAME``, each under its ``NAME``.

    >>> under_prefix("actor", {"actor/bias": torch.zeros(1), "critic/bias": torch.ones(1)})
    {'bias': tensor([0.])}
    """
    start = f"{prefix}/"
    return {
        name.removeprefix(start): values
        for name, values in tensors.items()
        if name.startswith(start)
    }


def optimizer_tensors(optimizer: torch.optim.Optimizer, prefix: str = "moments") -> Tensors:
    """Return an optimiser's state for each parameter, named like ``moments/0.exp_avg``."""
    flat = {}
    for index, state in optimizer.state_dict()["state"].items():
        for name, values in state.items():
            flat[f"{index}.{name}"] = values
    return with_prefix(prefix, flat)


def restore_optimizer(
    optimizer: torch.optim.Optimizer, tensors: Tensors, prefix: str = "moments"
) -> None:
    """Load what `optimizer_tensors` returned. The optimiser's hyperparameters stay as they are."""
    state: dict[int, Tensors] = {}
    for flat_name, values in under_prefix(prefix, tensors).items():
        index, name = flat_name.split(".")
        state.setdefault(int(index), {})[name] = values
    state_dict = optimizer.state_dict()
    state_dict["state"] = state
    optimizer.load_state_dict(state_dict)


def _checksum(tensors: Mapping[str, Array], notes: Notes) -> str:
    digest = hashlib.sha256(json.dumps(notes, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        values = _on_cpu(tensors[name]).flatten().contiguous()
        if len(values) > 0:
            digest.update(values.view(torch.uint8).numpy().data)  # numpy has no bfloat16
    return digest.hexdigest()


def _on_cpu(values: Array) -> torch.Tensor:
    return torch.as_tensor(values).detach().cpu()


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it, or train again.")
