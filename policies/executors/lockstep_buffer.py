"""A Tianshou buffer for worlds that all step together."""

import numpy as np
from tianshou.data import Batch, VectorReplayBuffer

_STORED = ("obs", "act", "rew", "terminated", "truncated", "obs_next", "policy")


class LockstepBuffer(VectorReplayBuffer):
    """Does without Tianshou's Python loops over worlds, and can be stored as plain arrays.

    Args:
        brief: Whether a sample holds only ``obs`` and ``act``, which is all that QMIX reads.
    """

    def __init__(self, total_size: int, buffer_num: int, brief: bool = False) -> None:
        super().__init__(total_size, buffer_num)
        self._brief = brief

    def hasnull(self) -> bool:
        """Check the newest rewards. Tianshou's trainer would copy everything after each step."""
        return bool(np.isnan(self.rew[self.last_index]).any())

    def unfinished_index(self) -> np.ndarray:
        return self.last_index[~self.done[self.last_index]]

    def sample_indices(self, batch_size: int | None) -> np.ndarray:
        if not batch_size:
            return super().sample_indices(batch_size)
        worlds = np.random.randint(self.buffer_num, size=batch_size)
        return self._index(worlds, np.random.randint(self._depth, size=batch_size))

    def sample(self, batch_size: int | None) -> tuple[Batch, np.ndarray]:
        if not (batch_size and self._brief):
            return super().sample(batch_size)
        indices = self.sample_indices(batch_size)
        return Batch(obs=self.obs[indices], act=self.act[indices]), indices

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return arrays shaped ``[steps, worlds, ...]``, oldest first."""
        indices = self._index(np.arange(self.buffer_num), np.arange(self._depth)[::-1, None])
        arrays: dict[str, np.ndarray] = {}
        for key in _STORED:
            part = getattr(self, key)
            leaves = part.items() if isinstance(part, Batch) else [("", part)]
            arrays |= {f"{key}.{name}": leaf[indices] for name, leaf in leaves}
        return arrays

    def add_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        steps: dict[str, dict[str, np.ndarray]] = {}
        for path, values in arrays.items():
            key, _, name = path.partition(".")
            steps.setdefault(key, {})[name] = values
        for step in Batch({key: leaves.get("", leaves) for key, leaves in steps.items()}):
            self.add(step)

    @property
    def _depth(self) -> int:
        return len(self) // self.buffer_num

    def _index(self, worlds: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Count back from the newest step, so that a restored buffer samples as the original."""
        capacity = self.maxsize // self.buffer_num
        return worlds * capacity + (self.last_index[0] - ages) % capacity
