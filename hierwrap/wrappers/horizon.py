"""The argument ``max_steps``."""

from hierwrap.core.errors import check_count


class Horizon:
    """Counts one world's steps, and says when an episode has run out of them."""

    def __init__(self, max_steps: int | None) -> None:
        if max_steps is not None:
            check_count("max_steps", max_steps)
        self.max_steps, self._steps = max_steps, 0

    def restart(self) -> None:
        self._steps = 0

    def tick(self, terminated: bool = False) -> bool:
        """Count a step, and return whether the episode is truncated by it."""
        self._steps += 1
        return not terminated and self.max_steps is not None and self._steps >= self.max_steps
