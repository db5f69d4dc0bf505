"""The baseline that takes a random valid action, which shows what chance scores on a benchmark."""

import zlib
from collections.abc import Sequence

import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.policies.multi2.actor import SourcedAction, View


class RandomAction:
    """An `Agent` whose draw depends only on its seed and on the episode so far.

    So neither the size of a batch nor a resume changes what it plays.

    >>> RandomAction(seed=0)([View(options=["wait"])])
    [('wait', 'random')]
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        return [(self._draw(view), "random") for view in views]

    def _draw(self, view: View) -> str:
        if not view.options:
            raise InputError("The environment lists no valid action, though its episode goes on.")
        episode_so_far = zlib.crc32(ascii((view.episode, view.history)).encode())
        rng = np.random.default_rng([self._seed, episode_so_far])
        return view.options[int(rng.integers(len(view.options)))]
