"""Rows of the product of two sparse matrices, each summed in one dense row and never kept whole.

One kernel keeps a row's best k. It finds every model's neighbours, and it makes the lists of the models
that score a history against an item-to-item matrix.
"""

import math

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
    Integer,
    Longs,
    Matrix,
    OutBytes,
    OutFloats,
    OutIndices,
    OutLongs,
    OutMatrix,
    Single,
    helper,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, at_least, load, lowest_bit, prefetch_entry, splat, store

# How a sum s of products becomes a score, for a row of size a and a column of size b.
SCALED = 0  # s / (a b + shrinkage)
OVERLAP = 1  # s / (a + b − s + shrinkage)
CO_RATED = 2  # the cosine over the n entries that both have, times (n − 1) / (n − 1 + shrinkage)

_1, _2, _3 = np.uint64(1), np.uint64(2), np.uint64(3)  # mixed with a signed number, an index would be a float
_SPARSE_ROW = 8  # a row with under 1/8 as many products as columns is read back through its entries


@helper
def _add_four(
    sums: OutMatrix, columns: Indices, at: Integer, a: Single, b: Single, c: Single, d: Single
) -> None:
    """A row's columns are distinct, so all four can be loaded before any is stored, and the loads overlap."""
    i, j = np.uint32(columns[at]), np.uint32(columns[at + _1])
    k, m = np.uint32(columns[at + _2]), np.uint32(columns[at + _3])
    sums[0, i], sums[0, j], sums[0, k], sums[0, m] = (
        sums[0, i] + a,
        sums[0, j] + b,
        sums[0, k] + c,
        sums[0, m] + d,
    )


@helper
def _prefetch_row(columns: Indices, first: Integer) -> None:
    """Or each row would start with a miss in the cache."""
    for line in range(0, 128, 16):
        prefetch_entry(columns, first + line)


@helper
def _add_entries(
    sums: OutMatrix, columns: Indices, values: Floats, first: Integer, last: Integer, weight: Single
) -> None:
    whole = last - (last - first) % np.uint64(4)
    if len(values):
        for at in range(first, whole, np.uint64(4)):
            a, b, c, d = values[at], values[at + _1], values[at + _2], values[at + _3]
            _add_four(sums, columns, at, weight * a, weight * b, weight * c, weight * d)
    else:
        for at in range(first, whole, np.uint64(4)):
            _add_four(sums, columns, at, weight, weight, weight, weight)
    for at in range(whole, last):
        sums[0, np.uint32(columns[at])] += weight * values[at] if len(values) else weight


@helper
def add_row(
    start: Integer,
    stop: Integer,
    middles: Indices,
    weights: Floats,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    dense_rows: Indices,
    dense: Matrix,
    sums: OutMatrix,
) -> int:
    """Add one row of the product to `sums[0]`, and return how many terms it had. No `values` means all 1.

    Where `dense_rows[r]` is not −1, that row of `dense` is a padded copy of row r of the right side.
    """
    terms: Integer = 0
    for entry in range(start, stop):
        weight = weights[entry]
        first, last = np.uint64(right_start[middles[entry]]), np.uint64(right_start[middles[entry] + 1])
        terms += np.int64(last - first)
        if len(dense) and dense_rows[middles[entry]] >= 0:
            slot = dense_rows[middles[entry]]
            for lane in range(0, sums.shape[1], SIMD_WIDTH):
                store(sums, 0, lane, load(sums, 0, lane) + splat(weight) * load(dense, slot, lane))
            continue
        _prefetch_row(columns, right_start[middles[min(entry + 1, stop - 1)]])
        prefetch_entry(right_start, middles[min(entry + 4, stop - 1)])
        _add_entries(sums, columns, values, first, last, weight)
    return terms


