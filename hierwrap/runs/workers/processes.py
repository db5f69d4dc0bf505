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
    work: Callable[[Any], Any], pieces: Sequence[Any], count: int, gpu_ids: Sequence[str] = ()
) -> Iterator[tuple[int, Any]]:
    """Yield each piece's index and result as it finishes.

    Args:
        count: The number of worker processes.
        gpu_ids: GPUs to deal out among the workers. Each worker sees only its own.
    """
    gpus = [gpu_ids[worker % len(gpu_ids)] if gpu_ids else None for worker in range(count)]
    # A pool for each worker, because one killed process breaks the whole of its pool.
    pools = [_pool(gpu) for gpu in gpus]
    idle = deque(range(count))
    waiting = deque((index, 1) for index in range(len(pieces)))
    running: dict[futures.Future[Any], tuple[int, int, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                worker = idle.popleft()
                index, tries = waiting.popleft()
                running[pools[worker].submit(work, pieces[index])] = worker, index, tries
            done = next(futures.as_completed(running))
            worker, index, tries = running.pop(done)
            idle.append(worker)
            if not isinstance(done.exception(), BrokenProcessPool):
                yield index, done.result()
            elif tries < TRIES:
                pools[worker] = _pool(gpus[worker])
                waiting.appendleft((index, tries + 1))
            else:
                raise died()
    finally:
        for worker, _, _ in running.values():
            for process in pools[worker]._processes.values():
                process.terminate()
        for pool in pools:
            pool.shutdown()


def _pool(gpu: str | None) -> futures.ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return futures.ProcessPoolExecutor(1, context, _start_worker, (gpu,))


def _start_worker(gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    _follow_parent()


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
