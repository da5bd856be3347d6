"""Each metric's formula, for a batch of lists. The single-list functions call these too.

Lists are a matrix of item indices, one row for each user, best first, with −1 in empty places.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows, starts_of
from penchant.kernels.lookup import overlap_with_earlier, take_once
from penchant.runtime import parallel

ListMatrix = NDArray[np.int32]
PerUser = NDArray[np.float64]
"""One value for each list; NaN where the metric is not defined for it."""

_LISTS_PER_CHUNK = 8_192


def look_up(
    listed: ListMatrix, matrix: SparseRows, rows: NDArray[np.int32] | None = None
) -> NDArray[np.float32]:
    """Each place's value in its user's row of `matrix`. An item listed twice is found only once."""
    found = np.zeros(listed.shape, np.float32)
    rows = np.arange(len(listed), dtype=np.int32) if rows is None else rows
    flat, size = (
        np.ascontiguousarray(listed).reshape(-1),
        max(matrix.n_columns, int(listed.max(initial=0)) + 1),
    )

    def fill(start: int, stop: int) -> None:
        take_once(
            start,
            stop,
            flat,
            listed.shape[1],
            rows,
            *matrix.arrays,
            found.reshape(-1),
            np.zeros(size, np.float32),
        )

    parallel.run(fill, parallel.spans(len(listed), _LISTS_PER_CHUNK))
    return found


def _discounts(count: int) -> PerUser:
    return 1 / np.log2(np.arange(count) + 2.0)


def _exponential(grades: NDArray[np.float32]) -> PerUser:
    return np.exp2(grades, dtype=np.float64) - 1


def _ratio(top: NDArray[np.number], bottom: NDArray[np.number], otherwise: float = 0.0) -> PerUser:
    return np.divide(top, bottom, out=np.full(len(top), otherwise), where=bottom > 0)


@dataclass(frozen=True, eq=False)
class RelevanceJudgments:
    """Lists with the relevance of their items. A grade above 0 is relevant."""

    relevant: SparseRows
    grades: NDArray[np.float32]
    """The grade at each place."""

    @classmethod
    def of(cls, listed: ListMatrix, relevant: SparseRows) -> RelevanceJudgments:
        return cls(relevant, look_up(listed, relevant))

    @functools.cached_property
    def _hits(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        """The user, the place and the grade of each hit, in that order. Hits are few."""
        at = np.flatnonzero(self.grades.reshape(-1) > 0)
        return *np.divmod(at, max(self.grades.shape[1], 1)), self.grades.reshape(-1)[at]

    @functools.cached_property
    def _hits_so_far(self) -> NDArray[np.intp]:
        """For each hit, its count among its user's hits, from 1."""
        users = self._hits[0]
        return np.arange(1, len(users) + 1) - starts_of(np.bincount(users))[users]

    def _sum_over_hits(self, k: int, values: NDArray[np.floating] | float) -> PerUser:
        users, places, _ = self._hits
        return np.bincount(users, (places < k) * values, len(self.grades)).astype(np.float64, copy=False)

    def _dcg(self, k: int, gain: Callable[[NDArray[np.float32]], NDArray[np.floating]]) -> PerUser:
        _, places, grades = self._hits
        return self._sum_over_hits(k, gain(grades) * _discounts(self.grades.shape[1])[places])

    def _ideal_dcg(self, k: int, gain: Callable[[NDArray[np.float32]], NDArray[np.floating]]) -> PerUser:
        relevant, counts = self.relevant, self.relevant.row_counts
        discounts = _discounts(int(counts.max(initial=0)))
        discounts[k:] = 0
        if relevant.is_binary:
            return np.append(0, np.cumsum(discounts))[counts]
        users = relevant.entry_rows()
        best_first = relevant.values[np.lexsort((-relevant.values, users))]
        places = np.arange(len(users)) - relevant.row_start[users]
        return np.bincount(users, gain(best_first) * discounts[places], len(counts)).astype(np.float64)

    def precision(self, k: int) -> PerUser:
        return self._sum_over_hits(k, 1.0) / k

    def recall(self, k: int) -> PerUser:
        return _ratio(self._sum_over_hits(k, 1.0), self.relevant.row_counts)

    def recall_capped(self, k: int) -> PerUser:
        return _ratio(self._sum_over_hits(k, 1.0), np.minimum(self.relevant.row_counts, k))

    def f1(self, k: int) -> PerUser:
        return 2 * self._sum_over_hits(k, 1.0) / (k + self.relevant.row_counts)

    def hit_rate(self, k: int) -> PerUser:
        return np.minimum(self._sum_over_hits(k, 1.0), 1)

    def mrr(self, k: int) -> PerUser:
        return self._sum_over_hits(k, (self._hits_so_far == 1) / (self._hits[1] + 1))

    def map(self, k: int) -> PerUser:
        precisions = self._sum_over_hits(k, self._hits_so_far / (self._hits[1] + 1))
        return _ratio(precisions, np.minimum(self.relevant.row_counts, k))

    def dcg(self, k: int) -> PerUser:
        return self._dcg(k, _exponential)

    def ndcg(self, k: int) -> PerUser:
        return np.minimum(_ratio(self.dcg(k), self._ideal_dcg(k, _exponential)), 1)  # against rounding

    def ndcg_linear(self, k: int) -> PerUser:
        return np.minimum(_ratio(self._dcg(k, np.asarray), self._ideal_dcg(k, np.asarray)), 1)


