"""Rows that come a second time, as in a retried job or an export that overlaps the last one."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.durations import DAY
from penchant.data.histories import Histories
from penchant.runtime.forking import require_polars_threads


def among(rows: pl.DataFrame, earlier: pl.DataFrame) -> NDArray[np.bool_]:
    """Which rows are in `earlier`. Each earlier row stands for only one of several equal ones."""
    columns = rows.columns
    counts = earlier.join(rows, columns, "semi").group_by(columns).len("count")
    if not counts.height:
        return np.zeros(rows.height, bool)
    joined = rows.join(counts, columns, "left", maintain_order="left")
    return joined.select(pl.int_range(pl.len()).over(columns) < pl.col("count").fill_null(0))[:, 0].to_numpy()


def already_held(
    histories: Histories,
    users: NDArray[np.int32],
    items: NDArray[np.int32],
    values: NDArray[np.float32],
    times: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Which of these events the histories have. An index of −1 is a user or an item that they lack."""
    assert histories.times is not None
    is_known = (users >= 0) & (items >= 0)
    entries = histories.entries_of(users[is_known], items[is_known])
    entries = entries[histories.times[entries] >= times.min()]
    if not len(entries):
        return np.zeros(len(users), bool)
    require_polars_threads()
    events = histories.events
    rows = pl.DataFrame({"user": users, "item": items, "time": times, "value": values})
    earlier = pl.DataFrame(
        {
            "user": events.row_start.searchsorted(entries, side="right").astype(np.int32) - 1,
            "item": events.columns[entries],
            "time": histories.times[entries],
            "value": events.values[entries],
        }
    )
    if histories.scale:  # only a pair's latest rating is held, and an older one changes nothing
        held = rows.join(earlier, ["user", "item"], "left", suffix="_held", maintain_order="left")
        is_same = (pl.col("time") == pl.col("time_held")) & (pl.col("value") == pl.col("value_held"))
        return held.select((is_same | (pl.col("time") < pl.col("time_held"))).fill_null(False))[
            :, 0
        ].to_numpy()
    # A return has changed the weights of its pair, and left a 0 there.
    returned = earlier.filter(value=0).select("user", "item", returned=True).unique()
    rows, earlier = (
        one.join(returned, ["user", "item"], "left", maintain_order="left").select(
            "user", "item", "time", value=pl.when("returned").then(0).otherwise("value")
        )
        for one in (rows, earlier)
    )
    is_held = among(rows, earlier)
    if (times % DAY).any():
        return is_held
    # With dates alone, one equal row may be a second purchase that day. A whole day of them is not.
    return ~np.isin(times, times[~is_held])
