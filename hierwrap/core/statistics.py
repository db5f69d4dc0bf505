"""Carries what a run's own wrappers have learnt from ``hierwrap.load`` to a new environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.errors import InputError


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
        if not self.is_restored:
            raise InputError(
                "This executor trained behind a wrapper that learns, such as a normaliser, and a "
                "new environment starts without what that learnt. Make the environment with "
                "planner=run.planner, or call run.restore(env)."
            )


@dataclass(frozen=True)
class PlannerWithStatistics:
    """A run's planner. A wrapper that is given it also restores the run's statistics."""

    planner: Any
    statistics: Statistics