def mean_over_places(
    listed: ListMatrix, k: int, values: NDArray[np.number] | NDArray[np.bool_], otherwise: float = np.nan
) -> PerUser:
    """The mean of `values`, which has a value for each place, over each list's first `k` items."""
    filled = listed[:, :k] >= 0
    return _ratio((values[:, :k] * filled).sum(axis=1, dtype=np.float64), filled.sum(axis=1), otherwise)


def serendipity(listed: ListMatrix, k: int, judged: RelevanceJudgments, popular: ListMatrix) -> PerUser:
    obvious = popular[:, :k]
    offered = SparseRows(
        np.arange(len(obvious) + 1) * obvious.shape[1],
        obvious.clip(0).reshape(-1),
        np.ones(obvious.size, np.float32),
        int(obvious.max(initial=0)) + 1,
    )
    surprising = look_up(listed[:, :k], offered.where(obvious.reshape(-1) >= 0)) == 0
    return mean_over_places(listed, k, (judged.grades[:, :k] > 0) & surprising, otherwise=0.0)


def uniqueness(listed: ListMatrix, k: int) -> PerUser:
    ordered = np.sort(listed[:, :k], axis=1)
    return mean_over_places(ordered, k, np.diff(ordered, axis=1, prepend=-1) != 0)


def popularity(listed: ListMatrix, k: int, item_users: NDArray[np.int64]) -> PerUser:
    return mean_over_places(listed, k, item_users[listed[:, :k]])


def novelty(listed: ListMatrix, k: int, item_users: NDArray[np.int64], n_users: int) -> PerUser:
    return mean_over_places(listed, k, np.log2(max(n_users, 1) / np.maximum(item_users, 1))[listed[:, :k]])


def diversity(listed: ListMatrix, k: int, vectors: SparseRows) -> PerUser:
    """1 less the mean cosine of a list's pairs, for a row of `vectors` of length 1 or 0 for each item."""
    cut = np.ascontiguousarray(listed[:, :k])
    overlaps = np.zeros(cut.shape)

    def fill(start: int, stop: int) -> None:
        scratch = np.zeros(vectors.n_columns, np.float32)
        overlap_with_earlier(
            start, stop, cut.reshape(-1), cut.shape[1], *vectors.arrays, overlaps.reshape(-1), scratch
        )

    parallel.run(fill, parallel.spans(len(cut), 256))
    lengths = (cut >= 0).sum(axis=1)
    return np.maximum(1 - _ratio(overlaps.sum(axis=1), lengths * (lengths - 1) / 2, np.nan), 0)


def exposure(listed: ListMatrix, k: int, catalogue_size: int) -> NDArray[np.int64]:
    """How often each item of the catalogue is listed. Later indices are items outside it."""
    return np.bincount(listed[:, :k].reshape(-1) + 1, minlength=catalogue_size + 1)[1 : catalogue_size + 1]


def coverage(exposures: NDArray[np.int64]) -> float:
    return int(np.count_nonzero(exposures)) / len(exposures)


def gini(exposures: NDArray[np.int64]) -> float:
    count, total = len(exposures), float(exposures.sum())
    return (
        float((2.0 * np.arange(1, count + 1) - count - 1) @ np.sort(exposures) / (count * total))
        if total
        else np.nan
    )


def rmse(errors: NDArray[np.floating]) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))


def mae(errors: NDArray[np.floating]) -> float:
    return float(np.mean(np.abs(errors), dtype=np.float64))