@helper
def _correlate_row(
    start: Integer,
    stop: Integer,
    middles: Indices,
    weights: Floats,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    shrinkage: Single,
    sums: OutMatrix,
) -> None:
    """Put one row's CO_RATED scores in `sums[0]`. The other three rows are scratch."""
    for entry in range(start, stop):
        own = weights[entry]
        for other in range(
            np.uint64(right_start[middles[entry]]), np.uint64(right_start[middles[entry] + 1])
        ):
            column, value = np.uint32(columns[other]), values[other]
            sums[0, column] += own * value
            sums[1, column] += own * own
            sums[2, column] += value * value
            sums[3, column] += np.float32(1)
    for each in range(sums.shape[1]):
        support = max(sums[3, each] - np.float32(1), np.float32(0))
        spread = math.sqrt(sums[1, each] * sums[2, each]) * (support + shrinkage)
        sums[0, each] = sums[0, each] * support / max(spread, JUST_ABOVE_ZERO)
        sums[1, each] = sums[2, each] = sums[3, each] = 0


@helper
def _offer(
    column: Integer,
    total: Single,
    rule: int,
    size: Single,
    sizes: Matrix,
    shrinkage: Single,
    blocked: OutBytes,
    heaps: OutLongs,
    room: int,
) -> None:
    if rule == OVERLAP:
        total /= size + sizes[0, column] - total + shrinkage
    elif rule == SCALED:
        total /= size * sizes[0, column] + shrinkage
    if total >= JUST_ABOVE_ZERO and not blocked[column] and key_of(total, np.int64(column)) > heaps[0]:
        sink(heaps, 0, room, key_of(total, np.int64(column)))


@kernel()
def top_of_sparse_products(
    first: int,
    stop: int,
    rows: Indices,
    left_start: Longs,
    middles: Indices,
    weights: Floats,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    dense_rows: Indices,
    dense: Matrix,
    rule: int,
    row_sizes: Floats,
    column_sizes: Matrix,
    shrinkage: Single,
    excluded_rows: IndexMatrix,
    excluded_start: Longs,
    excluded_items: Indices,
    items: OutIndices,
    scores: OutMatrix,
    counts: OutIndices,
    blocked: OutBytes,
    heaps: OutLongs,
    sums: OutMatrix,
) -> None:
    """Fill the lists of queries `first` to `stop` from row `rows[q]` of left × right, where above 0.

    `column_sizes` is one padded row. `sums` is scratch of that width, all 0, with four rows for CO_RATED.
    The rest is as in `top_k.top_of_products`.
    """
    k = scores.shape[1]
    for query in range(first, stop):
        row, room = rows[query], k - counts[query]
        if row < 0 or room == 0:
            continue
        start, end, size = left_start[row], left_start[row + 1], row_sizes[row]
        open_heap(heaps, 0, room)
        mark(blocked, items, query * k, query * k + counts[query], 0xFF, 1)
        mark_rows(blocked, excluded_start, excluded_items, excluded_rows, query, 0xFF, 1)
        if rule == CO_RATED:
            _correlate_row(start, end, middles, weights, right_start, columns, values, shrinkage, sums)
            terms = sums.shape[1]
        else:
            terms = add_row(
                start, end, middles, weights, right_start, columns, values, dense_rows, dense, sums
            )

        if terms * _SPARSE_ROW < sums.shape[1]:
            for entry in range(start, end):
                for other in range(right_start[middles[entry]], right_start[middles[entry] + 1]):
                    column = np.int64(np.uint32(columns[np.uint64(other)]))
                    if sums[0, column] > 0:
                        _offer(
                            column, sums[0, column], rule, size, column_sizes, shrinkage, blocked, heaps, room
                        )
                    sums[0, column] = 0
        else:
            for lane in range(0, sums.shape[1], SIMD_WIDTH):
                totals, divisor = load(sums, 0, lane), splat(1)
                if rule == OVERLAP:
                    divisor = splat(size + shrinkage) + load(column_sizes, 0, lane) - totals
                elif rule == SCALED:
                    divisor = splat(size) * load(column_sizes, 0, lane) + splat(shrinkage)
                floor = splat(np.float32(0.9999) * score_of(heaps[0]))  # a little low, against rounding
                passed = at_least(totals, splat(JUST_ABOVE_ZERO)) & at_least(totals / divisor, floor)
                while passed:
                    column = lane + lowest_bit(passed)
                    passed &= passed - 1
                    _offer(column, sums[0, column], rule, size, column_sizes, shrinkage, blocked, heaps, room)
                store(sums, 0, lane, splat(0))

        mark(blocked, items, query * k, query * k + counts[query], EXCLUDED, 0)
        mark_rows(blocked, excluded_start, excluded_items, excluded_rows, query, EXCLUDED, 0)
        close_heap(heaps, 0, query, np.float32(0), items, scores, counts)


