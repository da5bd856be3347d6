"""Scores of given (row, column) pairs under a factor model."""

import numpy as np

from penchant.kernels.jit import Flags, Floats, Indices, Matrix, OutFloats, kernel
from penchant.kernels.lanes import prefetch_entry

_AHEAD = 6  # pairs
_LINE = 16  # floats


@kernel(reorder=True)
def score_pairs(
    first: int,
    stop: int,
    rows: Indices,
    row_factors: Matrix,
    row_offsets: Floats,
    row_known: Flags,
    columns: Indices,
    column_factors: Matrix,
    column_offsets: Floats,
    column_known: Flags,
    scores: OutFloats,
) -> None:
    """Both offsets plus the product of both vectors; NaN where either side is −1 or not known."""
    width = column_factors.shape[1]
    for pair in range(first, stop):
        coming = columns[min(pair + _AHEAD, stop - 1)] * width
        for factor in range(0, width, _LINE):
            prefetch_entry(column_factors, coming + factor)
        row, column = rows[pair], columns[pair]
        if row < 0 or column < 0 or not (row_known[row] and column_known[column]):
            scores[pair] = np.nan
            continue
        product = np.float32(0)
        for factor in range(row_factors.shape[1]):
            product += row_factors[row, factor] * column_factors[column, factor]
        scores[pair] = product + column_offsets[column] + row_offsets[row]
