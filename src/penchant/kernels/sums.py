"""Whole rows of scores, added up from several models, and the best k of such a row."""

import numpy as np

from penchant.kernels.heaps import (
    EXCLUDED,
    JUST_ABOVE_ZERO,
    close_heap,
    key_of,
    mark,
    mark_rows,
    open_heap,
    score_of,
    sink,
)
from penchant.kernels.jit import (
    Floats,
    IndexMatrix,
    Indices,
    Longs,
    Matrix,
    OutBytes,
    OutIndices,
    OutLongs,
    OutMatrix,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, at_least, load, lowest_bit, splat, store
from penchant.kernels.sparse_products import add_row
from penchant.kernels.top_k import PANEL, TILE, score_panel


@kernel()
def add_products(rows: Indices, factors: Matrix, panels: Matrix, totals: OutMatrix, sums: OutMatrix) -> None:
    """Add the scores of the vector `factors[rows[q]]` to `totals[q]`, from panels of all items in order."""
    last = len(rows) - 1
    for panel in range(len(panels) // (factors.shape[1] + 1)):
        for first in range(0, len(rows), TILE):
            row1, row2, row3 = (
                rows[min(first + 1, last)],
                rows[min(first + 2, last)],
                rows[min(first + 3, last)],
            )
            score_panel(panels, panel, factors, rows[first], row1, row2, row3, sums)
            for slot in range(min(TILE, len(rows) - first)):
                for lane in range(0, PANEL, SIMD_WIDTH):
                    query, item = first + slot, panel * PANEL + lane
                    store(totals, query, item, load(totals, query, item) + load(sums, slot, lane))


@kernel()
def add_sparse_products(
    rows: Indices,
    scales: Floats,
    left_start: Longs,
    middles: Indices,
    weights: Floats,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    dense_rows: Indices,
    dense: Matrix,
    totals: OutMatrix,
    sums: OutMatrix,
) -> None:
    """Add `scales[q]` times row `rows[q]` of left × right, where above 0, to `totals[q]`."""
    for query in range(len(rows)):
        if rows[query] >= 0:
            start, end, scale = left_start[rows[query]], left_start[rows[query] + 1], scales[query]
            add_row(start, end, middles, weights, right_start, columns, values, dense_rows, dense, sums)
            for item in range(sums.shape[1]):
                totals[query, item] += scale * max(sums[0, item], np.float32(0))
                sums[0, item] = 0


@kernel()
def top_of_rows(
    first: int,
    totals: Matrix,
    excluded_rows: IndexMatrix,
    excluded_start: Longs,
    excluded_items: Indices,
    items: OutIndices,
    scores: OutMatrix,
    counts: OutIndices,
    blocked: OutBytes,
    heaps: OutLongs,
) -> None:
    """Fill the list of query `first` + r from `totals[r]`, where above 0. See `top_k.top_of_products`."""
    k = scores.shape[1]
    for query in range(first, first + len(totals)):
        room = k - counts[query]
        if room == 0:
            continue
        open_heap(heaps, 0, room)
        mark(blocked, items, query * k, query * k + counts[query], 0xFF, 1)
        mark_rows(blocked, excluded_start, excluded_items, excluded_rows, query, 0xFF, 1)
        for lane in range(0, len(blocked), SIMD_WIDTH):
            passed = at_least(
                load(totals, query - first, lane), splat(max(score_of(heaps[0]), JUST_ABOVE_ZERO))
            )
            while passed:
                item = lane + lowest_bit(passed)
                passed &= passed - 1
                key = key_of(totals[query - first, item], item)
                if item < len(blocked) and not blocked[item] and key > heaps[0]:
                    sink(heaps, 0, room, key)
        mark(blocked, items, query * k, query * k + counts[query], EXCLUDED, 0)
        mark_rows(blocked, excluded_start, excluded_items, excluded_rows, query, EXCLUDED, 0)
        close_heap(heaps, 0, query, np.float32(0), items, scores, counts)
