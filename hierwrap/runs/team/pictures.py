"""A run's still pictures, drawn without a display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hierwrap.core.files import atomic_write
from hierwrap.runs.reports.curves import draw_curves


def draw_curve(metrics: Sequence[dict[str, Any]], title: str, path: Path) -> None:
    with atomic_write(path) as scratch:
        draw_curves({title: [list(metrics)]}).savefig(scratch, format="png", dpi=110)
