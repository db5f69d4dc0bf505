"""Writes a run's ``metrics.jsonl``, and passes each row on to TensorBoard and to listeners.

Each row names its ``stage`` and its ``step`` within that stage. The rows that have a
``mean_return`` are evaluations on dev episodes, and make up the learning curve.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hierwrap.policies.training import Callback, Stage
from hierwrap.runs.folder import METRICS
from hierwrap.runs.migrations import upgrade_metrics_row
from hierwrap.runs.records import append_records, resume_records, write_records
from hierwrap.runs.tensorboard_file import add_points

Row = dict[str, Any]
Listener = Callable[[Row], object]

_OPTIMISER_STEPS_PER_POINT = 10
_LISTENERS: dict[Path, list[Listener]] = {}
"""By the folder of their run."""


class MetricsLog(Callback):
    """Adds a row to a run's metrics after each step of a stage."""

    def __init__(self, run: Path) -> None:
        self._run = run

    def on_start(self, stage: Stage) -> None:
        """Make the stage's rows agree with its checkpoint.

        A killed run may have logged steps that its checkpoint lacks, or the other way round.
        """
        stored = read_metrics(self._run)
        rows = [
            row for row in stored if row["stage"] != stage.name or row["step"] <= stage.steps_done
        ]
        logged_steps = {row["step"] for row in rows if row["stage"] == stage.name}
        for step, metrics in enumerate(stage.history, start=1):
            if step not in logged_steps:
                rows.append({"stage": stage.name, "step": step, **metrics})
        if rows != stored:
            write_records(self._run / METRICS, rows)

    def on_step(self, stage: Stage) -> None:
        add_row(self._run, {"stage": stage.name, "step": stage.steps_done, **stage.history[-1]})

    def on_finish(self, stage: Stage) -> None:
        (self._run / METRICS).touch()  # even without rows, it marks the folder of a training run


def read_metrics(run: Path) -> list[Row]:
    """Return a run's rows, and remove from the file a last row that was cut off.

    As this may change the file, the caller must hold the lock on the run's folder.
    A row without a stage or a step is given ``"train"`` and its line number.
    """
    records = resume_records(run / METRICS)
    return [upgrade_metrics_row(row, number) for number, (_, row) in enumerate(records, start=1)]


def add_row(run: Path, row: Row) -> None:
    """Append a row to a run's metrics, and pass it on to TensorBoard and the run's listeners."""
    append_records(run / METRICS, [row])
    _, step = x_axis_of(row)
    add_points(run, step, scalars_of(row))
    for listener in _LISTENERS.get(run, ()):
        listener(copy.deepcopy(row))  # a checkpoint holds parts of the row


@contextlib.contextmanager
def listening(run: Path, listener: Listener | None) -> Iterator[None]:
    """Within the block, call a function with each row that is added to a run's metrics."""
    if listener is None:
        yield
        return
    _LISTENERS.setdefault(run, []).append(listener)
    try:
        yield
    finally:
        _LISTENERS[run].remove(listener)


def x_axis_of(row: Row) -> tuple[str, int]:
    """Return what a row's curves are drawn over, and the row's place on that axis.

    That is the environment's steps if the row has them, and else its stage's optimiser steps.
    """
    if "env_steps" in row:
        return "env_steps", row["env_steps"]
    return f"{row['stage']}/step", row["step"]


def scalars_of(row: Mapping[str, Any]) -> dict[str, float]:
    """Return a row's figures by the names of their curves. Only some optimiser steps have any.

    >>> scalars_of({"env_steps": 8, "loss": 0.5, "planner": "llm", "metrics": {"coins": 2.0}})
    {'loss': 0.5, 'metrics/coins': 2.0}
    >>> scalars_of({"stage": "planner", "step": 10, "loss": 0.5})
    {'planner/loss': 0.5}
    """
    is_optimiser_step = "env_steps" not in row
    if is_optimiser_step and row["step"] % _OPTIMISER_STEPS_PER_POINT:
        return {}
    prefix = f"{row['stage']}/" if is_optimiser_step else ""
    scalars = {}
    for name, value in row.items():
        if isinstance(value, float):
            scalars[prefix + name] = value
        elif name in ("metrics", "train_metrics"):
            for metric, mean in value.items():
                scalars[f"{prefix}{name}/{metric}"] = mean
    return scalars
