"""Looking listed items up in sparse rows: the hot loops of evaluation."""

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, OutDoubles, OutFloats, kernel


@kernel()
def take_once(
    first: int,
    stop: int,
    listed: Indices,
    width: int,
    rows: Indices,
    row_start: Longs,
    columns: Indices,
    values: Floats,
    found: OutFloats,
    scratch: OutFloats,
) -> None:
    """For each place of list q, the value of its item in sparse row `rows[q]`; 0 if absent or repeated.

    `listed` and `found` are flat, lists × width, and −1 is an empty place or row. `scratch` holds a 0
    for each column, and is left so.
    """
    for query in range(first, stop):
        row = rows[query]
        if row < 0:
            continue
        for entry in range(row_start[row], row_start[row + 1]):
            scratch[columns[entry]] = values[entry]
        for place in range(query * width, (query + 1) * width):
            if listed[place] >= 0:
                found[place] = scratch[listed[place]]
                scratch[listed[place]] = 0
        for entry in range(row_start[row], row_start[row + 1]):
            scratch[columns[entry]] = 0


@kernel(reorder=True)
def overlap_with_earlier(
    first: int,
    stop: int,
    listed: Indices,
    width: int,
    row_start: Longs,
    columns: Indices,
    values: Floats,
    overlaps: OutDoubles,
    scratch: OutFloats,
) -> None:
    """For each place, its item's sparse vector times the sum of the vectors listed before it.

    Summed up to any cut-off, that is the similarity of all pairs, at a cost linear in the list. An item
    with no row has no vector.
    """
    for query in range(first, stop):
        for place in range(query * width, (query + 1) * width):
            if 0 <= listed[place] < len(row_start) - 1:
                overlap = 0.0
                for entry in range(
                    np.uint64(row_start[listed[place]]), np.uint64(row_start[listed[place] + 1])
                ):
                    column = np.uint32(columns[entry])
                    overlap += scratch[column] * values[entry]
                    scratch[column] += values[entry]
                overlaps[place] = overlap
        for place in range(query * width, (query + 1) * width):
            if 0 <= listed[place] < len(row_start) - 1:
                for entry in range(
                    np.uint64(row_start[listed[place]]), np.uint64(row_start[listed[place] + 1])
                ):
                    scratch[np.uint32(columns[entry])] = 0
