"""A sparse matrix times a block of dense columns."""

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, Matrix, OutFloats, OutMatrix, Single, kernel
from penchant.kernels.simd import SIMD_WIDTH, load, splat, store

BLOCK = 2 * SIMD_WIDTH  # columns in one pass over the matrix


@kernel()
def propagate(
    first: int,
    stop: int,
    row_start: Longs,
    columns: Indices,
    values: Floats,
    block: Matrix,
    scale: Single,
    product: OutMatrix,
) -> None:
    """Rows `first` to `stop` of `scale` × matrix × `block`. Both dense matrices are BLOCK wide."""
    for row in range(first, stop):
        left = right = splat(0)
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            value = splat(values[entry])
            left = left + value * load(block, columns[entry], 0)
            right = right + value * load(block, columns[entry], SIMD_WIDTH)
        store(product, row, 0, splat(scale) * left)
        store(product, row, SIMD_WIDTH, splat(scale) * right)


@kernel()
def propagate_one(
    row_start: Longs, columns: Indices, values: Floats, vector: Floats, scale: Single, product: OutFloats
) -> None:
    """`scale` × matrix × `vector`. Four sums run side by side, so that no term waits for the last."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for row in range(len(row_start) - 1):
        entry, last = np.uint64(row_start[row]), np.uint64(row_start[row + 1])
        a = b = c = d = np.float32(0)
        while entry + three < last:
            a += values[entry] * vector[np.uint32(columns[entry])]
            b += values[entry + one] * vector[np.uint32(columns[entry + one])]
            c += values[entry + two] * vector[np.uint32(columns[entry + two])]
            d += values[entry + three] * vector[np.uint32(columns[entry + three])]
            entry += four
        for rest in range(entry, last):
            a += values[rest] * vector[np.uint32(columns[rest])]
        product[row] = scale * ((a + b) + (c + d))


@kernel()
def recur(
    product: Matrix, current: Matrix, previous: OutMatrix, shift: Single, start: Matrix, weight: Single
) -> None:
    """`previous` = `product` − `shift` × `current` − `previous` + `weight` × `start`: a Chebyshev step."""
    for row in range(len(product)):
        for lane in range(0, BLOCK, SIMD_WIDTH):
            step = (
                load(product, row, lane) - splat(shift) * load(current, row, lane) - load(previous, row, lane)
            )
            store(previous, row, lane, step + splat(weight) * load(start, row, lane))
