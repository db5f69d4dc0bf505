"""Estimates over seeds with bootstrap intervals, after Agarwal et al. (2021).

The paper is "Deep Reinforcement Learning at the Edge of the Statistical Precipice". Each sequence
of values holds one score for each run, and ``digits`` is the number of decimals to print.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A statistic over seeds, with its 95% percentile bootstrap confidence interval.

    Attributes:
        value: The statistic of the scores as they were measured.
        low: The interval's lower end, or ``None`` if there is only one seed.
        high: The interval's upper end, or ``None`` if there is only one seed.
        digits: How many decimals are printed.
        margin: For a mean of several seeds, the half-width of the 95% Student's t interval. With
            few seeds, that interval is far wider than the one from ``low`` to ``high``.

    >>> print(mean([1.0, 2.0, 3.0], digits=2), mean([1.0], digits=0), sep="; ")
    2.00 (1.00 to 3.00); 1
    """

    value: float
    low: float | None
    high: float | None
    digits: int
    margin: float | None = None

    def __str__(self) -> str:
        if self.low is None:
            return self.text(self.value)
        return f"{self.text(self.value)} ({self.text(self.low)} to {self.text(self.high)})"

    def text(self, part: float | None) -> str:
        """Format one of this estimate's numbers."""
        return "" if part is None else f"{part:.{self.digits}f}"


def mean(values: Sequence[float], digits: int = 2) -> Estimate:
    """Return the mean over seeds."""
    estimate = _bootstrap(np.mean, [values], digits)
    if len(values) == 1:
        return estimate
    t_quantile = stats.t.ppf(0.975, df=len(values) - 1)
    return estimate._replace(margin=t_quantile * stats.sem(values))


def interquartile_mean(values: Sequence[float], digits: int = 2) -> Estimate:
    """Return the mean of the middle half of the scores (IQM).

    With fewer than four scores nothing is trimmed, so the result is the plain mean.

    >>> interquartile_mean([0, 2, 4, 100]).value
    3.0
    """
    return _bootstrap(lambda x, axis: stats.trim_mean(x, 0.25, axis), [values], digits)


def probability_of_improvement(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """Return the chance that a run of ours beats one of theirs. A tie counts half.

    >>> probability_of_improvement([1, 3], [1, 2]).value
    0.625
    """

    def share_won(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        """Map scores ``[..., our runs]`` and ``[..., their runs]`` to our win rate ``[...]``.

        SciPy passes ``axis``, which is unused because it is always the last one.
        """
        outcomes = np.sign(x[..., :, None] - y[..., None, :])  # 1, 0 or -1 for each pair of runs
        return (outcomes.mean(axis=(-2, -1)) + 1) / 2

    return _bootstrap(share_won, [ours, theirs], digits=2)


def _bootstrap(
    statistic: Callable[..., np.ndarray], samples: Sequence[Sequence[float]], digits: int
) -> Estimate:
    """Return ``statistic(*samples, axis=-1)`` with its bootstrap interval.

    Each sample holds the scores of one group of runs, and is resampled independently of the others.
    """
    # The resampling has a fixed seed, so without sorting the interval would depend on run order.
    arrays = [np.sort(sample) for sample in samples]
    value = float(statistic(*arrays, axis=-1))
    if min(map(len, arrays)) == 1:
        return Estimate(value, None, None, digits)
    low, high = stats.bootstrap(
        arrays, statistic, n_resamples=_RESAMPLES, batch=100, method="percentile", random_state=0
    ).confidence_interval
    return Estimate(value, float(low), float(high), digits)
