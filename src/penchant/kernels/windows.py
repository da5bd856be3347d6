"""Sums over the events that lie within a few steps of one another, and the anchors of similar sessions."""

import numpy as np

from penchant.kernels.heaps import key_of
from penchant.kernels.jit import (
    Floats,
    Indices,
    Longs,
    Matrix,
    OutFloats,
    OutIndices,
    OutLongs,
    helper,
    kernel,
)
from penchant.kernels.simd import prefetch_entry

_AHEAD = 8  # centres lie far apart, so each would start with misses in the cache
_LOW_HALF = (1 << 32) - 1


@helper
def _move_largest_first(keys: OutLongs, count: int, wanted: int) -> None:
    """Quickselect, on distinct keys. It takes linear time, where a heap of thousands would not."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = keys[(low + high) // 2], low, high
        while left <= right:
            while keys[left] > pivot:
                left += 1
            while keys[right] < pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                left, right = left + 1, right - 1
        if wanted <= right:
            high = right
        elif wanted >= left:
            low = left
        else:
            return


@kernel()
def sum_windows(
    first: int,
    stop: int,
    centre_start: Longs,
    centres: Indices,
    centre_weights: Floats,
    items: Indices,
    weights: Floats,
    positions: Longs,
    steps_left: Indices,
    earlier: Matrix,
    later: Matrix,
    own: Floats,
    item_scales: Floats,
    keep: int,
    counts: OutIndices,
    columns: OutIndices,
    values: OutFloats,
    sums: OutFloats,
    keys: OutLongs,
) -> int:
    """For rows `first` to `stop`, each item's weight in the windows around that row's centre events.

    Events are in order, at rising `positions`. One that is d positions from the centre counts `earlier[d, r]`
    or `later[d, r]` times its weight and the centre's, where r is the `steps_left` of the later of the two.
    The centre itself counts `own[r]`. A row keeps the `keep` items with the largest sum times `item_scales`.
    Rows are written one after another into `columns` and `values`, and the number of entries is returned.
    `sums` is all 0, and as long as the catalogue; `keys` is one longer.
    """
    written, reach = 0, len(earlier)
    for row in range(first, stop):
        found = 0
        for entry in range(centre_start[row], centre_start[row + 1]):
            centre, scale = centres[entry], centre_weights[entry]
            ahead = centres[min(entry + _AHEAD, len(centres) - 1)]
            prefetch_entry(items, ahead)
            prefetch_entry(weights, ahead)
            prefetch_entry(steps_left, ahead)
            prefetch_entry(positions, ahead - 4)
            prefetch_entry(positions, ahead + 4)
            here, event = positions[centre], np.int64(centre)
            while event > 0 and here - positions[event - 1] < reach:
                event -= 1
            while event < len(items) and positions[event] - here < reach:
                at = np.uint64(event)
                distance = positions[at] - here
                share = (
                    earlier[-distance, steps_left[centre]]
                    if distance < 0
                    else later[distance, steps_left[at]]
                )
                share = own[steps_left[centre]] if event == centre else share
                item, amount = np.uint32(items[at]), share * scale * weights[at]
                keys[found] = item
                found += (sums[item] == 0) & (amount > 0)
                sums[item] += amount
                event += 1
        kept = min(found, keep)
        if found > keep:
            for place in range(found):
                keys[place] = key_of(sums[keys[place]] * item_scales[keys[place]], keys[place])
            _move_largest_first(keys, found, keep)
            for place in range(found):
                keys[place] = _LOW_HALF - (keys[place] & _LOW_HALF)
        for place in range(kept):
            columns[written + place], values[written + place] = keys[place], sums[keys[place]]
        for place in range(found):
            sums[keys[place]] = 0
        counts[row - first] = kept
        written += kept
    return written


@kernel()
def find_anchors(
    first: int,
    stop: int,
    query_start: Longs,
    query_items: Indices,
    neighbour_start: Longs,
    neighbours: Indices,
    session_start: Longs,
    session_items: Indices,
    anchors: OutIndices,
    latest: OutIndices,
) -> None:
    """In each neighbour session, the last event on the item that the query had most recently.

    A query's items are oldest first. `latest` is all 0, and as long as the catalogue.
    """
    for query in range(first, stop):
        for entry in range(query_start[query], query_start[query + 1]):
            latest[query_items[entry]] = entry + 1
        for place in range(neighbour_start[query], neighbour_start[query + 1]):
            session, best = neighbours[place], 0
            for event in range(session_start[session], session_start[session + 1]):
                if latest[np.uint32(session_items[np.uint64(event)])] >= best:
                    best, anchors[place] = latest[session_items[event]], event
        for entry in range(query_start[query], query_start[query + 1]):
            latest[query_items[entry]] = 0
