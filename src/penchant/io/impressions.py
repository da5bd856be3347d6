"""Reading which items were shown, or clicked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.column_names import Column, given_names
from penchant.data.ids import IdList
from penchant.errors import PenchantError
from penchant.io.columns import assign
from penchant.io.pair_lists import repeats_header, tidied_ids
from penchant.io.sources.fetching import fetch
from penchant.io.sources.layout import Hints
from penchant.io.sources.open import is_path, open_table
from penchant.runtime.options import checked

_MOST = 10**12


def read_impressions(
    source: Any, name: str, item: Column, encoding: str | None
) -> tuple[IdList, NDArray[np.int64] | int]:
    """Items, and how many times each counts: from ids, `{id: count}`, or a table with a row for each time."""
    if isinstance(source, Mapping):
        counts = [checked(f"A count of {name}", count, int) for count in source.values()]
        if not all(0 <= count <= _MOST for count in counts):
            raise PenchantError(f"Each count of {name} has to be from 0 to {_MOST:,}.")
        return list(source), np.array(counts, np.int64)
    if not (is_path(source) or hasattr(source, "columns")):
        return source, 1
    names = given_names(item)
    table = open_table(source, Hints(encoding, names=names), may_be_empty=True)
    if item is None and not table.has_header and len(table.columns) > 1:
        item = 2  # as in a log
    found = assign(table, {"item": item})
    items: pl.Series = fetch(table, found)["item"]
    if table.first_line is not None:
        items = tidied_ids(items)
        items = items.filter(~repeats_header(items, found["item"]))
    return items.drop_nulls(), 1
