"""The Learner contract, and the one training loop."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from hierwrap.core.interrupts import defer_interrupts
from hierwrap.core.resume import check_resumable
from hierwrap.policies.storage import read_tensors, write_tensors

Metrics = dict[str, Any]

State = dict[str, Any]
"""Arrays and JSON values by name. The learners of one run use different names."""


class Learner(Protocol):
    """Trains an executor, a planner or an adapter, an epoch at a time."""

    def learn(self, epoch: int) -> Metrics:
        """Train for one epoch. Seed all randomness from ``epoch``, so that resuming is exact."""

    def state_dict(self) -> State:
        """Return all that the next epoch depends on."""

    def load_state_dict(self, state: State) -> None:
        """Restore a checkpoint, which also holds the other learners' entries."""


def train(
    learners: Sequence[Learner],
    epochs: int,
    checkpoint: Path,
    job: Mapping[str, Any],
    on_epoch: Callable[[int, list[Metrics]], None] = lambda done, history: None,
    save_every: int = 1,
) -> list[Metrics]:
    """Run the learners in turn, from the checkpoint if there is one, and return the metrics.

    Ctrl-C and SIGTERM wait for the end of the epoch, which is then saved.

    Args:
        job: What decides the result, as JSON values. Another job's checkpoint is refused.
        on_epoch: Called with the number of epochs done, and a row of metrics for each.
        save_every: The epochs between two checkpoints. The last epoch is always saved.
    """
    first, history = _restore(learners, checkpoint, job) if checkpoint.exists() else (0, [])
    for done in range(first + 1, epochs + 1):
        with defer_interrupts() as interrupted:
            history.append({k: v for one in learners for k, v in one.learn(done - 1).items()})
            on_epoch(done, history)
            if interrupted or done % save_every == 0 or done == epochs:
                _save(learners, checkpoint, {"job": job, "step": done, "metrics": history})
    return history


def _save(learners: Sequence[Learner], path: Path, progress: State) -> None:
    state = {name: value for one in learners for name, value in one.state_dict().items()}
    arrays = {k: v for k, v in state.items() if isinstance(v, torch.Tensor | np.ndarray)}
    write_tensors(path, arrays, {k: v for k, v in state.items() if k not in arrays} | progress)


def _restore(
    learners: Sequence[Learner], path: Path, job: Mapping[str, Any]
) -> tuple[int, list[Metrics]]:
    tensors, notes = read_tensors(path)
    # The first release stored a job's values without their names, and counted in three ways.
    if not isinstance(stored := notes.get("job", {}), dict):
        stored = dict(zip(job, stored if isinstance(stored, list) else [stored], strict=False))
    check_resumable(path, stored, job)
    for learner in learners:
        learner.load_state_dict(tensors | notes)
    history = notes.get("metrics", [])
    return notes.get("step", notes.get("rounds", len(history))), history
