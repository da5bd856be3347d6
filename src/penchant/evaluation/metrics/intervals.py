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


def mean_and_effects(
    values: NDArray[np.float64], units: NDArray[np.integer] | None = None
) -> tuple[float, NDArray[np.float64]]:
    """The mean of the values that are not NaN, and each user's effect on it.

    Where a user has several values, `units` numbers the user of each.
    """
    is_defined = ~np.isnan(values)
    if not len(defined := values[is_defined]):
        return np.nan, defined
    if units is None:
        return float(defined.mean()), defined
    counts, sums = (np.bincount(units[is_defined], weights) for weights in (None, defined))
    return pooled_error(sums[counts > 0] / counts[counts > 0], counts[counts > 0].astype(float), 1)


def mean_of(
    values: NDArray[np.float64], together: int = 1, units: NDArray[np.integer] | None = None
) -> Estimate:
    return around(*mean_and_effects(values, units), together)


def pooled_error(
    errors: NDArray[np.float64], counts: NDArray[np.float64], power: int
) -> tuple[float, NDArray[np.float64]]:
    """The error over all pairs, from each user's own RMSE (`power` 2) or MAE (1) and count of pairs.

    Also each user's first-order effect on it, since one user's errors are not independent of each other.
    """
    sums = errors**power * counts
    mean = float(sums.sum() / counts.sum())
    value = mean ** (1 / power)
    slope = value / (power * mean) if mean else float(power == 1)
    return value, slope * (sums - mean * counts) / counts.mean()
