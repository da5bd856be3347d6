"""One sweep of fitting user and item biases in turns."""

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, OutDoubles, OutFloats, kernel


@kernel(reorder=True)
def sweep_biases(
    first_user: int,
    stop_user: int,
    row_start: Longs,
    items: Indices,
    ratings: Floats,
    item_offsets: Floats,
    damping: float,
    user_biases: OutFloats,
    item_sums: OutDoubles,
) -> None:
    """Solve some users' biases, then add their ratings less those biases to `item_sums`.

    Doing both in one visit to a row spares the item side a transposed matrix.
    """
    for user in range(first_user, stop_user):
        start, stop = np.uint64(row_start[user]), np.uint64(row_start[user + 1])
        excess = 0.0
        for entry in range(start, stop):
            excess += ratings[entry] - item_offsets[np.uint32(items[entry])]
        bias = excess / (stop - start + damping) if stop > start else 0.0
        user_biases[user] = bias
        for entry in range(start, stop):
            item_sums[np.uint32(items[entry])] += ratings[entry] - bias
