"""Work for worker processes. Each new worker imports this module, so it imports little."""

import os
import signal

from hierwrap.core.errors import InputError


def work(piece):
    """Note each start, and be killed at the first few."""
    log, deaths = piece
    with log.open("a") as file:
        file.write(".")
    if len(log.read_text()) <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    if deaths < 0:
        raise InputError("Bad piece.")
    return log.name


def count_gpus(piece):
    import ray

    return len(ray.get_gpu_ids())
