"""Runs pieces of work side by side: in local processes, or on a Ray cluster."""

import functools
import importlib
import logging
import multiprocessing
import os
import re
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

from hierwrap.core.errors import HierwrapError, InputError, check_count, quote, require

_TRIES = 3
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """Where work runs. A piece whose worker is killed is started again, twice at the most.

    Args:
        count: The most pieces at once. 0 means one for each core, and 1 this very process.
        ray: The address of a Ray cluster, to use in place of this machine.
        modules: What each worker imports first, such as a module that registers environments.

    >>> dict(Workers(count=1).map(abs, [-3, -4]))
    {0: 3, 1: 4}
    """

    count: int = 0
    ray: str = ""
    modules: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_count("workers", self.count, least=0)

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each piece's index and result as it finishes."""
        work = functools.partial(_prepared, work, self.modules)
        if self.ray:
            return _on_ray(work, pieces, self.ray, self.count or len(pieces))
        count = min(self.count or _cores(), len(pieces))
        return _in_processes(work, pieces, count) if count > 1 else enumerate(map(work, pieces))


IN_PROCESS = Workers(count=1)


IN_PROCESS = Workers(count=1)


def import_module(name: str) -> str:
    """Import a user's module, from the current folder too, and return its name."""
    if "" not in sys.path:
        sys.path.append("")
    name = name.removesuffix(".py")
    try:
        importlib.import_module(name)
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot import {quote(name)}: {error}. Check --import.") from error
    return name


def _prepared(work: Callable[[Any], Any], modules: Sequence[str], piece: Any) -> Any:
    for name in modules:
        import_module(name)
    return work(piece)


def _in_processes(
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
            elif tries < _TRIES:
                idle.append(_pool())
                waiting.appendleft((index, tries + 1))
            else:
                raise _died()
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


def _on_ray(
    work: Callable[[Any], Any], pieces: Sequence[Any], address: str, count: int
) -> Iterator[tuple[int, Any]]:
    require("ray", "ray")
    import ray

    try:
        if place := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):
            # Ray itself would try a wrong address for a quarter of an hour.
            socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
        session = ray.init(address, logging_level=logging.ERROR)
    except (OSError, OverflowError, ValueError) as error:
        raise HierwrapError(
            f"Cannot join a Ray cluster at {address!r}. Check --ray. {error}"
        ) from error
    remote = ray.remote(max_retries=_TRIES - 1)(_prepared)
    waiting, running = deque(enumerate(pieces)), dict[Any, int]()
    with session:
        while waiting or running:
            while waiting and len(running) < count:
                index, piece = waiting.popleft()
                running[remote.remote(work, (), piece)] = index
            (done,), _ = ray.wait(list(running))
            try:
                yield running.pop(done), ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                raise _died() from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _died() -> HierwrapError:
    return HierwrapError(
        f"A worker was killed {_TRIES} times on one piece of work, perhaps for lack of memory. "
        "Lower --workers, and go on with --resume."
    )
