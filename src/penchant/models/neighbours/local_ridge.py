"""A linear item-to-item model without the dense inverse: each target is regressed on a few inputs only.

Steck, "Markov Random Fields for Collaborative Filtering" (2019), solves such subproblems for EASE.
"""

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels.local_ridge import solve_local_ridges
from penchant.runtime import parallel, progress

_TARGETS_PER_CHUNK = 256


def local_ridge(gram: SparseRows, diagonal: NDArray[np.floating], moments: SparseRows) -> SparseRows:
    """For each row of `moments`, with the columns S and the values m, the b that solves G[S, S] b = m.

    G is `gram`, with `diagonal`, which holds the penalties, in place of its own.
    """
    solutions, size = np.zeros_like(moments.values), int(moments.row_counts.max(initial=0))
    diagonal = diagonal.astype(np.float32)
    with progress.task("Solving", len(moments)) as advance:

        def solve(start: int, stop: int) -> None:
            scratch = np.empty((size, size + 1), np.float32), np.empty((3, size), np.float32)
            slots = np.zeros(gram.n_columns, np.int32)
            solve_local_ridges(
                start, stop, *moments.arrays, *gram.arrays, diagonal, solutions, slots, *scratch
            )
            advance(stop - start)

        parallel.run(solve, parallel.spans(len(moments), _TARGETS_PER_CHUNK))
    return moments.with_values(solutions)
