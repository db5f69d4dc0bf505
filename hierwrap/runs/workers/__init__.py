"""Runs pieces of work side by side: in local processes, or on a Ray cluster."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hierwrap.core.errors import check_count
from hierwrap.runs.user_modules import import_module
from hierwrap.runs.workers.cluster import on_ray
from hierwrap.runs.workers.processes import in_processes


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

    def map(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each piece's index and result as it finishes."""
        work = functools.partial(_prepared, work, self.modules)
        if self.ray:
            return on_ray(work, pieces, self.ray, self.count or len(pieces), self.gpus)
        gpu_ids = _visible_gpus() if self.gpus and not self.names_gpu else []
        default_count = max(len(gpu_ids), 1) if self.gpus else _cores()
        count = min(self.count or default_count, len(pieces))
        if count <= 1:
            return enumerate(map(work, pieces))
        return in_processes(work, pieces, count, gpu_ids)


IN_PROCESS = Workers(count=1)


def _prepared(work: Callable[[Any], Any], modules: Sequence[str], piece: Any) -> Any:
    for name in modules:
        import_module(name)
    return work(piece)


def _visible_gpus() -> list[str]:
    """Return each usable GPU's name in ``CUDA_VISIBLE_DEVICES``, which a scheduler may have set."""
    import torch

    count = torch.cuda.device_count()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return [str(index) for index in range(count)]
    return [name.strip() for name in allowed.split(",")][:count]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
