"""Leaving bots out of co-occurrence counts, where a history of n items costs n² steps."""

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows

_ALWAYS_KEPT = 10_000  # entries; their pairs take a fraction of a second
_MAX_OUTLIER_SHARE = 0.01


def outliers(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Of the longest 1% of rows, the first with more pairs than all shorter rows together, and any longer."""
    if counts.max(initial=0) <= _ALWAYS_KEPT:
        return np.zeros(len(counts), bool)
    lengths = np.sort(counts[counts > 0])
    pairs = np.square(lengths, dtype=float)
    dominates = (lengths > _ALWAYS_KEPT) & (2 * pairs > np.cumsum(pairs))
    dominates[: max(len(lengths) - max(int(_MAX_OUTLIER_SHARE * len(lengths)), 1), 1)] = False
    return counts >= lengths[dominates].min(initial=lengths[-1] + 1)


def without_outliers(rows: SparseRows) -> SparseRows:
    """With those rows emptied."""
    left_out = outliers(rows.row_counts)
    return rows.where(np.repeat(~left_out, rows.row_counts)) if left_out.any() else rows
