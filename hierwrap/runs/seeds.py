"""Keeps the episodes of training, of the learning curve and of the final test apart."""

import numpy as np

_PURPOSES = ("train", "dev", "test")


def episode_seed(purpose: str, run_seed: int, epoch: int = 0) -> int:
    """Return the first of a block of seeds. Blocks of different purposes never overlap.

    >>> episode_seed("train", 7) < episode_seed("dev", 0) < episode_seed("test", 0)
    True
    """
    block = int(np.random.SeedSequence([run_seed, epoch]).generate_state(1)[0])
    return (_PURPOSES.index(purpose) << 52) + (block << 20)
