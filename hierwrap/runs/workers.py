"""Runs pieces of work, such as a study's seeds, in local processes or on a Ray cluster."""

import functools
import logging
import multiprocessing
import os
import re
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from hierwrap.core.errors import HierwrapError, check_count, require
from hierwrap.core.secrets import redact
from hierwrap.runs.user_modules import import_module

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_MAX_TRIES = 3
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """Where work runs. A piece whose worker is killed is started again, twice at the most.

    Args:
        count: The most pieces at once. 0 means one for each core, or for each GPU if the pieces
            need one. 1 means this very process.
        ray: The address of a Ray cluster, to use in place of this machine.
        modules: What each worker imports first, such as a module that registers environments.
        gpus: How many GPUs each piece needs: 0 or 1.
        names_gpu: Whether the pieces name their GPU, as in ``cuda:1``, instead of being given one.

    >>> dict(Workers(count=1).map(abs, [-3, -4]))
    {0: 3, 1: 4}
    """

    count: int = 0
    ray: str = ""
    modules: tuple[str, ...] = ()
    gpus: int = 0
    names_gpu: bool = False

    def __post_init__(self) -> None:
        check_count("workers", self.count, least=0, most=100_000)

    def map(
        self, work: Callable[[Piece], Result], pieces: Sequence[Piece]
    ) -> Iterator[tuple[int, Result]]:
        """Call ``work`` on each piece, and yield the piece's index and result as it finishes."""
        work = functools.partial(_import_and_call, work, self.modules)
        if self.ray:
            count = self.count or len(pieces)
            return _on_ray(work, pieces, address=self.ray, count=count, gpus=self.gpus)
        gpu_ids = _visible_gpus() if self.gpus and not self.names_gpu else []
        default_count = max(len(gpu_ids), 1) if self.gpus else _cores()
        count = min(self.count or default_count, len(pieces))
        if count <= 1:
            return enumerate(map(work, pieces))
        return _in_processes(work, pieces, count, gpu_ids)


IN_PROCESS = Workers(count=1)
"""Runs the pieces one after another, in the calling process."""


class _Attempt(NamedTuple):
    """One try at a piece of work. The first has the number 1."""

    piece_index: int
    number: int


def _in_processes(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], count: int, gpu_ids: Sequence[str]
) -> Iterator[tuple[int, Result]]:
    """Run the pieces in ``count`` local processes. Each sees only one of the GPUs, if given any."""
    gpus = [gpu_ids[worker % len(gpu_ids)] if gpu_ids else None for worker in range(count)]
    # A pool for each worker, because one killed process breaks the whole of its pool.
    pools = [_start_pool(gpu) for gpu in gpus]
    idle = deque(range(count))
    waiting = deque(_Attempt(index, 1) for index in range(len(pieces)))
    running: dict[futures.Future[Result], tuple[int, _Attempt]] = {}  # the int is the worker
    try:
        while waiting or running:
            while waiting and idle:
                worker = idle.popleft()
                attempt = waiting.popleft()
                future = pools[worker].submit(work, pieces[attempt.piece_index])
                running[future] = (worker, attempt)

            done = next(futures.as_completed(running))
            worker, attempt = running.pop(done)
            idle.append(worker)
            was_killed = isinstance(done.exception(), BrokenProcessPool)
            if not was_killed:
                yield attempt.piece_index, done.result()
            elif attempt.number < _MAX_TRIES:
                pools[worker] = _start_pool(gpus[worker])
                waiting.appendleft(_Attempt(attempt.piece_index, attempt.number + 1))
            else:
                raise _killed_too_often()
    finally:
        # After an error or Ctrl-C, shutdown alone would wait for the running pieces to finish.
        for worker, _ in running.values():
            for process in pools[worker]._processes.values():
                process.terminate()
        for pool in pools:
            pool.shutdown()


def _start_pool(gpu: str | None) -> futures.ProcessPoolExecutor:
    return futures.ProcessPoolExecutor(
        max_workers=1,
        mp_context=multiprocessing.get_context("spawn"),
        initializer=_start_worker,
        initargs=(gpu,),
    )


def _start_worker(gpu: str | None) -> None:
    """Select a worker's GPU, leave Ctrl-C to its parent, and make it end when the parent does."""
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _on_ray(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], address: str, count: int, gpus: int
) -> Iterator[tuple[int, Result]]:
    """Run the pieces on a Ray cluster, ``count`` at a time, with ``gpus`` GPUs for each."""
    require("ray", "ray")
    import ray

    try:
        _check_reachable(address)
        session = ray.init(address, logging_level=logging.ERROR)
    except (OSError, OverflowError, ValueError) as error:
        message = f"Cannot join a Ray cluster at {address!r}. Check --ray. {error}"
        raise HierwrapError(redact(message)) from error

    task: Any = ray.remote(max_retries=_MAX_TRIES - 1, num_gpus=gpus)(_call)
    waiting = deque(enumerate(pieces))
    running: dict[ray.ObjectRef, int] = {}
    with session:
        if ray.cluster_resources().get("GPU", 0) < gpus:  # or Ray would wait for one for ever
            raise HierwrapError(f"The Ray cluster at {address!r} has no GPU. Use --device cpu.")
        while waiting or running:
            while waiting and len(running) < count:
                index, piece = waiting.popleft()
                running[task.remote(work, piece)] = index
            (done,), _ = ray.wait(list(running))
            try:
                yield running.pop(done), ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                raise _killed_too_often() from None


def _check_reachable(address: str) -> None:
    """Raise an OSError if nothing listens at ``HOST:PORT``. Ray would try for 15 minutes."""
    # Matches "head-node:6379". Other forms, such as "auto" or "ray://...", are left to Ray.
    match = re.fullmatch(r"(?P<host>[\w.-]+):(?P<port>\d{1,5})", address)
    if match:
        socket.create_connection((match["host"], int(match["port"])), _CONNECT_SECONDS).close()


def _call(work: Callable[[Piece], Result], piece: Piece) -> Result:
    """Call ``work``. Ray makes a task only of a plain function, and ``work`` is a partial."""
    return work(piece)


def _import_and_call(
    work: Callable[[Piece], Result], modules: Sequence[str], piece: Piece
) -> Result:
    for name in modules:
        import_module(name)
    return work(piece)


def _killed_too_often() -> HierwrapError:
    return HierwrapError(
        f"A worker was killed {_MAX_TRIES} times on one piece of work, perhaps for lack of memory. "
        "Lower --workers, and go on with --resume."
    )


def _visible_gpus() -> list[str]:
    """Return each usable GPU's name in ``CUDA_VISIBLE_DEVICES``, which a scheduler may have set."""
    import torch

    count = torch.cuda.device_count()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return [str(index) for index in range(count)]
    return [name.strip() for name in allowed.split(",")][:count]


def _cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):  # only Linux has it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
