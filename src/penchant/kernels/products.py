"""Scores of given (row, column) pairs under a factor model."""

import numpy as np

from penchant.kernels.jit import Flags, Floats, Indices, Integer, Matrix, OutFloats, helper, kernel
from penchant.kernels.simd import prefetch_entry

_AHEAD = 6  # pairs
_LINE = 16  # floats


@helper
def prefetch_row(matrix: Matrix, row: Integer) -> None:
    """Of a matrix that need not be padded. A row out of range does no harm."""
    for column in range(0, matrix.shape[1], _LINE):
        prefetch_entry(matrix, row * matrix.shape[1] + column)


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
    for pair in range(first, stop):
        prefetch_row(column_factors, columns[min(pair + _AHEAD, stop - 1)])
        row, column = rows[pair], columns[pair]
        if row < 0 or column < 0 or not (row_known[row] and column_known[column]):
            scores[pair] = np.nan
            continue
        product = np.float32(0)
        for factor in range(row_factors.shape[1]):
            product += row_factors[row, factor] * column_factors[column, factor]
        scores[pair] = product + column_offsets[column] + row_offsets[row]
