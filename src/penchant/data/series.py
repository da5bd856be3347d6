"""Picking cells of a Polars column at the least cost to a short answer."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def gathered(column: pl.Series, indices: NDArray[np.integer]) -> pl.Series:
    """Unlike `Series.gather`, it leaves Polars' thread pool alone, and so works after a fork."""
    if len(indices) == 1:
        return column.slice(indices.item(), 1)
    return column[pl.Series(indices.astype(np.uint32, copy=False))]
