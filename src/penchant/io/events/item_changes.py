"""Attributes that were posted to a server, as changes to the item table.

The server checks a request with the same `Columns` that later replays it, so what it accepts can be replayed.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from penchant.data.attributes.feature_types import Kind
from penchant.data.attributes.features import usual_width
from penchant.data.attributes.tables import aligned
from penchant.data.attributes.update_times import AttributeTimes, cell_times, value_checksum
from penchant.data.column_names import matching_column
from penchant.data.ids import Ids, as_ids
from penchant.errors import PenchantError, counted, quoted, warn
lazy from penchant.io.events.store import Entry


class Columns:
    """An item table's columns, and those that posted attributes have added."""

    def __init__(self, table: pl.DataFrame, kinds: Mapping[str, Kind]) -> None:
        self._table, self._kinds, self.types = table, kinds, dict[str, Any](table.schema)
        self._names: dict[str, str] = {}
        self._widths: dict[str, int] = {}

    def name_of(self, given: str) -> str:
        if given not in self._names:
            self._names[given] = matching_column(given, list(self.types)[1:]) or given
        return self._names[given]

    def cell(self, name: str, value: Any) -> Any:
        """A JSON value as this column holds it."""
        cell = _as_cell(value, self.types.get(name))
        if isinstance(cell.dtype, pl.List) and value and self._is_embedding(name, value):
            if name not in self._widths:
                is_new = name not in self._table or self._table[name].null_count() == self._table.height
                self._widths[name] = len(value) if is_new else usual_width(self._table[name])
            if self._widths[name] != len(value):
                raise PenchantError(
                    f"This column holds vectors of {self._widths[name]} numbers, and not {len(value)}."
                )
        if cell.dtype.is_float() or self.types.get(name, pl.Null) == pl.Null:
            self.types[name] = cell.dtype
        return cell.to_list()[0]

    def _is_embedding(self, name: str, value: Any) -> bool:
        if name in self._kinds:
            return self._kinds[name] == "embedding"
        return any(isinstance(part, float) and part % 1 for part in value)


def _as_cell(value: Any, dtype: pl.DataType | None) -> pl.Series:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    try:
        if dtype is None or dtype == pl.Null:
            return pl.Series([value], dtype=pl.List(pl.String) if value == [] else None)
        if dtype == pl.String:
            return pl.Series(["|".join(value)] if isinstance(value, list) else [str(value)])
        if dtype == pl.Boolean and value in (0, 1):
            return pl.Series([bool(value)])
        if dtype.is_numeric() and (is_number or isinstance(value, bool)):
            widens = dtype.is_integer() and value != int(value)
            return pl.Series([value]).cast(pl.Float64 if widens else dtype)
        if dtype == pl.List(pl.String) and isinstance(value, str):
            return pl.Series([[part.strip() for part in value.split("|")]])
        if isinstance(dtype, pl.List | pl.Array) and isinstance(value, list):
            return pl.Series([value]).cast(dtype)
        if dtype.base_type() in (pl.Date, pl.Datetime) and isinstance(value, str):
            return pl.Series([value]).str.to_datetime().cast(dtype)
    except pl.exceptions.PolarsError, TypeError, ValueError, OverflowError:
        pass
    raise PenchantError(f"This column holds {dtype or 'new'} values, and cannot take {quoted(value)}.")


def with_more(ids: Ids, texts: pl.Series) -> tuple[Ids, pl.Series]:
    """The ids with any new ones among `texts`, and `texts` as they spell them."""
    found = ids.index(texts)
    texts = texts.clone().scatter(np.flatnonzero(found >= 0), ids.take(found[found >= 0], "").cast(pl.String))
    if (found >= 0).all():
        return ids, texts
    new = texts.filter(found < 0).unique()
    as_numbers = as_ids(new, "The store")
    return ids.joined(Ids((as_numbers if as_numbers.cast(pl.String).equals(new) else new).sort())), texts


class ItemChanges(NamedTuple):
    values: pl.DataFrame
    """A row for each item, with the last value for each attribute, under the item table's column names."""
    times: pl.DataFrame
    """When each of those was posted."""


def item_changes(
    entries: Sequence[Entry], table: pl.DataFrame, kinds: Mapping[str, Kind], times: AttributeTimes
) -> ItemChanges:
    """A value is left out where a table has a newer one, and with a warning where it suits no column."""
    ids, texts = with_more(
        Ids(table.to_series()), pl.Series([one.item_id for one in entries], dtype=pl.String)
    )
    indices, rows = np.unique(ids.index(texts), return_inverse=True)
    items, columns = Ids(ids.take(indices, "item_id")), Columns(table, kinds)
    current = _TableValues(aligned(table, items, "item_id"), times)
    values, stamps, refused = (
        defaultdict[str, dict[int, Any]](dict),
        defaultdict[str, dict[int, int]](dict),
        [],
    )
    for row, entry in zip(rows.tolist(), entries, strict=True):
        replaced = entry.replaced and json.loads(entry.replaced)
        for given, value in json.loads(entry.attributes or "{}").items():
            name, posted_at = columns.name_of(given), entry.time or 0
            set_at, is_dated = current.time(name, row)
            is_newer = posted_at > set_at or row in values.get(name, ())
            # A table with no date is older than the entry if it still has the value that the entry replaced.
            if is_newer or not (is_dated or (replaced and replaced[given] != current.checksum(name, row))):
                try:
                    values[name][row] = columns.cell(name, value)
                    stamps[name][row] = max(posted_at, set_at + 1)
                except PenchantError as error:
                    refused.append(f"entry {entry.number} sets {name} of item {entry.item_id}. {error}")
    if refused:
        warn(f"Left out {counted(len(refused), 'posted attribute')} of the store. For one, {refused[0]}")

    def frame(cells: Mapping[str, Mapping[int, Any]], types: Mapping[str, Any]) -> pl.DataFrame:
        filled = (
            pl.Series(name, list(map(column.get, range(len(items)))), types[name], strict=False)
            for name, column in cells.items()
            if column
        )
        return pl.DataFrame([items.values, *filled])

    return ItemChanges(frame(values, columns.types), frame(stamps, dict.fromkeys(stamps, pl.Int64)))


class _TableValues:
    """Some items' rows of the item table, and when a table gave them each value."""

    def __init__(self, rows: pl.DataFrame, times: AttributeTimes) -> None:
        self._rows, self._times = rows, times
        later = cell_times(times.from_tables, Ids(rows.to_series()))
        self._later = {name: column.to_list() for name, column in later.items()}
        self._from_fit = {name: rows[name].is_not_null().to_list() for name in times.columns if name in rows}

    def time(self, name: str, row: int) -> tuple[int, bool]:
        """0 if none did; and whether that is the value's own date, and not just when it was read."""
        if name in self._later and self._later[name][row]:
            return self._later[name][row], True
        if name in self._from_fit and self._from_fit[name][row]:
            return self._times.time, self._times.is_dated
        return 0, True

    def checksum(self, name: str, row: int) -> int:
        return value_checksum(self._rows[name].slice(row, 1).to_list()[0])
