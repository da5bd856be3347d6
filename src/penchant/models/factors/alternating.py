"""Alternating least squares: the half-step that explicit and implicit models share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels import least_squares
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.runtime import parallel

# The other side will move the same way next, so going half as far again halves the iterations needed.
OVERSHOOT = 1.5

STEPS = 2
_ROWS_PER_CHUNK = 2_048
_LARGEST_PENALTY = 1e15  # enough to zero any vector, and far from float32's limit


@dataclass(frozen=True)
class Terms:
    """An entry of value v has weight `weight + weight_slope × v`, and its target is likewise."""

    weight: float = 0.0
    weight_slope: float = 0.0
    target: float = 0.0
    target_slope: float = 0.0


def pace(iteration: int, iterations: int) -> tuple[int, float, float]:
    """The steps of an iteration, and how far the items and then the users overshoot.

    The last users' step does not, so that a stored vector is what its history would fold in to.
    """
    overshoot = OVERSHOOT if iteration > 0 else 1.0
    return STEPS, overshoot, overshoot if iteration < iterations - 1 else 1.0


def random_factors(count: int, width: int, spread: float, rng: np.random.Generator, room: int = 0) -> Matrix:
    """Small random vectors, padded to hold at least `room` columns."""
    factors = padded_zeros(count, max(width, room))
    for start, stop in parallel.spans(count, _ROWS_PER_CHUNK):
        noise = rng.random((stop - start, width), np.float32)
        factors[start:stop, :width] = (noise - 0.5) * (spread * 12**0.5)
    return factors


def row_penalties(counts: NDArray[np.int64], penalty: float, exponent: float, typical: float) -> Matrix:
    """Each row's λ: `penalty` for a row of `typical` size, and in proportion to size^exponent."""
    scaled = penalty * (np.maximum(counts, 1) / typical) ** exponent
    return np.minimum(scaled, _LARGEST_PENALTY).astype(np.float32)


def align_axes(fixed: Matrix, other: Matrix, width: int) -> NDArray[np.float64]:
    """Turn both sides' first `width` columns so that fixedᵀ fixed is diagonal; return that diagonal.

    No product and no norm changes. But implicit ALS's k × k term becomes k numbers, and any row's
    system is close enough to diagonal that two conjugate-gradient steps nearly solve it.
    """

    def gram(start: int, stop: int) -> Matrix:
        part = fixed[start:stop, :width]
        return part.T @ part

    grams = parallel.run(gram, parallel.spans(len(fixed), 4 * _ROWS_PER_CHUNK))
    total = np.sum(grams, axis=0, dtype=np.float64)
    if not np.isfinite(total).all():
        return np.full(width, np.nan)
    sizes, axes = np.linalg.eigh(total)
    sizes, axes = sizes[::-1], np.ascontiguousarray(axes[:, ::-1], np.float32)
    # An axis that holds only rounding is dropped, before it decays into slow subnormal numbers.
    faded = sizes < max(1e-7 * sizes[0], 1e-24)
    axes[:, faded] = 0

    def turn(side: Matrix, start: int, stop: int) -> None:
        side[start:stop, :width] = side[start:stop, :width] @ axes

    sides = (fixed, other)
    parallel.run(
        turn, [(side, *span) for side in sides for span in parallel.spans(len(side), _ROWS_PER_CHUNK)]
    )
    return np.where(faded, 0.0, sizes)


def solve(
    rows: SparseRows,
    fixed: Matrix,
    solutions: Matrix,
    terms: Terms,
    penalties: Matrix,
    *,
    diagonal: NDArray[np.floating],
    spread: NDArray[np.floating],
    penalised: int,
    steps: int,
    overshoot: float = 1.0,
    priors: Matrix | None = None,
) -> None:
    """Move each row of `solutions` toward its optimum; see `kernels.least_squares` for the system.

    `penalties` applies to the first `penalised` columns, and `spread` is each column's mean square.
    """
    shape = padded_zeros(3, fixed.shape[1])
    shape[least_squares.DIAGONAL, : len(diagonal)] = np.minimum(diagonal, _LARGEST_PENALTY)
    shape[least_squares.SPREAD, : len(spread)] = spread
    shape[least_squares.PENALISED, :penalised] = 1

    pulls = fixed[:0] if priors is None else priors

    def solve_chunk(start: int, stop: int) -> None:
        least_squares.solve_rows(
            *(start, stop, rows.row_start, rows.columns, rows.values, fixed, shape, penalties, pulls),
            *(terms.weight, terms.weight_slope, terms.target, terms.target_slope),
            *(steps, overshoot, solutions, padded_zeros(least_squares.WORK_ROWS, fixed.shape[1])),
        )

    parallel.run(solve_chunk, parallel.row_spans(rows.row_start, 200_000 // steps))


def pulls(rows: SparseRows, fixed: Matrix, directions: Matrix, terms: Terms) -> Matrix:
    """`directions`, overwritten as `kernels.least_squares.pull_rows` says."""

    def pull(start: int, stop: int) -> None:
        work = padded_zeros(least_squares.WORK_ROWS, fixed.shape[1])
        least_squares.pull_rows(
            start,
            stop,
            *rows.arrays,
            fixed,
            *(terms.weight, terms.weight_slope, terms.target, terms.target_slope),
            directions,
            work,
        )

    parallel.run(pull, parallel.row_spans(rows.row_start))
    return directions


def exact_steps(width: int) -> int:
    """Enough steps to converge: `width` in exact arithmetic, and some more for rounding."""
    return 3 * width + 10


def in_use(rows: SparseRows, factors: Matrix, room: int = 0) -> tuple[SparseRows, Matrix, NDArray[np.int32]]:
    """`rows` over only the columns that it uses, those columns' padded vectors, and the columns."""
    if len(rows.columns) >= len(factors):
        return rows, padded(factors, room), np.arange(len(factors), dtype=np.int32)
    positions = np.arange(len(rows.columns), dtype=np.int32)
    compact = SparseRows(rows.row_start, positions, rows.values, len(positions))
    return compact, padded(factors[rows.columns], room), rows.columns
