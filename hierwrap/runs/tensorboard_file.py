"""Appends points to a run's one TensorBoard file.

TensorBoard's own writer starts a new file whenever it is opened, as on every resume.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter

_FILE = "tensorboard/events.out.tfevents.hierwrap"


def add_points(run: Path, step: int, scalars: Mapping[str, float]) -> None:
    """Add a point at a step to the curve of each name."""
    path = run / _FILE
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        writer = RecordWriter(file)
        for name, value in scalars.items():
            event = Event(wall_time=time.time(), step=step, summary=scalar_pb(name, value))
            writer.write(event.SerializeToString())
