"""Workers that are processes of this machine."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from hierwrap.core.errors import HierwrapError

TRIES = 3


def in_processes(
    work: Callable[[Any], Any], pieces: Sequence[Any], count: int
) -> Iterator[tuple[int, Any]]:
    # A pool for each worker, because one killed process breaks the whole of its pool.
    idle, waiting = [_pool() for _ in range(count)], deque((i, 1) for i in range(len(pieces)))
    running: dict[futures.Future[Any], tuple[futures.ProcessPoolExecutor, int, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                pool, (index, tries) = idle.pop(), waiting.popleft()
                running[pool.submit(work, pieces[index])] = pool, index, tries
            done = next(futures.as_completed(running))
            pool, index, tries = running.pop(done)
            if not isinstance(done.exception(), BrokenProcessPool):
                idle.append(pool)
                yield index, done.result()
            elif tries < TRIES:
                idle.append(_pool())
                waiting.appendleft((index, tries + 1))
            else:
                raise died()
    finally:
        for pool, *_ in running.values():
            for process in pool._processes.values():
                process.terminate()
        for pool in (*idle, *(pool for pool, *_ in running.values())):
            pool.shutdown()


def _pool() -> futures.ProcessPoolExecutor:
    return futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end as soon as the parent does."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def died() -> HierwrapError:
    return HierwrapError(
        f"A worker was killed {TRIES} times on one piece of work, perhaps for lack of memory. "
        "Lower --workers, and go on with --resume."
    )
