"""Picking a list from a pool of candidates, under caps and with a penalty on similarity."""

import numpy as np

from penchant.kernels.heaps import mark, mark_rows
from penchant.kernels.jit import (
    Bytes,
    Floats,
    IndexMatrix,
    Indices,
    Integer,
    Longs,
    Matrix,
    OutBytes,
    OutIndices,
    OutMatrix,
    Single,
    helper,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, load, splat, store, total

_IN_LIST, _JUST_PICKED = 1, 2


@helper
def _fits(item: Integer, label_start: Longs, labels: Indices, room: OutIndices) -> bool:
    fits = True
    if len(labels):
        for entry in range(label_start[item], label_start[item + 1]):
            fits &= room[labels[entry]] > 0
    return fits


@helper
def _use_room(item: Integer, label_start: Longs, labels: Indices, room: OutIndices, amount: int) -> None:
    if len(labels):
        for entry in range(label_start[item], label_start[item + 1]):
            room[labels[entry]] -= amount


@helper
def _add_vector(item: Integer, vectors: Matrix, summed: OutMatrix) -> None:
    for lane in range(0, vectors.shape[1], SIMD_WIDTH):
        store(summed, 0, lane, load(summed, 0, lane) + load(vectors, item, lane))


@helper
def _similarity(item: Integer, vectors: Matrix, summed: OutMatrix) -> Single:
    products = splat(0)
    for lane in range(0, vectors.shape[1], SIMD_WIDTH):
        products = products + load(summed, 0, lane) * load(vectors, item, lane)
    return max(total(products), np.float32(0))


@kernel()
def choose(
    first: int,
    stop: int,
    owners: Indices,
    pool_items: IndexMatrix,
    pool_scores: Matrix,
    pool_origins: Bytes,
    pool_counts: Indices,
    renumbered: Bytes,
    wanted: Indices,
    relevance: Floats,
    penalties: Floats,
    vectors: Matrix,
    diversity: Single,
    label_start: Longs,
    labels: Indices,
    items: OutIndices,
    scores: OutMatrix,
    origins: OutBytes,
    counts: OutIndices,
    room: OutIndices,
    marks: OutBytes,
    summed: OutMatrix,
) -> None:
    """Lengthen list `owners[p]` to `wanted` items from pool p, for the pools `first` to `stop`.

    Each step takes, among the candidates of the earliest origin that fit the caps, the one with the highest

        relevance[its place] − penalties[item] − diversity × its mean similarity to the list so far

    and the picks join the list in the pool's order. Relevance falls with the place and the rest only takes
    away, so a search ends at the first place that cannot win. `room` starts as each label's cap. It, `marks`
    (0 for each item) and `summed` (one padded vector) are scratch. Items and origins are flat.
    """
    k, depth = scores.shape[1], pool_items.shape[1]
    for pool in range(first, stop):
        query, size = owners[pool], pool_counts[pool]
        length, opening = counts[query], 0
        summed[0, :] = 0
        for place in range(query * k, query * k + length):
            marks[items[place]] = _IN_LIST
            _use_room(items[place], label_start, labels, room, 1)
            _add_vector(items[place], vectors, summed)

        while length < wanted[query]:
            best, highest, pull = -1, np.float32(-np.inf), diversity / np.float32(max(length, 1))
            for place in range(opening, size):
                if best >= 0 and (
                    relevance[place] <= highest
                    or pool_origins[pool * depth + place] != pool_origins[pool * depth + best]
                ):
                    break
                item = pool_items[pool, place]
                if marks[item] or not _fits(item, label_start, labels, room):
                    opening += opening == place
                    continue
                value = relevance[place] - penalties[item] if len(penalties) else relevance[place]
                value -= pull * _similarity(item, vectors, summed)
                if value > highest or best < 0:
                    best, highest = place, value
            if best < 0:
                break
            marks[pool_items[pool, best]] = _JUST_PICKED
            _use_room(pool_items[pool, best], label_start, labels, room, 1)
            _add_vector(pool_items[pool, best], vectors, summed)
            length += 1

        for place in range(size):
            if counts[query] == length:
                break
            if marks[pool_items[pool, place]] == _JUST_PICKED:
                marks[pool_items[pool, place]] = _IN_LIST
                items[query * k + counts[query]] = pool_items[pool, place]
                origins[query * k + counts[query]] = renumbered[pool_origins[pool * depth + place]]
                scores[query, counts[query]] = pool_scores[pool, place]
                counts[query] += 1
        mark(marks, items, query * k, query * k + length, 0, 0)
        for place in range(query * k, query * k + length):
            _use_room(items[place], label_start, labels, room, -1)


@kernel()
def find_excluded(
    first: int,
    stop: int,
    row_start: Longs,
    candidates: Indices,
    excluded_rows: IndexMatrix,
    excluded_start: Longs,
    excluded_items: Indices,
    found: OutBytes,
    marks: OutBytes,
) -> None:
    """Which of each query's candidates are in any of its excluded rows. `marks` is a 0 for each item."""
    for query in range(first, stop):
        mark_rows(marks, excluded_start, excluded_items, excluded_rows, query, 0, 1)
        for entry in range(row_start[query], row_start[query + 1]):
            found[entry] = marks[candidates[entry]]
        mark_rows(marks, excluded_start, excluded_items, excluded_rows, query, 0, 0)
