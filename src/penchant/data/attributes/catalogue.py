"""What is known about items: a table of them, and attributes that stand in the log's own rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.tables import aligned
from penchant.data.coding import Coded
from penchant.data.events import Events
from penchant.data.ids import Ids, picked


@dataclass(frozen=True, eq=False)
class Catalogue:
    table: pl.DataFrame | None = None
    """Sorted by `item_id`. Its items are in the catalogue even with no interactions."""
    in_log: Mapping[str, Coded] = field(default_factory=dict)
    """A value for each row of the log. They stay by row so that a split's training set sees only its own."""

    def keep(self, rows: NDArray[np.bool_]) -> Catalogue:
        return Catalogue(self.table, {name: coded.keep(rows) for name, coded in self.in_log.items()})

    def applied(self, log: Events) -> tuple[Events, pl.DataFrame]:
        """The log indexed by the whole catalogue, and a row of attributes for each item in it."""
        if self.table is not None and self.table.height:
            log = log.with_ids(log.user_ids, log.item_ids.joined(Ids(self.table["item_id"])))
        items = aligned(self.table, log.item_ids, "item_id")
        usual = [
            most_frequent(log.items, coded, items.height)[0].alias(name)
            for name, coded in self.in_log.items()
            if name not in items.columns
        ]
        return log, items.hstack(usual)


def most_frequent(items: NDArray[np.int32], values: Coded, n_items: int) -> tuple[pl.Series, float]:
    """Each item's most frequent value of a tidied column, and the share of its cells that agree."""
    counts = (
        pl.LazyFrame({"item": items, "code": values.codes})
        .filter(pl.col("code") > 0)
        .group_by("item", "code")
        .len()
    )
    ranked = counts.sort("len", "code", descending=[True, False]).collect()
    best = ranked.unique("item", keep="first")
    codes = np.full(n_items, -1)
    codes[best["item"].to_numpy()] = best["code"].to_numpy()
    return picked(values.labels, codes), float(best["len"].sum()) / max(float(ranked["len"].sum()), 1)
