"""What the training of an adapter needs to go on after an interruption."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import torch

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.sources import ADAPTER_WEIGHTS
from hierwrap.policies.storage import (
    CHECKPOINT,
    optimizer_tensors,
    read_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
    write_tensors,
)


class Checkpoint:
    """Some tensors and their optimiser's state, in one file of an adapter's folder.

    Args:
        job: All that decides the result, as JSON can hold it. Another job's file is refused.
    """

    def __init__(
        self,
        folder: Path,
        tensors: Sequence[torch.Tensor],
        optimizer: torch.optim.Optimizer,
        job: object,
    ) -> None:
        self._path, self._tensors, self._optimizer = folder / CHECKPOINT, tensors, optimizer
        self._job = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()

    def save(self, step: int) -> None:
        weights = with_prefix("weights", dict(enumerate(self._tensors)))
        notes = {"job": self._job, "step": step}
        write_tensors(self._path, weights | optimizer_tensors(self._optimizer), notes)

    def restore(self) -> int:
        """Load the file, if there is one, and return the number of steps done."""
        if not self._path.exists():
            if self._path.with_name(ADAPTER_WEIGHTS).exists():
                raise InputError(f"{self._path.parent} holds an adapter. Choose another folder.")
            return 0
        state, notes = read_tensors(self._path)
        if notes.get("job") != self._job:
            raise InputError(
                f"{self._path} comes from training with another model, data or settings. "
                "Choose another folder, or delete this one to start again."
            )
        for index, value in under_prefix("weights", state).items():
            self._tensors[int(index)].data.copy_(value)
        restore_optimizer(self._optimizer, state)
        return int(notes["step"])
