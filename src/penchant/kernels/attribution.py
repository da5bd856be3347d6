"""What each entry of a history adds to the scores of the listed items.

Each `through_` kernel fills `amounts`, with a row for each entry and a padded column for each place of its
query's list. `listed` is queries × places, where −1 is a place to skip.
"""

import math

import numpy as np

from penchant.kernels.heaps import JUST_ABOVE_ZERO
from penchant.kernels.jit import (
    Floats,
    IndexMatrix,
    Indices,
    Integer,
    Longs,
    Matrix,
    OutFloats,
    OutIndices,
    OutMatrix,
    helper,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, at_least, load, lowest_bit, prefetch, splat, store

TILE = 64  # entries whose outer products are added in one sweep


@helper
def _add_outer_products(tile: OutMatrix, count: int, width: int, system: OutMatrix) -> None:
    """Add tileᵀ tile to the upper triangle of `system`, with four rows' sums held in registers."""
    for row in range(0, width, 4):
        for lane in range(row // SIMD_WIDTH * SIMD_WIDTH, system.shape[1], SIMD_WIDTH):
            sum0, sum1 = load(system, row, lane), load(system, row + 1, lane)
            sum2, sum3 = load(system, row + 2, lane), load(system, row + 3, lane)
            for entry in range(count):
                vector = load(tile, entry, lane)
                sum0 = sum0 + splat(tile[np.uint64(entry), np.uint64(row)]) * vector
                sum1 = sum1 + splat(tile[np.uint64(entry), np.uint64(row + 1)]) * vector
                sum2 = sum2 + splat(tile[np.uint64(entry), np.uint64(row + 2)]) * vector
                sum3 = sum3 + splat(tile[np.uint64(entry), np.uint64(row + 3)]) * vector
            store(system, row, lane, sum0)
            store(system, row + 1, lane, sum1)
            store(system, row + 2, lane, sum2)
            store(system, row + 3, lane, sum3)


@helper
def _solve(system: OutMatrix, width: int, sides: OutMatrix, inverses: OutFloats) -> None:
    """Solve a symmetric system, given by its upper triangle, for each column of `sides`, in place.

    A direction in which the system is flat gets 0.
    """
    for pivot in range(width):
        inverses[pivot] = np.float32(1e-6) * system[pivot, pivot]
    for pivot in range(width):
        size = system[pivot, pivot]
        inverse = inverses[pivot] = np.float32(1) / size if size > inverses[pivot] else np.float32(0)
        for row in range(pivot + 1, width):
            ratio = splat(system[np.uint64(pivot), np.uint64(row)] * inverse)
            for lane in range(row // SIMD_WIDTH * SIMD_WIDTH, system.shape[1], SIMD_WIDTH):
                store(system, row, lane, load(system, row, lane) - ratio * load(system, pivot, lane))
    for lane in range(0, sides.shape[1], SIMD_WIDTH):
        for pivot in range(width):
            known = splat(inverses[pivot]) * load(sides, pivot, lane)
            for row in range(pivot + 1, width):
                ratio = splat(system[np.uint64(pivot), np.uint64(row)])
                store(sides, row, lane, load(sides, row, lane) - ratio * known)
        for pivot in range(width - 1, -1, -1):
            known = splat(inverses[pivot]) * load(sides, pivot, lane)
            store(sides, pivot, lane, known)
            for row in range(pivot):
                ratio = splat(system[np.uint64(row), np.uint64(pivot)])
                store(sides, row, lane, load(sides, row, lane) - ratio * known)


@helper
def _times_sides(vectors: Matrix, row: Integer, width: int, sides: OutMatrix, lane: int) -> Integer:
    sum0 = sum1 = sum2 = sum3 = splat(0)
    for at in range(0, width, 4):
        sum0 = sum0 + splat(vectors[np.uint64(row), np.uint64(at)]) * load(sides, at, lane)
        sum1 = sum1 + splat(vectors[np.uint64(row), np.uint64(at + 1)]) * load(sides, at + 1, lane)
        sum2 = sum2 + splat(vectors[np.uint64(row), np.uint64(at + 2)]) * load(sides, at + 2, lane)
        sum3 = sum3 + splat(vectors[np.uint64(row), np.uint64(at + 3)]) * load(sides, at + 3, lane)
    return (sum0 + sum1) + (sum2 + sum3)


@kernel()
def through_ridge(
    row_start: Longs,
    columns: Indices,
    weights: Floats,
    targets: Floats,
    fixed: Matrix,
    diagonals: Matrix,
    pulls: Matrix,
    n_factors: int,
    listed: IndexMatrix,
    amounts: OutMatrix,
    pulled: OutMatrix,
    system: OutMatrix,
    sides: OutMatrix,
    tile: OutMatrix,
    inverses: OutFloats,
) -> None:
    """For a query's vector A⁻¹ (Σ t y + pull), with A = diag + Σ w y yᵀ: t yᵀA⁻¹x for each y and listed x.

    x is the first `n_factors` columns of its row of `fixed`. `pulled` gets pullᵀA⁻¹x, if there are pulls. The
    rest is scratch: `system` is square and `tile` has TILE rows, as wide as `fixed`; `sides` is
    that × places.
    """
    width = diagonals.shape[1]
    for query in range(len(listed)):
        start, stop = row_start[query], row_start[query + 1]
        for row in range(len(system)):
            for lane in range(0, system.shape[1], SIMD_WIDTH):
                store(system, row, lane, splat(0))
        for row in range(width):
            system[row, row] = diagonals[query, row]
        for opening in range(start, stop, TILE):
            count = min(TILE, stop - opening)
            for entry in range(opening, opening + count):
                root = splat(math.sqrt(weights[entry]))
                for lane in range(0, fixed.shape[1], SIMD_WIDTH):
                    prefetch(fixed, columns[min(entry + 8, len(columns) - 1)], lane)
                    store(tile, entry - opening, lane, root * load(fixed, columns[entry], lane))
            _add_outer_products(tile, count, width, system)
        for row in range(width):
            for place in range(listed.shape[1]):
                item = listed[query, place]
                sides[row, place] = fixed[np.uint32(item), row] if item >= 0 and row < n_factors else 0
        _solve(system, width, sides, inverses)
        for lane in range(0, sides.shape[1], SIMD_WIDTH):
            for entry in range(start, stop):
                product = _times_sides(fixed, columns[entry], width, sides, lane)
                store(amounts, entry, lane, splat(targets[entry]) * product)
            if len(pulls):
                store(pulled, query, lane, _times_sides(pulls, query, width, sides, lane))


@kernel()
def through_products(
    row_start: Longs,
    columns: Indices,
    vectors: Matrix,
    listed: IndexMatrix,
    amounts: OutMatrix,
    sides: OutMatrix,
) -> None:
    """The product of each entry's vector with each listed item's. `sides` is scratch, width × places."""
    for query in range(len(listed)):
        for row in range(vectors.shape[1]):
            for place in range(listed.shape[1]):
                sides[row, place] = vectors[listed[query, place], row] if listed[query, place] >= 0 else 0
        for lane in range(0, sides.shape[1], SIMD_WIDTH):
            for entry in range(row_start[query], row_start[query + 1]):
                store(amounts, entry, lane, _times_sides(vectors, columns[entry], len(sides), sides, lane))


@kernel()
def through_sparse_rows(
    row_start: Longs,
    columns: Indices,
    weights: Floats,
    own_start: Longs,
    own_columns: Indices,
    own_values: Floats,
    aim_start: Longs,
    aim_columns: Indices,
    aim_values: Floats,
    listed: IndexMatrix,
    amounts: OutMatrix,
    slots: OutIndices,
    aims: OutMatrix,
) -> None:
    """Its weight times the product of each entry's `own` row with each listed item's `aim` row.

    `slots` is 0 for each column, and `aims` all 0, with a row more than any list's aim rows have entries.
    """
    for query in range(len(listed)):
        used = 0
        for place in range(listed.shape[1]):
            if listed[query, place] >= 0:
                for at in range(aim_start[listed[query, place]], aim_start[listed[query, place] + 1]):
                    if not slots[aim_columns[at]]:
                        used += 1
                        slots[aim_columns[at]] = used
                    aims[slots[aim_columns[at]], place] = aim_values[at]
        for entry in range(row_start[query], row_start[query + 1]):
            for other in range(
                np.uint64(own_start[columns[entry]]), np.uint64(own_start[columns[entry] + 1])
            ):
                slot = slots[np.uint32(own_columns[other])]
                if slot:
                    weight = splat(weights[entry] * own_values[other])
                    for lane in range(0, aims.shape[1], SIMD_WIDTH):
                        store(
                            amounts, entry, lane, load(amounts, entry, lane) + weight * load(aims, slot, lane)
                        )
        for place in range(listed.shape[1]):
            if listed[query, place] >= 0:
                for at in range(aim_start[listed[query, place]], aim_start[listed[query, place] + 1]):
                    slots[aim_columns[at]] = 0
        aims[: used + 1] = 0


@kernel()
def through_neighbours(
    row_start: Longs,
    columns: Indices,
    values: Floats,
    neighbour_start: Longs,
    neighbours: Indices,
    similarities: Floats,
    compared_start: Longs,
    compared: Indices,
    compared_values: Floats,
    like_start: Longs,
    likes: Indices,
    like_values: Floats,
    listed: IndexMatrix,
    amounts: OutMatrix,
    entries: OutIndices,
    places: OutIndices,
    gains: OutMatrix,
) -> None:
    """What each neighbour adds to a score, divided among the items through which the two users are alike.

    `entries` and `places` are −1 for each item, and `gains` is one row of `amounts`.
    """
    for query in range(len(listed)):
        start, stop = row_start[query], row_start[query + 1]
        for entry in range(start, stop):
            entries[columns[entry]] = entry - start
        for place in range(listed.shape[1]):
            if listed[query, place] >= 0:
                places[listed[query, place]] = place
        for link in range(neighbour_start[query], neighbour_start[query + 1]):
            other, overlap = neighbours[link], np.float32(0)
            gains[0, :] = 0
            for at in range(like_start[other], like_start[other + 1]):
                if places[likes[at]] >= 0:
                    gains[0, places[likes[at]]] = similarities[link] * like_values[at]
            for at in range(compared_start[other], compared_start[other + 1]):
                if entries[compared[at]] >= 0:
                    overlap += values[start + entries[compared[at]]] * compared_values[at]
            for at in range(compared_start[other], compared_start[other + 1]):
                if overlap > 0 and entries[compared[at]] >= 0:
                    row = start + entries[compared[at]]
                    part = splat(values[row] * compared_values[at] / overlap)
                    for lane in range(0, gains.shape[1], SIMD_WIDTH):
                        store(amounts, row, lane, load(amounts, row, lane) + part * load(gains, 0, lane))
        for entry in range(start, stop):
            entries[columns[entry]] = -1
        for place in range(listed.shape[1]):
            if listed[query, place] >= 0:
                places[listed[query, place]] = -1


@kernel()
def largest_amounts(
    row_start: Longs,
    columns: Indices,
    amounts: Matrix,
    k: int,
    causes: OutIndices,
    largest: OutMatrix,
    floors: OutMatrix,
) -> None:
    """For each place, its few largest amounts above 0 and their columns, largest first.

    `largest` is (queries × k) × few and all 0, `causes` is the same but flat, and `floors` is one vector.
    """
    few = largest.shape[1]
    for query in range(len(row_start) - 1):
        for lane in range(0, k, SIMD_WIDTH):
            store(floors, 0, 0, splat(JUST_ABOVE_ZERO))
            floors[0, k - lane :] = np.nan
            for entry in range(row_start[query], row_start[query + 1]):
                passed = at_least(load(amounts, entry, lane), load(floors, 0, 0))
                while passed:
                    slot = lowest_bit(passed)
                    passed &= passed - 1
                    row, amount, rank = query * k + lane + slot, amounts[entry, lane + slot], few - 1
                    if amount > largest[row, rank]:
                        while rank and amount > largest[row, rank - 1]:
                            largest[row, rank] = largest[row, rank - 1]
                            causes[row * few + rank] = causes[row * few + rank - 1]
                            rank -= 1
                        largest[row, rank], causes[row * few + rank] = amount, columns[entry]
                        floors[0, slot] = max(largest[row, few - 1], JUST_ABOVE_ZERO)
