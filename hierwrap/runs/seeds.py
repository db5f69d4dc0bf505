"""Keeps the episodes of training, of the learning curve and of the final test apart."""

from typing import Literal

import numpy as np

SeedSize = Literal["32-bit", "64-bit"]

_PURPOSES = ("train", "dev", "test")
# Each purpose has a quarter of the positive 32-bit integers. The last quarter is left free, for an
# environment that adds to its seed.
_SEEDS_PER_PURPOSE = 2**29
# This many consecutive seeds, from the one that is returned, stay within their purpose's range.
_BLOCK = 2**20


def episode_seed(purpose: str, run_seed: int, epoch: int = 0, size: SeedSize = "32-bit") -> int:
    """Return the first of a block of seeds. Blocks of different purposes never overlap.

    Args:
        purpose: ``"train"``, ``"dev"`` or ``"test"``.
        run_seed: The config's ``seed``.
        epoch: Gives each epoch of training a block of its own.
        size: ``"32-bit"`` seeds suit every way of seeding, and every JSON reader keeps them whole.
            ``"64-bit"`` repeats the seeds of runs in format 1, the older layout of a run's files.

    >>> episode_seed("train", 7) < episode_seed("dev", 0) < episode_seed("test", 0) < 2**31
    True
    """
    # A 32-bit hash of the run's seed and the epoch places the block within its purpose's range.
    draw = int(np.random.SeedSequence([run_seed, epoch]).generate_state(1)[0])
    index = _PURPOSES.index(purpose)
    if size == "64-bit":
        # 2**32 possible draws, each with a block of 2**20, give every purpose 2**52 seeds.
        return (index << 52) + draw * _BLOCK
    return index * _SEEDS_PER_PURPOSE + draw % (_SEEDS_PER_PURPOSE - _BLOCK)
