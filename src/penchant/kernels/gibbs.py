"""Drawing each row's vector from its conditional posterior, one coordinate at a time."""

import math

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, Matrix, OutFloats, OutMatrix, kernel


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
    noise_precision: float,
    normals: Matrix,
    vectors: OutMatrix,
    errors: OutFloats,
    tile: OutMatrix,
) -> None:
    """Draw `vectors[first_row:stop_row]` anew, and leave each entry's error in `errors`.

    The last column of `vectors` and `other` is a bias. A row's partners are gathered into `tile`
    (width × the longest row), transposed, so that each coordinate is two passes over contiguous memory,
    and no k × k system is ever solved. `normals` holds a standard normal draw for each coordinate.
    """
    bias = vectors.shape[1] - 1
    for row in range(first_row, stop_row):
        start = np.uint64(row_start[row])
        count = np.uint64(row_start[row + 1]) - start
        for entry in range(count):
            column = np.uint32(columns[start + entry])
            error = targets[start + entry] - other[column, bias] - vectors[row, bias]
            for factor in range(bias):
                error -= vectors[row, factor] * other[column, factor]
            for factor in range(bias):
                tile[factor, entry] = other[column, factor]
            tile[bias, entry], errors[start + entry] = 1, error
        for factor in range(bias + 1):
            squares = pull = np.float32(0)
            for entry in range(count):
                squares += tile[factor, entry] * tile[factor, entry]
                pull += tile[factor, entry] * errors[start + entry]
            old, prior = vectors[row, factor], prior_precisions[factor]
            precision = prior + noise_precision * squares
            mean = (prior * prior_means[row, factor] + noise_precision * (pull + old * squares)) / precision
            new = np.float32(mean + normals[row, factor] / math.sqrt(precision))
            vectors[row, factor] = new
            for entry in range(count):
                errors[start + entry] -= (new - old) * tile[factor, entry]
