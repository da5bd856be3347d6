"""A sparse matrix as the three plain arrays that kernels take."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import scipy.sparse

from penchant.data.pairs import pair_order
from penchant.errors import PenchantError
lazy from penchant.kernels.simd import padded_zeros

_DENSE_SHARE = 6  # a row that is over 1/6 full
_MAX_DENSE_CELLS = 1 << 23


def starts_of(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each row starts, and the last one ends, given each row's length."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def count_each(indices: NDArray[np.int32], size: int) -> NDArray[np.int64]:
    """`np.bincount`, without its 64-bit copy of the whole input."""
    counts, step = np.zeros(size, np.int64), max(1 << 18, 4 * size)
    for start in range(0, len(indices), step):
        counts += np.bincount(indices[start : start + step], minlength=size)
    return counts


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row r holds `values[row_start[r] : row_start[r + 1]]`, in those `columns`."""

    row_start: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float32]
    n_columns: int

    @classmethod
    def one_each(cls, columns: NDArray[np.int32], n_columns: int) -> SparseRows:
        """A row for each of `columns`, with a 1 there."""
        return cls.of_ones(np.arange(len(columns) + 1), columns, n_columns)

    @classmethod
    @functools.lru_cache(maxsize=2)
    def identity(cls, size: int) -> SparseRows:
        return cls.one_each(np.arange(size, dtype=np.int32), size)

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> SparseRows:
        return cls(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32), n_columns)

    @classmethod
    def from_places(
        cls,
        columns: NDArray[np.integer],
        values: NDArray[np.floating],
        kept: NDArray[np.bool_],
        n_columns: int,
    ) -> SparseRows:
        """The kept places of two matrices of one shape."""
        kept_columns, kept_values = columns[kept].astype(np.int32, copy=False), values[kept]
        return cls(
            starts_of(kept.sum(axis=1)), kept_columns, kept_values.astype(np.float32, copy=False), n_columns
        )

    @classmethod
    def of_ones(cls, row_start: NDArray[np.int64], columns: NDArray[np.int32], n_columns: int) -> SparseRows:
        return cls(row_start, columns, np.ones(len(columns), np.float32), n_columns)

    def __len__(self) -> int:
        return len(self.row_start) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        """Spark pickles a partition for each task, so what can be made again is left out."""
        if self.is_binary:
            return SparseRows.of_ones, (self.row_start, self.columns, self.n_columns)
        return SparseRows, (*self.arrays, self.n_columns)

    @property
    def arrays(self) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
        return self.row_start, self.columns, self.values

    def has_entries_of(self, other: SparseRows) -> bool:
        """Whether both have the same entries, whatever their values."""
        return self is other or (
            np.array_equal(self.row_start, other.row_start) and np.array_equal(self.columns, other.columns)
        )

    @functools.cached_property
    def row_counts(self) -> NDArray[np.int64]:
        return np.diff(self.row_start)

    @functools.cached_property
    def column_counts(self) -> NDArray[np.int64]:
        return count_each(self.columns, self.n_columns)

    @functools.cached_property
    def is_binary(self) -> bool:
        return bool((self.values == 1).all())

    @functools.cached_property
    def fullest_rows(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Padded dense copies of the rows that are quicker to add that way; first, each row's copy or −1."""

        full = np.flatnonzero(self.row_counts * _DENSE_SHARE > self.n_columns).astype(np.int32)
        full = full[np.argsort(-self.row_counts[full], kind="stable")][
            : _MAX_DENSE_CELLS // max(self.n_columns, 1)
        ]
        places, rows = np.full(len(self), -1, np.int32), self.take(full)
        places[full] = np.arange(len(full))
        dense = padded_zeros(len(full), self.n_columns)
        dense[rows.entry_rows(), rows.columns] = rows.values
        return places, dense

    @property
    def typical_count(self) -> float:
        """The mean size of the rows that are not empty."""
        return max(len(self.columns), 1) / max(int(np.count_nonzero(self.row_counts)), 1)

    def entry_rows(self) -> NDArray[np.int32]:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.row_counts)

    def pair_keys(self) -> NDArray[np.int64]:
        """One number for each entry, the same for the same row and column."""
        return self.entry_rows() * np.int64(self.n_columns) + self.columns

    def row_sums(self) -> NDArray[np.float64]:
        sums, filled = np.zeros(len(self)), self.row_counts > 0
        sums[filled] = np.add.reduceat(self.values, self.row_start[:-1][filled], dtype=np.float64)
        return sums

    def column_sums(self) -> NDArray[np.float64]:
        return np.bincount(self.columns, self.values, self.n_columns).astype(np.float64)

    def with_values(self, values: NDArray[np.floating]) -> SparseRows:
        return replace(self, values=values.astype(np.float32, copy=False))

    def as_ones(self) -> SparseRows:
        """A 1 in place of each entry."""
        return self.with_values(np.ones_like(self.values))

    def scaled(
        self, rows: NDArray[np.floating] | None = None, columns: NDArray[np.floating] | None = None
    ) -> SparseRows:
        """Each entry times its row's factor and its column's."""
        values = self.values if columns is None else self.values * columns.astype(np.float32)[self.columns]
        return self.with_values(
            values if rows is None else values * np.repeat(rows.astype(np.float32), self.row_counts)
        )

    def row_lengths(self) -> NDArray[np.float64]:
        """With 1 for a row that is all 0, so that they can divide."""
        lengths = np.sqrt(self.with_values(self.values**2).row_sums())
        return np.where(lengths > 0, lengths, 1)

    def unit_rows(self) -> SparseRows:
        """Each row scaled to length 1, unless it is all 0."""
        return self.scaled(rows=1 / self.row_lengths())

    def at(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.float32]:
        """The value at each (row, column); 0 where there is none, or an index is out of range."""
        inside = (rows >= 0) & (columns >= 0) & (columns < self.n_columns)
        found = np.zeros(len(rows), np.float32)
        if inside.any():
            found[inside] = self.to_scipy()[rows[inside], columns[inside]]
        return found

    def where(self, keep: NDArray[np.bool_]) -> SparseRows:
        """Only the entries marked in `keep`."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        row_start = kept.searchsorted(self.row_start).astype(np.int64)
        return SparseRows(row_start, self.columns[kept], self.values[kept], self.n_columns)

    def positions(self, rows: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The row starts of a matrix made of `rows`, and where its entries are. Row −1 is empty."""
        first = self.row_start[rows]
        counts = np.where(rows < 0, 0, self.row_start[rows + 1] - first)
        row_start = starts_of(counts)
        return row_start, np.repeat(first - row_start[:-1], counts) + np.arange(row_start[-1])

    def take(self, rows: NDArray[np.int32]) -> SparseRows:
        row_start, entries = self.positions(rows)
        return SparseRows(row_start, self.columns[entries], self.values[entries], self.n_columns)

    def to_scipy(self) -> scipy.sparse.csr_array:

        # SciPy wants one index type, and would widen every column to match 64-bit row starts.
        fits = self.row_start[-1] < 2**31
        row_start = self.row_start.astype(np.int32) if fits else self.row_start
        return scipy.sparse.csr_array(
            (self.values, self.columns, row_start), shape=(len(self), self.n_columns)
        )

    @classmethod
    def from_scipy(cls, matrix: scipy.sparse.csr_array) -> SparseRows:
        return cls(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
            matrix.shape[1],
        )

    def transposed(self) -> SparseRows:
        return SparseRows.from_scipy(self.to_scipy().T.tocsr())

    def transposed_with_order(self) -> tuple[SparseRows, NDArray[np.integer]]:
        """The transpose, and where each of its entries is in this matrix."""
        rows = self.entry_rows()
        order = pair_order(self.columns, rows)
        return SparseRows(starts_of(self.column_counts), rows[order], self.values[order], len(self)), order

    def above(self, other: SparseRows) -> SparseRows:
        """These rows, and then those of `other`."""
        row_start = np.append(self.row_start, other.row_start[1:] + self.row_start[-1])
        columns, values = np.append(self.columns, other.columns), np.append(self.values, other.values)
        return SparseRows(row_start, columns, values, self.n_columns)

    def with_rows(self, rows: NDArray[np.int32], new: SparseRows) -> SparseRows:
        """With `rows` replaced by those of `new`."""
        picks = np.arange(len(self), dtype=np.int32)
        picks[rows] = len(self) + np.arange(len(rows))
        return self.above(new).take(picks)

    def checked_against(self, n_columns: int) -> SparseRows:
        """Rows from a file's encoder, before a kernel indexes that file's other arrays with them."""
        if self.n_columns != n_columns:
            raise PenchantError("The model's encoder does not match its arrays. Fit the model again.")
        return self

    def has_shape(self, n_rows: int, n_columns: int) -> bool:
        return self.validate() and (len(self), self.n_columns) == (n_rows, n_columns)

    def validate(self) -> bool:
        """Whether every offset and column is in range. Kernels rely on it without checking."""
        return bool(
            self.row_start.ndim == self.columns.ndim == self.values.ndim == 1
            and len(self.row_start)
            and self.row_start[0] == 0
            and self.row_start[-1] == len(self.columns) == len(self.values)
            and self.row_start.min() >= 0
            and (self.row_counts >= 0).all()
            and (not len(self.columns) or self.columns.view(np.uint32).max() < self.n_columns)
        )


