"""How a run's steps are shared out among its epochs."""

from hierwrap.runs.config import Config
from hierwrap.runs.recipes import Progress, silent


class Budget:
    """Epochs of nearly equal length, each long enough for an episode.

    Attributes:
        lengths: Each world's steps in each epoch.

    >>> Budget(Config("HierNavigation-v0", "qmix", steps=10_000, worlds=10), horizon=100).lengths
    [333, 333, 334]
    """

    def __init__(self, config: Config, horizon: int | None, progress: Progress = silent) -> None:
        steps = config.steps // config.worlds
        count = max(1, steps // max(config.executor_settings.epoch_length, horizon or 0))
        self.lengths = [(steps + epoch) // count for epoch in range(count) if steps]
        self.total, self._config, self._progress = steps * config.worlds, config, progress
        self.share_done = 0.0

    def seed(self, epoch: int) -> int:
        return self._config.episode_seed("train", epoch)

    def steps_before(self, epoch: int) -> int:
        """Return the steps of all worlds in the earlier epochs."""
        return sum(self.lengths[:epoch]) * self._config.worlds

    def report(self, epoch: int, steps: int) -> float:
        """Show that each world has made some steps of an epoch, and return the run's share done."""
        done = self.steps_before(epoch) + steps * self._config.worlds
        self._progress("train", done, self.total)
        self.share_done = done / self.total
        return self.share_done
