"""Workers on a Ray cluster."""

import logging
import re
import socket
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hierwrap.core.errors import HierwrapError, require
from hierwrap.core.secrets import redact
from hierwrap.runs.workers.processes import TRIES, died

_CONNECT_SECONDS = 10


def on_ray(
    work: Callable[[Any], Any], pieces: Sequence[Any], address: str, count: int, gpus: int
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
            redact(f"Cannot join a Ray cluster at {address!r}. Check --ray. {error}")
        ) from error
    remote = ray.remote(max_retries=TRIES - 1, num_gpus=gpus)(_apply)
    waiting, running = deque(enumerate(pieces)), dict[Any, int]()
    with session:
        if ray.cluster_resources().get("GPU", 0) < gpus:  # or Ray would wait for one for ever
            raise HierwrapError(f"The Ray cluster at {address!r} has no GPU. Use --device cpu.")
        while waiting or running:
            while waiting and len(running) < count:
                index, piece = waiting.popleft()
                running[remote.remote(work, piece)] = index
            (done,), _ = ray.wait(list(running))
            try:
                yield running.pop(done), ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                raise died() from None


def _apply(work: Callable[[Any], Any], piece: Any) -> Any:
    return work(piece)