class Size(NamedTuple):
    """All that default settings depend on. Empty rows and columns do not count."""

    rows: int
    columns: int
    entries: int
    longest: int
    """Of any row or column."""
    mean: float

    @classmethod
    def of(cls, matrix: SparseRows) -> Size:
        counts, total = matrix.row_counts, float(matrix.values.sum(dtype=np.float64))
        return cls.of_counts(
            int(np.count_nonzero(counts)), int(counts.max(initial=0)), matrix.column_counts, total
        )

    @classmethod
    def of_counts(cls, rows: int, longest_row: int, by_column: NDArray[np.int64], total: float) -> Size:
        entries, longest = int(by_column.sum()), max(longest_row, int(by_column.max(initial=0)))
        columns = max(int(np.count_nonzero(by_column)), 1)
        return cls(max(rows, 1), columns, max(entries, 1), longest, total / entries if entries else 1.0)

    @property
    def typical_counts(self) -> tuple[float, float]:
        """Of a row, and of a column."""
        return self.entries / self.rows, self.entries / self.columns


def side_by_side(blocks: Sequence[SparseRows]) -> SparseRows:
    """The columns of each block in turn."""
    if len(blocks) == 1:
        return blocks[0]

    return SparseRows.from_scipy(scipy.sparse.hstack([block.to_scipy() for block in blocks], format="csr"))
