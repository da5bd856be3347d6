"""What the kernels that keep a best k share: a heap of packed scores, and marks on barred items."""

import numpy as np

from penchant.kernels.jit import (
    IndexMatrix,
    Indices,
    Integer,
    Longs,
    OutBytes,
    OutIndices,
    OutLongs,
    OutMatrix,
    Single,
    helper,
)

EXCLUDED = 1 << 7  # in `blocked`: no query may have the item. The low bits belong to single queries
JUST_ABOVE_ZERO = np.float32(np.finfo(np.float32).tiny)

_LOW_HALF = (1 << 32) - 1


@helper
def key_of(score: Single, item: Integer) -> Integer:
    """One integer that orders by score, then by lower item."""
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (_LOW_HALF - item)


@helper
def score_of(key: int) -> Single:
    bits = key >> 32
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)


@helper
def sink(heaps: OutLongs, base: int, size: int, key: int) -> None:
    """Put `key` in place of the smallest key of the heap at `heaps[base : base + size]`."""
    parent, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += heaps[np.uint64(base + child + 1)] < heaps[np.uint64(base + child)]
        if key <= heaps[np.uint64(base + child)]:
            break
        heaps[np.uint64(base + parent)] = heaps[np.uint64(base + child)]
        parent, child = child, 2 * child + 1
    heaps[np.uint64(base + parent)] = key


@helper
def open_heap(heaps: OutLongs, base: int, room: int) -> None:
    """Start a heap full of placeholders that any finite score beats."""
    for position in range(base, base + room):
        heaps[position] = key_of(np.float32(-np.inf), 0)


@helper
def close_heap(
    heaps: OutLongs,
    base: int,
    query: int,
    offset: Single,
    items: OutIndices,
    scores: OutMatrix,
    counts: OutIndices,
) -> None:
    """Empty a heap onto the end of a query's list, best first."""
    k = scores.shape[1]
    filled = counts[query]
    for size in range(k - filled - 1, -1, -1):
        key = heaps[base]
        sink(heaps, base, size, heaps[base + size])
        if score_of(key) > -np.inf:
            items[query * k + filled + size] = _LOW_HALF - (key & _LOW_HALF)
            scores[query, filled + size] = score_of(key) + offset
            counts[query] += 1


@helper
def mark(blocked: OutBytes, items: Indices, start: int, stop: int, keep: int, add: int) -> None:
    for position in range(start, stop):
        item = np.uint32(items[np.uint64(position)])
        blocked[item] = (blocked[item] & keep) | add


@helper
def mark_rows(
    blocked: OutBytes,
    row_start: Longs,
    items: Indices,
    rows: IndexMatrix,
    query: Integer,
    keep: int,
    add: int,
) -> None:
    for position in range(rows.shape[1]):
        row = rows[query, position]
        if row >= 0:
            mark(blocked, items, row_start[row], row_start[row + 1], keep, add)
