"""The record of how a data set was made: which column was what, and where every row went."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import SupportsInt

import polars as pl

from penchant.data.checkpoints import Position
from penchant.data.read_options import ReadOptions


@dataclass(frozen=True, eq=False)
class StoreContents:
    """What an event store gave, besides rows and items."""

    position: Position
    tombstones: pl.DataFrame | None
    exposures: pl.DataFrame
    """`item_id, impressions, clicks`."""


@dataclass(frozen=True)
class Provenance:
    source: str = ""
    rows_read: int = 0
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column taken for each role."""
    unused: tuple[str, ...] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many rows were left out, for each reason."""
    notes: tuple[str, ...] = ()
    split: str = ""
    """How this part was cut from its source, if it was."""
    options: ReadOptions = field(default_factory=ReadOptions)
    from_store: StoreContents | None = None

    def dropping(self, reason: str, rows: SupportsInt) -> Provenance:
        if not rows:
            return self
        return replace(self, dropped={**self.dropped, reason: self.dropped.get(reason, 0) + int(rows)})

    def noting(self, *notes: str) -> Provenance:
        return replace(self, notes=self.notes + notes)
