"""A column of ids as small integer codes, so that each distinct id is examined only once."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.ids import Ids, as_ids
from penchant.runtime import parallel

_CHUNK = 1 << 18


def fresh_categories() -> pl.Categorical:
    """A categorical type of its own, whose codes start at 0 and are freed with the column."""
    return pl.Categorical(pl.Categories.random())


@dataclass(frozen=True, eq=False)
class Coded:
    """Row r holds `labels[codes[r]]`. Labels may be unsorted, unused or null."""

    codes: NDArray[np.int32]
    labels: pl.Series

    @classmethod
    def of(cls, column: pl.Series) -> Coded:
        if column.dtype.is_integer() and column.null_count() < len(column):
            low, high = int(column.min()), int(column.max())  # type: ignore[arg-type]
            if high - low <= len(column) and low > -(2**31) and high < 2**31 - 1:
                return cls._of_range(column, low, high)
        if column.dtype.base_type() in (pl.String, pl.Enum, pl.Null):
            column = column.cast(pl.String).cast(fresh_categories())
        if isinstance(column.dtype, pl.Categorical):
            labels = column.dtype.categories.to_series()
            codes = column.to_physical().cast(pl.Int32).fill_null(len(labels)).to_numpy()
            return cls(codes, labels.extend_constant(None, int(column.has_nulls())))
        labels = column.unique()
        numbered = labels.to_frame("id").with_row_index("code")
        found = column.to_frame("id").join(numbered, "id", "left", nulls_equal=True, maintain_order="left")
        return cls(found["code"].cast(pl.Int32).to_numpy(), labels)

    @classmethod
    def _of_range(cls, column: pl.Series, low: int, high: int) -> Coded:
        codes, has_nulls = np.empty(len(column), np.int32), column.has_nulls()
        if has_nulls or column.dtype in (pl.Int128, pl.UInt128):
            column = column.cast(pl.Int32).fill_null(high + 1)

        def fill(start: int, stop: int) -> None:
            np.subtract(
                column[start:stop].to_numpy(), low, codes[start:stop], dtype=np.int32, casting="unsafe"
            )

        parallel.run(fill, parallel.spans(len(codes), _CHUNK))
        return cls(codes, pl.Series(np.arange(low, high + 1)).extend_constant(None, int(has_nulls)))

    def keep(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> Coded:
        return Coded(self.codes[rows], self.labels)

    def used(self) -> NDArray[np.bool_]:
        """Which labels some row holds."""
        used = np.zeros(len(self.labels), bool)
        used[self.codes] = True
        return used

    def only_used(self) -> pl.Series:
        """The labels, with those that no row holds made blank."""
        return (
            self.labels.clone().scatter(np.flatnonzero(~self.used()), None)
            if not self.labels.dtype.is_nested()
            else self.labels
        )

    def indexed(self, where: str) -> tuple[NDArray[np.int32], Ids]:
        """Each row's index among the sorted ids that occur. No row may be blank."""
        used = self.used()
        cleaned = as_ids(self.labels.filter(used), where)
        ids = Ids(cleaned.unique().sort().rename("id"))
        index_of_label = np.zeros(len(used), np.int32)
        index_of_label[used] = cleaned.rank("dense").to_numpy() - 1
        return index_of_label[self.codes], ids
