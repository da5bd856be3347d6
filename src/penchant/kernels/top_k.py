"""The best k items for each query, without ever holding a query's full row of scores.

Each kernel adds to lists that may already be partly filled, so that a fallback can continue where a
model stopped. Equal scores go to the lower index.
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
    Flags,
    Floats,
    IndexMatrix,
    Indices,
    Longs,
    Matrix,
    OutBytes,
    OutIndices,
    OutLongs,
    OutMatrix,
    helper,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, at_least, load, lowest_bit, splat, store

PANEL = 2 * SIMD_WIDTH  # items scored in one sweep over the factors
TILE = 4  # queries scored in one sweep: with PANEL, eight sums, which fit any register file

_SLACK = np.float32(1.0001)  # keeps the norm bound above any rounding in the scores


@helper
def _norm(factors: Matrix, row: int) -> float:
    squares = 0.0
    for factor in range(factors.shape[1]):
        squares += np.float64(factors[row, factor]) * factors[row, factor]
    return math.sqrt(squares)


@helper
def score_panel(
    panels: Matrix, panel: int, factors: Matrix, row0: int, row1: int, row2: int, row3: int, sums: OutMatrix
) -> None:
    """Put four queries' scores for one panel's items in the first four rows of `sums`."""
    top = panel * (factors.shape[1] + 1)
    left0 = left1 = left2 = left3 = load(panels, top, 0)
    right0 = right1 = right2 = right3 = load(panels, top, SIMD_WIDTH)
    for factor in range(factors.shape[1]):
        left, right = load(panels, top + 1 + factor, 0), load(panels, top + 1 + factor, SIMD_WIDTH)
        weight = splat(factors[np.uint64(row0), factor])
        left0, right0 = left0 + weight * left, right0 + weight * right
        weight = splat(factors[np.uint64(row1), factor])
        left1, right1 = left1 + weight * left, right1 + weight * right
        weight = splat(factors[np.uint64(row2), factor])
        left2, right2 = left2 + weight * left, right2 + weight * right
        weight = splat(factors[np.uint64(row3), factor])
        left3, right3 = left3 + weight * left, right3 + weight * right
    store(sums, 0, 0, left0)
    store(sums, 0, SIMD_WIDTH, right0)
    store(sums, 1, 0, left1)
    store(sums, 1, SIMD_WIDTH, right1)
    store(sums, 2, 0, left2)
    store(sums, 2, SIMD_WIDTH, right2)
    store(sums, 3, 0, left3)
    store(sums, 3, SIMD_WIDTH, right3)


@helper
def _offer(
    sums: OutMatrix,
    slot: int,
    panel_items: Indices,
    panel: int,
    blocked: OutBytes,
    heaps: OutLongs,
    base: int,
    room: int,
) -> None:
    """Put a panel's items in one query's heap. Two comparisons rule out nearly every panel."""
    floor = splat(score_of(heaps[np.uint64(base)]))
    passed = (
        at_least(load(sums, slot, 0), floor) | at_least(load(sums, slot, SIMD_WIDTH), floor) << SIMD_WIDTH
    )
    while passed:
        lane = lowest_bit(passed)
        passed &= passed - 1
        item = np.uint32(panel_items[np.uint64(panel * PANEL + lane)])
        if not blocked[item] & (EXCLUDED | 1 << slot):
            key = key_of(sums[np.uint64(slot), np.uint64(lane)], np.int64(item))
            if key > heaps[np.uint64(base)]:
                sink(heaps, base, room, key)


@kernel()
def top_of_products(
    first: int,
    stop: int,
    rows: Indices,
    factors: Matrix,
    offsets: Floats,
    known: Flags,
    panels: Matrix,
    panel_items: Indices,
    ceilings: Matrix,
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
    """Fill the lists of queries `first` to `stop`, where query q has the vector `factors[rows[q]]`.

    `panels` holds PANEL items at a time, longest vectors first: a row of their offsets, then one row
    for each factor. `ceilings[p]` is the largest norm and the largest offset from panel p on, so the
    sweep ends once no later item can beat a list's last. The rows `excluded_rows[q]` of the excluded matrix
    hold items that q may not have. `items` is flat, queries × k. The last three are scratch:
    `blocked` (one for each item), `heaps` (TILE × (k + 1)) and `sums` ((TILE + 1) × PANEL).
    """
    k = scores.shape[1]
    tile = TILE * k  # heaps[tile + slot] is the query in that slot, and sums[TILE, slot] its norm
    waiting = first
    while waiting < stop:
        slots = 0
        while slots < TILE and waiting < stop:
            if counts[waiting] < k and rows[waiting] >= 0 and known[rows[waiting]]:
                heaps[tile + slots] = waiting
                slots += 1
            waiting += 1
        if slots == 0:
            return

        for slot in range(slots):
            query = heaps[tile + slot]
            open_heap(heaps, slot * k, k - counts[query])
            mark(blocked, items, query * k, query * k + counts[query], 0xFF, 1 << slot)
            mark_rows(blocked, excluded_start, excluded_items, excluded_rows, query, 0xFF, 1 << slot)
            sums[TILE, slot] = _norm(factors, rows[query]) * _SLACK
        row0, row1 = rows[heaps[tile]], rows[heaps[tile + min(1, slots - 1)]]
        row2, row3 = rows[heaps[tile + min(2, slots - 1)]], rows[heaps[tile + slots - 1]]

        for panel in range(len(ceilings)):
            can_improve = False
            for slot in range(slots):
                ceiling = sums[TILE, slot] * ceilings[panel, 0] + ceilings[panel, 1]
                can_improve |= ceiling >= score_of(heaps[np.uint64(slot * k)])
            if not can_improve:
                break
            score_panel(panels, panel, factors, row0, row1, row2, row3, sums)
            for slot in range(slots):
                room = k - counts[np.uint64(heaps[np.uint64(tile + slot)])]
                _offer(sums, slot, panel_items, panel, blocked, heaps, slot * k, room)

        for slot in range(slots):
            done = heaps[tile + slot]
            mark(blocked, items, done * k, done * k + counts[done], EXCLUDED, 0)
            mark_rows(blocked, excluded_start, excluded_items, excluded_rows, done, EXCLUDED, 0)
            close_heap(heaps, slot * k, done, offsets[rows[done]], items, scores, counts)


@kernel()
def top_of_candidates(
    first: int,
    stop: int,
    row_start: Longs,
    candidates: Indices,
    candidate_scores: Floats,
    items: OutIndices,
    scores: OutMatrix,
    counts: OutIndices,
    heaps: OutLongs,
) -> None:
    """Fill each query's list from its own row of scored candidates. NaN means no score."""
    k = scores.shape[1]
    for query in range(first, stop):
        room = k - counts[query]
        if room == 0:
            continue
        open_heap(heaps, 0, room)
        for entry in range(row_start[query], row_start[query + 1]):
            if not np.isnan(candidate_scores[entry]):
                key = key_of(candidate_scores[entry], np.int64(candidates[entry]))
                if key > heaps[0]:
                    sink(heaps, 0, room, key)
        close_heap(heaps, 0, query, np.float32(0), items, scores, counts)


