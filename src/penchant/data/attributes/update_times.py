"""When each item attribute was set, so that the newer of a table's value and a posted one wins."""

import time
import zlib
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from penchant.data.attributes.merging import merged
from penchant.data.attributes.tables import aligned
from penchant.data.ids import Ids
from penchant.errors import collected_warnings

_TABLES_REMEMBERED = 100


def value_checksum(value: Any) -> int:
    """The same for a number of any type, since a column's type can widen."""
    if isinstance(value, list):
        value = list(map(value_checksum, value))
    return zlib.crc32(str(np.float32(value) if isinstance(value, int | float | Decimal) else value).encode())


def content_hash(table: pl.DataFrame) -> str:
    return f"{zlib.crc32(str(table.columns).encode())}-{table.hash_rows().to_numpy().sum()}"


@dataclass(frozen=True, eq=False)
class AttributeTimes:
    """Times are nanoseconds since 1970. The frames have `item_id`, and a time for each cell that was set."""

    time: int = 0
    """Of the fit's item table: when its file was written or, if it has no date, when it was read."""
    is_dated: bool = True
    columns: tuple[str, ...] = ()
    """Of that table."""
    from_tables: pl.DataFrame | None = None
    """The cells that updates took from later tables."""
    from_server: pl.DataFrame | None = None
    first_read: dict[str, int] = field(default_factory=dict)
    """By their `content_hash`, when the latest tables with no date were first read."""

    @classmethod
    def of(cls, table: pl.DataFrame, modified: int | None) -> AttributeTimes:
        now, columns = time.time_ns(), tuple(table.columns[1:])
        if modified is None:
            return cls(now, False, columns, first_read={content_hash(table): now})
        return cls(min(modified, now), True, columns)

    def with_table(self, table: pl.DataFrame, its: AttributeTimes) -> tuple[AttributeTimes, pl.DataFrame]:
        """After an update with this table; and the table, with blanks where a posted value is newer."""
        first_read = its.first_read | self.first_read
        when = min((first_read[content] for content in its.first_read), default=its.time)
        posted = cell_times(self.from_server, Ids(table.to_series()))
        table = table.with_columns(
            pl.when(posted[name] <= when).then(pl.col(name)).alias(name)
            for name in table.columns[1:]
            if name in posted
        )
        stamps = table.with_columns(
            pl.when(pl.col(name).is_not_null()).then(pl.lit(when, pl.Int64)).alias(name)
            for name in table.columns[1:]
        )
        latest = dict(sorted(first_read.items(), key=lambda pair: pair[1])[-_TABLES_REMEMBERED:])
        return replace(self, from_tables=_overwritten(self.from_tables, stamps), first_read=latest), table

    def with_posted(self, stamps: pl.DataFrame) -> AttributeTimes:
        return replace(self, from_server=_overwritten(self.from_server, stamps))


def cell_times(times: pl.DataFrame | None, items: Ids) -> dict[str, pl.Series]:
    """By column, each item's time, or 0."""
    columns = [] if times is None else aligned(times, items, "item_id").get_columns()[1:]
    return {column.name: column.fill_null(0) for column in columns}


def _overwritten(old: pl.DataFrame | None, new: pl.DataFrame) -> pl.DataFrame:
    with collected_warnings():  # the attributes themselves give the same ones
        return new if old is None else merged(old, new, Ids(new.to_series()))[0]
