"""Mirrors a run's metrics to TensorBoard."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboard.summary import Writer


def log_scalars(folder: Path, step: int, row: Mapping[str, Any], prefix: str = "") -> None:
    """Add a row's numbers to ``folder/tensorboard``."""
    with closing(Writer(str(folder / "tensorboard"))) as writer:
        for name, value in row.items():
            if isinstance(value, float):
                writer.add_scalar(prefix + name, value, step)