@kernel()
def top_of_block(
    first: int,
    stop: int,
    block: Matrix,
    items: OutIndices,
    scores: OutMatrix,
    counts: OutIndices,
    heaps: OutLongs,
    floors: OutMatrix,
) -> None:
    """Fill the lists of queries `first` to `stop` from `block`, items × those queries.

    Only scores above 0 count. `heaps` (queries × k) and `floors` (one row of the block) are scratch.
    """
    k = scores.shape[1]
    floors[0, :] = np.inf
    for slot in range(stop - first):
        if counts[first + slot] < k:
            open_heap(heaps, slot * k, k - counts[first + slot])
            floors[0, slot] = JUST_ABOVE_ZERO
    for item in range(len(block)):
        for lane in range(0, block.shape[1], SIMD_WIDTH):
            passed = at_least(load(block, item, lane), load(floors, 0, lane))
            while passed:
                slot = lane + lowest_bit(passed)
                passed &= passed - 1
                key = key_of(block[item, slot], item)
                if floors[0, slot] < np.inf and key > heaps[slot * k]:
                    sink(heaps, slot * k, k - counts[first + slot], key)
                    floors[0, slot] = max(score_of(heaps[slot * k]), JUST_ABOVE_ZERO)
    for slot in range(stop - first):
        close_heap(heaps, slot * k, first + slot, np.float32(0), items, scores, counts)
