"""The items that each query may not have."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels.diversify import find_excluded
from penchant.runtime import parallel


class Exclusions(NamedTuple):
    """Query q may not have what is in any of the rows `rows[q]` of `matrix`. Row −1 is empty."""

    matrix: SparseRows
    rows: NDArray[np.int32]

    @classmethod
    def of(cls, matrix: SparseRows, rows: NDArray[np.int32] | None = None) -> Exclusions:
        """One row for each query: by default, the row of its own number."""
        return cls(matrix, (np.arange(len(matrix), dtype=np.int32) if rows is None else rows).reshape(-1, 1))

    def plus(self, other: Exclusions | None) -> Exclusions:
        if other is None:
            return self
        (top, mine), (bottom, theirs) = self._compacted(), other._compacted()
        return Exclusions(top.above(bottom), np.hstack([mine, theirs + np.int32(len(top))]))

    def _compacted(self) -> Exclusions:
        used, positions = np.unique(self.rows, return_inverse=True)
        return Exclusions(self.matrix.take(used), positions.reshape(self.rows.shape).astype(np.int32))

    def taken_from(self, candidates: SparseRows) -> SparseRows:
        """Each query's row of candidates, without those that it may not have."""
        return candidates.where(~self.among(candidates))

    def among(self, candidates: SparseRows) -> NDArray[np.bool_]:
        """Which entries of each query's row of candidates it may not have."""
        found = np.empty(len(candidates.columns), np.uint8)

        def find(start: int, stop: int) -> None:
            marks = np.zeros(candidates.n_columns, np.uint8)
            find_excluded(
                start, stop, *candidates.arrays[:2], self.rows, *self.matrix.arrays[:2], found, marks
            )

        parallel.run(find, parallel.row_spans(candidates.row_start))
        return found.view(np.bool_)
