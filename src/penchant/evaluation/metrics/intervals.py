"""95% intervals, with users as the independent units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

_MISS = 0.05


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    def within(self, lowest: float, highest: float) -> Estimate:
        if self.low is None or self.high is None:
            return self
        return Estimate(self.value, max(self.low, lowest), min(self.high, highest))


def around(value: float, deviations: NDArray[np.float64], together: int = 1) -> Estimate:
    """Student's interval, given each user's deviation. It widens so that `together` hold at once."""

    count = len(deviations)
    if count < 2:
        return Estimate(value)
    half = float(stdtrit(count - 1, 1 - _MISS / 2 / together) * deviations.std(ddof=1) / count**0.5)
    return Estimate(value, value - half, value + half)


def mean_of(values: NDArray[np.float64], together: int = 1) -> Estimate:
    """The mean of the values that are not NaN."""
    defined = values[~np.isnan(values)]
    return around(float(defined.mean()), defined, together) if len(defined) else Estimate(np.nan)


def pooled_error(
    errors: NDArray[np.float64], counts: NDArray[np.float64], power: int
) -> tuple[float, NDArray[np.float64]]:
    """The error over all pairs, from each user's own RMSE (`power` 2) or MAE (1) and count of pairs.

    Also each user's first-order effect on it, since one user's errors are not independent of each other.
    """
    sums = errors**power * counts
    mean = float(sums.sum() / counts.sum())
    value = mean ** (1 / power)
    slope = value / (power * mean) if mean else 0.0
    return value, slope * (sums - mean * counts) / counts.mean()
