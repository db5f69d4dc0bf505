"""Writes a run's ``metrics.jsonl``, and mirrors it to TensorBoard.

Each row names its ``stage`` and its ``step`` within that stage. The rows that have a
``mean_return`` are evaluations on dev episodes, and make up the learning curve.
"""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboard.summary import Writer

from hierwrap.policies.training import Callback, Stage
from hierwrap.runs.folder import METRICS
from hierwrap.runs.migrations import upgrade_metrics_row
from hierwrap.runs.records import append_records, resume_records, write_records

Row = dict[str, Any]

_OPTIMISER_STEPS_PER_POINT = 10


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
    """Append a row to a run's metrics."""
    append_records(run / METRICS, [row])
    # TensorBoard's x-axis is environment steps where a row has them. Other rows are optimiser
    # steps, of which only some are plotted.
    if "env_steps" in row:
        _log_to_tensorboard(run, row["env_steps"], row)
    elif row["step"] % _OPTIMISER_STEPS_PER_POINT == 0:
        _log_to_tensorboard(run, row["step"], row, prefix=f"{row['stage']}/")


def _log_to_tensorboard(run: Path, step: int, row: Mapping[str, Any], prefix: str = "") -> None:
    with closing(Writer(str(run / "tensorboard"))) as writer:
        for name, value in row.items():
            if isinstance(value, float):
                writer.add_scalar(prefix + name, value, step)
            elif name in ("metrics", "train_metrics"):
                for metric, mean in value.items():
                    writer.add_scalar(f"{prefix}{name}/{metric}", mean, step)
