"""The callback by which a long job reports its progress, and bars that show it on stderr."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, its work done, and its work in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


@contextlib.contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that shows one bar for each stage. Any thread may call it.

    A stage that begins within another one has its bar below, only on a terminal and only until it
    ends. Dev episodes and the runs of a study are shown in this way.
    """
    bars: dict[str, tqdm] = {}
    lock = threading.Lock()

    def show(stage: str, done: int, total: int) -> None:
        with lock:
            if stage not in bars:
                if done >= total:  # it has ended already
                    return
                bars[stage] = _new_bar(stage, done, total, is_nested=bool(bars))
            bars[stage].update(done - bars[stage].n)
            if done >= total:
                bars.pop(stage).close()

    try:
        yield show
    finally:
        for bar in reversed(bars.values()):
            bar.close()


def _new_bar(stage: str, done: int, total: int, is_nested: bool) -> tqdm:
    return tqdm(
        desc=stage,
        total=total,
        initial=done,
        mininterval=1,
        smoothing=0,  # the mean speed so far, which includes the pauses for dev episodes
        leave=not is_nested,
        disable=None if is_nested else False,  # None disables a bar outside a terminal
        delay=1 if is_nested else 0,
    )
