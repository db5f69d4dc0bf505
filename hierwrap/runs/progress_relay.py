"""Carries the progress of a study's runs from their workers to the process that started them.

Each run keeps its progress in a hidden file in its folder. That works for local processes and for
a cluster alike, and a worker that is killed leaves no lock behind.
"""

import contextlib
import json
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from hierwrap.core.files import write_text
from hierwrap.runs.progress import Progress

_FILE = ".progress.json"
_PERIOD_SECONDS = 1.0

_OpenStages = dict[str, tuple[int, int]]
"""The work done and the work in all, of each stage that has begun and not ended."""


@contextlib.contextmanager
def writing_progress(run: Path) -> Iterator[Progress]:
    """Yield a callback that keeps a run's progress in its folder, until the block ends."""
    stages: _OpenStages = {}
    next_time = 0.0

    def write(stage: str, done: int, total: int) -> None:
        nonlocal next_time
        stages[stage] = done, total
        if done >= total:
            del stages[stage]
        if time.monotonic() >= next_time:
            with contextlib.suppress(OSError):  # a failed write must not end the training
                write_text(run / _FILE, json.dumps(stages))
            next_time = time.monotonic() + _PERIOD_SECONDS

    try:
        yield write
    finally:
        (run / _FILE).unlink(missing_ok=True)


@contextlib.contextmanager
def relaying_progress(runs: Mapping[str, Path], progress: Progress) -> Iterator[None]:
    """During the block, a thread passes on what `writing_progress` writes in some run folders.

    Args:
        runs: The folders, by the names that their stages are to begin with.
    """
    for run in runs.values():
        (run / _FILE).unlink(missing_ok=True)  # a killed run has left it
    has_ended = threading.Event()

    def relay() -> None:
        earlier: _OpenStages = {}
        while not has_ended.wait(_PERIOD_SECONDS):
            stages = _read_stages(runs)
            for stage, (_, total) in earlier.items():
                if stage not in stages:
                    progress(stage, total, total)
            for stage, (done, total) in stages.items():
                progress(stage, done, total)
            earlier = stages

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def _read_stages(runs: Mapping[str, Path]) -> _OpenStages:
    stages = {}
    for name, run in runs.items():
        with contextlib.suppress(OSError):  # the run has not begun, or has ended
            for stage, (done, total) in json.loads((run / _FILE).read_bytes()).items():
                stages[f"{name} {stage}"] = done, total
    return stages
