"""Carries a loaded run's statistics, such as a normaliser's mean, to a new environment."""

from dataclasses import dataclass

import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.core.specs import PlannerLike


@dataclass
class Statistics:
    """What the wrappers of a run's environment learnt, such as a normaliser's mean and variance.

    Attributes:
        values: Each learnt value, by its place in the wrappers.
        is_restored: Whether any environment has been given them.
    """

    values: dict[str, np.ndarray]
    is_restored: bool = False

    def check_restored(self) -> None:
        """Raise an error unless some environment has been given the statistics."""
        if not self.is_restored:
            raise InputError(
                "This executor trained behind a wrapper that learns, such as a normaliser, and a "
                "new environment starts without what that learnt. Make the environment with "
                "planner=run.planner, or call run.restore(env)."
            )


@dataclass(frozen=True)
class PlannerWithStatistics:
    """A run's planner. A wrapper that is given it also restores the run's statistics."""

    planner: PlannerLike
    statistics: Statistics
