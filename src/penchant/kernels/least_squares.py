"""One small weighted ridge regression for each row of a sparse matrix, by conjugate gradients.

Row r has entries j, each with a vector y = fixed[columns[j]] and a value v. Its solution x obeys

    (diag(d) + Σ w y yᵀ) x = Σ t y + penalties[r] × priors[r],    d = diagonal + penalties[r] × penalised

where w = weight_base + weight_slope × v and t = target_base + target_slope × v. Explicit and implicit
ALS differ only in those numbers. No k × k matrix is formed: a step is one pass over the row.
"""

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, Matrix, OutMatrix, Single, helper, kernel
from penchant.kernels.simd import SIMD_WIDTH, load, prefetch, splat, store, total

# The rows of the `shape` argument. SPREAD is the mean of y², which preconditions the steps.
DIAGONAL, PENALISED, SPREAD = range(3)

# The rows of the `work` argument.
_DIRECTION, _RESIDUAL, _PRODUCT, _DIAGONAL, _INVERSE = range(5)
WORK_ROWS = 5

_TOLERANCE = np.float32(1e-12)  # on the squared residual, relative to the first: float32's limit
_TINY = np.float32(1e-20)
_LOOK_AHEAD = 8


@helper
def _pull(
    start: int,
    stop: int,
    columns: Indices,
    values: Floats,
    fixed: Matrix,
    work: OutMatrix,
    weight_base: Single,
    weight_slope: Single,
    target_base: Single,
    target_slope: Single,
) -> Single:
    """Set PRODUCT to Σ (t − w y·p) y − d p, for p in DIRECTION, and return Σ w.

    Four entries go at a time, so that each vector of p and of the sum is loaded once for four. A
    short last group repeats its last entry with no effect.
    """
    width = fixed.shape[1]
    for lane in range(0, width, SIMD_WIDTH):
        ridge = load(work, _DIAGONAL, lane) * load(work, _DIRECTION, lane)
        store(work, _PRODUCT, lane, splat(0) - ridge)
    last = np.uint64(stop - 1)
    last_of_all = np.uint64(len(columns) - 1)
    weight_sum = np.float32(0)
    for entry in range(start, stop, 4):
        j0 = np.uint64(entry)
        j1 = min(np.uint64(entry + 1), last)
        j2 = min(np.uint64(entry + 2), last)
        j3 = min(np.uint64(entry + 3), last)
        y0, y1, y2, y3 = columns[j0], columns[j1], columns[j2], columns[j3]
        soon0 = columns[min(np.uint64(entry + _LOOK_AHEAD), last_of_all)]
        soon1 = columns[min(np.uint64(entry + _LOOK_AHEAD + 1), last_of_all)]
        soon2 = columns[min(np.uint64(entry + _LOOK_AHEAD + 2), last_of_all)]
        soon3 = columns[min(np.uint64(entry + _LOOK_AHEAD + 3), last_of_all)]
        dot0 = dot1 = dot2 = dot3 = splat(0)
        for lane in range(0, width, SIMD_WIDTH):
            direction = load(work, _DIRECTION, lane)
            dot0 = dot0 + direction * load(fixed, y0, lane)
            dot1 = dot1 + direction * load(fixed, y1, lane)
            dot2 = dot2 + direction * load(fixed, y2, lane)
            dot3 = dot3 + direction * load(fixed, y3, lane)
            prefetch(fixed, soon0, lane)
            prefetch(fixed, soon1, lane)
            prefetch(fixed, soon2, lane)
            prefetch(fixed, soon3, lane)
        w0 = weight_base + weight_slope * values[j0]
        w1 = weight_base + weight_slope * values[j1]
        w2 = weight_base + weight_slope * values[j2]
        w3 = weight_base + weight_slope * values[j3]
        pull0 = target_base + target_slope * values[j0] - w0 * total(dot0)
        pull1 = target_base + target_slope * values[j1] - w1 * total(dot1)
        pull2 = target_base + target_slope * values[j2] - w2 * total(dot2)
        pull3 = target_base + target_slope * values[j3] - w3 * total(dot3)
        if entry + 3 >= stop:
            pull3 = w3 = np.float32(0)
            if entry + 2 >= stop:
                pull2 = w2 = np.float32(0)
            if entry + 1 >= stop:
                pull1 = w1 = np.float32(0)
        weight_sum += (w0 + w1) + (w2 + w3)
        for lane in range(0, width, SIMD_WIDTH):
            product = load(work, _PRODUCT, lane)
            product = product + splat(pull0) * load(fixed, y0, lane)
            product = product + splat(pull1) * load(fixed, y1, lane)
            product = product + splat(pull2) * load(fixed, y2, lane)
            product = product + splat(pull3) * load(fixed, y3, lane)
            store(work, _PRODUCT, lane, product)
    return weight_sum


