"""The range of a log's ratings or times, less the few that lie far from the rest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE = 20_000
_EXACT_ENDS = 16
_FEWEST_TIMES = 5  # with fewer, no time can be told from the rest


def sorted_sample(values: NDArray[Any]) -> NDArray[Any]:
    """A random sample in order, whose first and last few are the smallest and the largest of all.

    The samples of a log's partitions can be joined and sampled again, and still have those ends.
    """
    if len(values) <= _SAMPLE:
        return np.sort(values)
    sample = np.sort(values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)])
    low, high = sample[_EXACT_ENDS], sample[-_EXACT_ENDS - 1]
    below = np.sort(np.append(values[values < low], [low] * _EXACT_ENDS))
    above = np.sort(np.append(values[values > high], [high] * _EXACT_ENDS))
    sample[:_EXACT_ENDS], sample[-_EXACT_ENDS:] = below[:_EXACT_ENDS], above[-_EXACT_ENDS:]
    return sample


def time_range(times: NDArray[np.int64]) -> tuple[int, int]:
    """The first and the last time, outliers aside.

    Outliers are cut off from the other times by a gap, and the more there are, the wider it has to be.
    Otherwise a log that went on after a pause would lose its end.
    """
    sample = sorted_sample(times)
    count = len(sample)
    if count < _FEWEST_TIMES:
        return int(sample[0]), int(sample[-1])
    few, one_percent = min(1 + count // 1_000, 10), max(count // 100, 1)
    many = max(one_percent, min(count // 10, 3))
    gaps = np.diff(sample.view(np.uint64))  # 500 years of nanoseconds overflow a signed difference
    span, pause = float(gaps[many:-many].sum()), float(gaps[many:-many].max())
    wide = max(span / 2, min(5 * pause, 2 * span))
    least = np.full(many, np.inf)  # the gap that cuts off 1, 2, ... rows
    if span:  # a log that was imported at one instant has none to judge by
        least[:], least[:one_percent] = 5 * span, wide
    least[:few] = min(max(span / 50, 5 * pause), wide)
    early, late = (int(np.flatnonzero(end[:many] > least).max(initial=-1)) + 1 for end in (gaps, gaps[::-1]))
    first, last = int(sample[early]), int(sample[-1 - late])
    if count < len(times) and max(early, late) >= _EXACT_ENDS:  # the sample is not exact that far in
        inside = times[(times >= first - wide / 2) & (times <= last + wide / 2)]
        return min(first, int(inside.min())), max(last, int(inside.max()))
    return first, last
