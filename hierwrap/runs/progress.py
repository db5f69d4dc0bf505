"""The callback by which a long job reports its progress, and bars that show it on stderr."""

import contextlib
from collections.abc import Callable, Iterator

from tqdm import tqdm

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, its work done, and its work in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


@contextlib.contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that shows one bar for each stage."""
    bars: dict[str, tqdm] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in bars or total != bars[stage].total:
            for earlier in bars.values():
                earlier.close()
            bars[stage] = tqdm(desc=stage, total=total, initial=done, mininterval=1)
        bars[stage].update(done - bars[stage].n)

    try:
        yield show
    finally:
        for bar in bars.values():
            bar.close()
