"""Keeps the episodes of training, of the learning curve and of the final test apart."""

import contextlib
from collections.abc import Iterator

import numpy as np

_PURPOSES = ("train", "dev", "test")


def episode_seed(purpose: str, run_seed: int, epoch: int = 0) -> int:
    """Return the first of a block of seeds. Blocks of different purposes never overlap.

    >>> episode_seed("train", 7) < episode_seed("dev", 0) < episode_seed("test", 0)
    True
    """
    block = int(np.random.SeedSequence([run_seed, epoch]).generate_state(1)[0])
    return (_PURPOSES.index(purpose) << 52) + (block << 20)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that Tianshou and Stable-Baselines3 draw from, for a while."""
    import torch

    numpy_state = np.random.get_state()
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        np.random.seed(np.random.SeedSequence(seed).generate_state(2))
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