@helper
def _turn(work: OutMatrix, previous: Single) -> Single:
    """Point DIRECTION along the preconditioned residual, conjugate to the last; return r·M⁻¹r."""
    squares = splat(0)
    for lane in range(0, work.shape[1], SIMD_WIDTH):
        residual = load(work, _RESIDUAL, lane)
        squares = squares + residual * load(work, _INVERSE, lane) * residual
    size = total(squares)
    keep = splat(size / previous)
    for lane in range(0, work.shape[1], SIMD_WIDTH):
        downhill = load(work, _RESIDUAL, lane) * load(work, _INVERSE, lane)
        store(work, _DIRECTION, lane, downhill + keep * load(work, _DIRECTION, lane))
    return size


@kernel()
def pull_rows(
    first_row: int,
    stop_row: int,
    row_start: Longs,
    columns: Indices,
    values: Floats,
    fixed: Matrix,
    weight_base: Single,
    weight_slope: Single,
    target_base: Single,
    target_slope: Single,
    directions: OutMatrix,
    work: OutMatrix,
) -> None:
    """Replace each row p of `directions` by Σ (t − w y·p) y. `work` starts as zeros.

    It is one pass of `solve_rows`, for a row whose entries are spread over many machines.
    """
    for row in range(first_row, stop_row):
        for lane in range(0, fixed.shape[1], SIMD_WIDTH):
            store(work, _DIRECTION, lane, load(directions, row, lane))
        _pull(
            row_start[row], row_start[row + 1], columns, values, fixed, work,
            weight_base, weight_slope, target_base, target_slope,
        )  # fmt: skip
        for lane in range(0, fixed.shape[1], SIMD_WIDTH):
            store(directions, row, lane, load(work, _PRODUCT, lane))


@kernel()
def solve_rows(
    first_row: int,
    stop_row: int,
    row_start: Longs,
    columns: Indices,
    values: Floats,
    fixed: Matrix,
    shape: Matrix,
    penalties: Floats,
    priors: Matrix,
    weight_base: Single,
    weight_slope: Single,
    target_base: Single,
    target_slope: Single,
    steps: int,
    overshoot: Single,
    solutions: OutMatrix,
    work: OutMatrix,
) -> None:
    """Improve `solutions[first_row:stop_row]` by up to `steps` steps. An empty row becomes zero.

    A row moves `overshoot` times as far as those steps lead; below 2, the objective still falls.
    A negative penalty leaves its row alone, and `priors` with no rows are all 0.
    `fixed` (columns × width), `solutions` (rows × width), `shape` (3 × width) and `work`
    (WORK_ROWS × width) share one padded width.
    """
    width = fixed.shape[1]
    zero = np.float32(0)
    for row in range(first_row, stop_row):
        start, stop = row_start[row], row_start[row + 1]
        if penalties[row] < 0:
            continue
        if start == stop:
            for lane in range(0, width, SIMD_WIDTH):
                store(solutions, row, lane, splat(0))
            continue
        for lane in range(0, width, SIMD_WIDTH):
            ridge = splat(penalties[row]) * load(shape, PENALISED, lane)
            store(work, _DIAGONAL, lane, load(shape, DIAGONAL, lane) + ridge)
            store(work, _DIRECTION, lane, load(solutions, row, lane))
        weight_sum = _pull(
            start, stop, columns, values, fixed, work,
            weight_base, weight_slope, target_base, target_slope,
        )  # fmt: skip
        for lane in range(0, width, SIMD_WIDTH):
            typical = load(work, _DIAGONAL, lane) + splat(weight_sum) * load(shape, SPREAD, lane)
            store(work, _INVERSE, lane, splat(1) / (typical + splat(_TINY)))
            residual = load(work, _PRODUCT, lane)
            if len(priors):
                residual = residual + splat(penalties[row]) * load(priors, row, lane)
            store(work, _RESIDUAL, lane, residual)
        size, enough = np.float32(np.inf), _TINY
        for step in range(steps):
            size = _turn(work, size)
            if step == 0:
                enough = max(size * _TOLERANCE, _TINY)
            if size <= enough:
                break
            _pull(start, stop, columns, values, fixed, work, weight_base, weight_slope, zero, zero)
            bend = splat(0)
            for lane in range(0, width, SIMD_WIDTH):
                bend = bend - load(work, _DIRECTION, lane) * load(work, _PRODUCT, lane)
            curvature = total(bend)
            if curvature <= size * np.float32(1e-6):  # flat: only rounding is left to chase
                break
            stride, leap = splat(size / curvature), splat(overshoot * size / curvature)
            for lane in range(0, width, SIMD_WIDTH):
                moved = load(solutions, row, lane) + leap * load(work, _DIRECTION, lane)
                store(solutions, row, lane, moved)
                residual = load(work, _RESIDUAL, lane) + stride * load(work, _PRODUCT, lane)
                store(work, _RESIDUAL, lane, residual)
