"""What the planner may remember of an episode: where each unit has been, and what it tried."""

import numpy as np

_LENGTH = 64
_SAME_PLACE = 0.4  # of a stride


class Memory:
    """Each unit's latest decisions: where it stood, and where it was sent."""

    def __init__(self, worlds: int, agents: int, stride: float) -> None:
        self._radius = _SAME_PLACE * stride
        self._origins, self._ends = np.full((2, worlds, agents, _LENGTH, 2), np.inf, np.float32)
        self._counts = np.zeros((worlds, agents), int)

    def clear(self, worlds: np.ndarray) -> None:
        self._origins[worlds] = self._ends[worlds] = np.inf

    def note(
        self, worlds: np.ndarray, agents: np.ndarray, origins: np.ndarray, ends: np.ndarray
    ) -> None:
        slots = worlds, agents, self._counts[worlds, agents] % _LENGTH
        self._origins[slots], self._ends[slots] = origins, ends
        self._counts[worlds, agents] += 1

    def visits(self, worlds: np.ndarray, agents: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: how often each unit has stood near each of k points."""
        return self._near(self._origins[worlds, agents], ends).sum(axis=-1)

    def tries(
        self, worlds: np.ndarray, agents: np.ndarray, here: np.ndarray, ends: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k]``: how often it was sent to each from here, only to be here again."""
        from_here = self._near(self._origins[worlds, agents], here[:, None])
        return (from_here & self._near(self._ends[worlds, agents], ends)).sum(axis=-1)

    def _near(self, remembered: np.ndarray, points: np.ndarray) -> np.ndarray:
        dx, dy = (remembered[:, None, :, axis] - points[:, :, None, axis] for axis in (0, 1))
        return dx * dx + dy * dy < self._radius**2
