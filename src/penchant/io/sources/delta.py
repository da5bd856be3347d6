"""A Delta table's live rows, through Polars and the extra [delta]."""

from pathlib import Path
from typing import Any

import deltalake
import polars as pl

from penchant.errors import PenchantError
from penchant.io.sources.table import Table, reading


class _OldestFirst(deltalake.DeltaTable):
    """Delta lists the newest file first. In a log with no times, the later row must be the later event."""

    def _order(self) -> pl.Series:
        actions = pl.DataFrame(super().get_add_actions()).with_row_index()
        return actions.sort("modification_time", "index", descending=[False, True])["index"]

    def file_uris(self, *args: Any, **kwargs: Any) -> list[str]:
        uris = super().file_uris()
        return [uris[place] for place in self._order()]

    def get_add_actions(self, flatten: bool = False) -> Any:
        return pl.DataFrame(super().get_add_actions(flatten))[self._order()]


def open_delta(name: str) -> Table:
    try:
        delta = _OldestFirst(Path(name).expanduser().resolve())
        with reading(name):
            rows = pl.scan_delta(delta)
            rows.collect_schema()
    except deltalake.exceptions.DeltaError as error:
        raise PenchantError(f"Cannot read {name}: {str(error).splitlines()[0].rstrip('.')}.") from error
    return Table(name, rows, partition_columns=tuple(delta.metadata().partition_columns))
