"""A Tianshou replay buffer for worlds that all step together.

Tianshou's ``VectorReplayBuffer`` keeps one ring buffer for each world, and loops over them in
Python. Here all rings are always equally full, so one array operation can index them all.

A *world* here is one environment as Tianshou counts them, which may be a single agent of a team.
A transition's *age* is the number of steps that were added after it.
"""

import numpy as np
from tianshou.data import Batch, VectorReplayBuffer

_STORED_KEYS = ("obs", "act", "rew", "terminated", "truncated", "obs_next", "policy")


class LockstepBuffer(VectorReplayBuffer):
    """A ``VectorReplayBuffer`` that samples without loops, and can be stored as plain arrays.

    Args:
        total_size: The transitions kept, over all worlds.
        buffer_num: The number of worlds.
        brief: Whether a sample holds only ``obs`` and ``act``. QMIX reads the rest by index.
    """

    def __init__(self, total_size: int, buffer_num: int, brief: bool = False) -> None:
        super().__init__(total_size, buffer_num)
        self._brief = brief

    def hasnull(self) -> bool:
        """Check only the newest rewards for NaN. Tianshou's check copies the whole buffer."""
        return bool(np.isnan(self.rew[self.last_index]).any())

    def get_buffer_indices(self, start: int, stop: int) -> np.ndarray:
        """Return only the last index of an episode, whose start may have been overwritten.

        Tianshou's collector copies each finished episode for statistics that hierwrap does not use.
        """
        return np.array([stop - 1])

    def unfinished_index(self) -> np.ndarray:
        """Return the index of the newest transition of each world whose episode goes on."""
        return self.last_index[~self.done[self.last_index]]

    def sample_indices(self, batch_size: int | None) -> np.ndarray:
        """Return uniformly drawn indices. A size of 0 or ``None`` is left to the base class."""
        if not batch_size:
            return super().sample_indices(batch_size)
        worlds = np.random.randint(self.buffer_num, size=batch_size)
        ages = np.random.randint(self._steps_per_world, size=batch_size)
        return self._indices_by_age(worlds, ages)

    def sample(self, batch_size: int | None) -> tuple[Batch, np.ndarray]:
        """Return a batch of transitions, and their indices."""
        if not batch_size or not self._brief:
            return super().sample(batch_size)
        indices = self.sample_indices(batch_size)
        return Batch(obs=self.obs[indices], act=self.act[indices]), indices

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the contents as arrays ``[steps, worlds, ...]``, oldest first.

        The names are ``KEY.`` for a plain array such as ``rew``, and ``KEY.NAME`` for an entry of
        a nested batch such as ``obs.mask``.
        """
        worlds = np.arange(self.buffer_num)
        ages_oldest_first = np.arange(self._steps_per_world)[::-1]
        indices = self._indices_by_age(worlds, ages_oldest_first[:, None])
        arrays = {}
        for key in _STORED_KEYS:
            stored = getattr(self, key)
            if isinstance(stored, Batch):
                for name, values in stored.items():
                    arrays[f"{key}.{name}"] = values[indices]
            else:
                arrays[f"{key}."] = stored[indices]
        return arrays

    def add_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        """Add the transitions that `to_arrays` returned."""
        plain = {}
        nested: dict[str, dict[str, np.ndarray]] = {}
        for path, values in arrays.items():
            key, _, name = path.partition(".")
            if name:
                nested.setdefault(key, {})[name] = values
            else:
                plain[key] = values
        for step in Batch({**plain, **nested}):
            self.add(step)

    @property
    def _steps_per_world(self) -> int:
        return len(self) // self.buffer_num

    def _indices_by_age(self, worlds: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Return the indices of transitions, given how many steps before the newest they lie.

        Counting from the newest step makes a restored buffer sample as the original would.
        """
        ring_size = self.maxsize // self.buffer_num
        newest = self.last_index[0]  # the first ring starts at 0, so this is a place in any ring
        return worlds * ring_size + (newest - ages) % ring_size
