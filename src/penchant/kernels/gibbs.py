"""Drawing each row's vector from its conditional posterior, one coordinate at a time."""

import math

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, Matrix, OutFloats, OutMatrix, Single, kernel
from penchant.kernels.products import prefetch_row
from penchant.kernels.simd import SIMD_WIDTH, load, splat, store, total

_AHEAD = 4  # entries


@kernel(reorder=True)
def sample_rows(
    first_row: int,
    stop_row: int,
    row_start: Longs,
    columns: Indices,
    targets: Floats,
    other: Matrix,
    prior_means: Matrix,
    prior_precisions: Floats,
    noise_precision: Single,
    normals: Matrix,
    vectors: OutMatrix,
    errors: OutFloats,
    tile: OutMatrix,
) -> None:
    """Draw `vectors[first_row:stop_row]` anew, and leave each entry's error in `errors`.

    The last column of `vectors` and `other` is a bias. A row's partners are gathered into `tile`
    (width + 1 × the longest row, padded), transposed, with the errors last. So each coordinate is one pass
    over contiguous memory, and no k × k system is ever solved. `normals` holds a standard normal draw for
    each coordinate, from `first_row` on.
    """
    width = vectors.shape[1]
    bias, last_entry = width - 1, row_start[stop_row] - 1
    for row in range(first_row, stop_row):
        start = row_start[row]
        count = row_start[row + 1] - start
        if count % SIMD_WIDTH:
            for factor in range(width + 1):
                store(tile, factor, count - count % SIMD_WIDTH, splat(0))
        for entry in range(np.uint64(count)):
            at = start + np.int64(entry)
            prefetch_row(other, columns[min(at + _AHEAD, last_entry)])
            column = np.uint32(columns[at])
            for factor in range(bias):
                tile[factor, entry] = other[column, factor]
            tile[bias, entry], tile[width, entry] = 1, targets[at] - other[column, bias]
        for lane in range(0, count, SIMD_WIDTH):
            left = load(tile, width, lane)
            for factor in range(width):
                left = left - splat(vectors[row, factor]) * load(tile, factor, lane)
            store(tile, width, lane, left)

        move = np.float32(0)
        for factor in range(width):
            squares = pulls = splat(0)
            for lane in range(
                0, count, SIMD_WIDTH
            ):  # the errors take in the last coordinate's move on the way
                left = load(tile, width, lane) - splat(move) * load(tile, max(factor - 1, 0), lane)
                store(tile, width, lane, left)
                partners = load(tile, factor, lane)
                squares, pulls = squares + partners * partners, pulls + partners * left
            old, prior = vectors[row, factor], prior_precisions[factor]
            variance = np.float32(1) / (prior + noise_precision * total(squares))
            drift = variance * prior * (prior_means[row, factor] - old)
            drift += normals[row - first_row, factor] * math.sqrt(variance)
            move = drift + variance * noise_precision * total(pulls)
            vectors[row, factor] = old + move
        for entry in range(count):
            errors[start + entry] = tile[width, entry] - move