@kernel()
def pick_from_products(
    first: int,
    stop: int,
    rows: Indices,
    wanted: Indices,
    left_start: Longs,
    middles: Indices,
    weights: Floats,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    dense_rows: Indices,
    dense: Matrix,
    picked: OutFloats,
    sums: OutMatrix,
) -> None:
    """The product at each (`rows[p]`, `wanted[p]`), which are sorted by row and hold no −1."""
    for pair in range(first, stop):
        row = rows[pair]
        if pair == first or row != rows[pair - 1]:
            add_row(
                left_start[row],
                left_start[row + 1],
                middles,
                weights,
                right_start,
                columns,
                values,
                dense_rows,
                dense,
                sums,
            )
        picked[pair] = sums[0, wanted[pair]]
        if pair + 1 == stop or row != rows[pair + 1]:
            for entry in range(left_start[row], left_start[row + 1]):
                for other in range(
                    np.uint64(right_start[middles[entry]]), np.uint64(right_start[middles[entry] + 1])
                ):
                    sums[0, np.uint32(columns[other])] = 0


@kernel()
def add_upper_gram(
    first: int,
    stop: int,
    left_start: Longs,
    middles: Indices,
    weights: Floats,
    mirrors: Longs,
    right_start: Longs,
    columns: Indices,
    values: Floats,
    gram: OutMatrix,
) -> None:
    """Rows `first` to `stop` of the product from the diagonal on, in a dense matrix.

    The left side is the right one transposed, and `mirrors` says where each of its entries is there.
    Columns are sorted, so the diagonal is where a row's terms start.
    """
    for row in range(first, stop):
        sums, end = gram[row : row + 1], left_start[row + 1]
        for entry in range(left_start[row], end):
            _prefetch_row(columns, mirrors[min(entry + 2, end - 1)])
            prefetch_entry(right_start, middles[min(entry + 4, end - 1)] + 1)
            last = np.uint64(right_start[middles[entry] + 1])
            _add_entries(sums, columns, values, np.uint64(mirrors[entry]), last, weights[entry])


@kernel(reorder=True)
def mean_over_neighbours(
    first: int,
    stop: int,
    raters: Indices,
    subjects: Indices,
    rated_start: Longs,
    rated: Indices,
    residuals: Floats,
    neighbour_start: Longs,
    neighbours: Indices,
    similarities: Floats,
    damping: Single,
    means: OutFloats,
    scratch: OutMatrix,
) -> None:
    """For each pair, the rater's mean residual over the subject's neighbours, weighted by similarity.

    Pairs are sorted by rater. `scratch` is two rows of zeros: residuals, and 1 where there is one.
    """
    for pair in range(first, stop):
        rater = raters[pair]
        if pair == first or rater != raters[pair - 1]:
            for entry in range(rated_start[rater], rated_start[rater + 1]):
                scratch[0, rated[entry]], scratch[1, rated[entry]] = residuals[entry], 1
        total = weight = np.float32(0)
        for entry in range(
            np.uint64(neighbour_start[subjects[pair]]), np.uint64(neighbour_start[subjects[pair] + 1])
        ):
            total += similarities[entry] * scratch[0, np.uint32(neighbours[entry])]
            weight += similarities[entry] * scratch[1, np.uint32(neighbours[entry])]
        means[pair] = total / max(weight + damping, JUST_ABOVE_ZERO)
        if pair + 1 == stop or rater != raters[pair + 1]:
            for entry in range(rated_start[rater], rated_start[rater + 1]):
                scratch[0, rated[entry]] = scratch[1, rated[entry]] = 0
