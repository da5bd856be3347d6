"""Polynomials of a sparse matrix's Gram matrix G = AᵀA, and its leading eigenvectors. G is never formed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK, propagate, propagate_one, recur
from penchant.kernels.simd import padded, padded_zeros
from penchant.runtime import parallel

_SPARE_VECTORS = 24
_RIDGE_STEPS = 8


def times(matrix: SparseRows, block: Matrix, scale: float = 1.0, product: Matrix | None = None) -> Matrix:
    """`scale` × `matrix` × `block`, which is BLOCK wide."""
    product = padded_zeros(len(matrix), BLOCK) if product is None else product
    propagate(0, len(matrix), matrix.row_start, matrix.columns, matrix.values, block, scale, product)
    return product


def by_blocks(dense: NDArray[np.floating], n_rows: int, apply: Callable[[Matrix], Matrix]) -> Matrix:
    """`apply` to each BLOCK of `dense`'s columns, on all threads."""
    result = np.empty((n_rows, dense.shape[1]), np.float32)

    def fill(start: int, stop: int) -> None:
        result[:, start:stop] = apply(padded(dense[:, start:stop], BLOCK))[:, : stop - start]

    parallel.run(fill, parallel.spans(dense.shape[1], BLOCK))
    return result


def _clenshaw(
    coefficients: NDArray[np.float64], block: Matrix, multiply: Callable[[Matrix, float, Matrix], None]
) -> Matrix:
    """Σ cₙ Tₙ(2 G − 1) × `block`, where `multiply(x, scale, product)` sets the product to scale × G x."""
    current = padded(block * np.float32(coefficients[-1]))
    previous, product = padded_zeros(len(block), BLOCK), padded_zeros(len(block), BLOCK)
    for degree in range(len(coefficients) - 2, -1, -1):
        double = 2.0 if degree else 1.0
        multiply(current, 2 * double, product)
        recur(product, current, previous, double, block, coefficients[degree])
        current, previous = previous, current
    return current


@dataclass(frozen=True, eq=False)
class Gram:
    matrix: SparseRows

    @functools.cached_property
    def transposed(self) -> SparseRows:
        return self.matrix.transposed()

    def chebyshev(self, coefficients: NDArray[np.float64], block: Matrix, top: float = 1.0) -> Matrix:
        """Σ cₙ Tₙ(2 G / top − 1) × `block`."""
        across = padded_zeros(len(self.matrix), BLOCK)

        def multiply(current: Matrix, scale: float, product: Matrix) -> None:
            times(self.transposed, times(self.matrix, current, product=across), scale / top, product)

        return _clenshaw(coefficients, block, multiply)

    def chebyshev_of_one(self, coefficients: NDArray[np.float64], vector: NDArray[np.float32]) -> Matrix:
        """The same for one vector, as a column. It fits the cache far better than a block does."""
        across, folded = np.empty(len(self.matrix), np.float32), padded_zeros(-(-len(vector) // BLOCK), BLOCK)
        folded.reshape(-1)[: len(vector)] = vector

        def multiply(current: Matrix, scale: float, product: Matrix) -> None:
            propagate_one(*self.matrix.arrays, current.reshape(-1), 1.0, across)
            propagate_one(*self.transposed.arrays, across, scale, product.reshape(-1))

        return _clenshaw(coefficients, folded, multiply).reshape(-1, 1)[: len(vector)]

    def ridge(self, targets: Matrix, penalty: float) -> Matrix:
        """The W that minimises ‖A W − targets‖² + penalty ‖W‖², nearly: a few conjugate-gradient steps."""
        inverse = (1 / (self._diagonal + penalty)).astype(np.float32)[:, None]

        def solve(block: Matrix) -> Matrix:
            residual = times(self.transposed, block)
            solution, direction, size = (
                np.zeros_like(residual),
                padded_zeros(len(residual), BLOCK),
                np.float32(np.inf),
            )
            for _ in range(_RIDGE_STEPS):
                downhill = residual * inverse
                size, previous = np.einsum("ij,ij->j", residual, downhill) + np.float32(1e-30), size
                direction *= size / previous
                direction += downhill
                bent = times(self.transposed, times(self.matrix, direction)) + np.float32(penalty) * direction
                stride = size / (np.einsum("ij,ij->j", direction, bent) + np.float32(1e-20))
                solution += stride * direction
                residual -= stride * bent
            return solution

        return by_blocks(targets, self.matrix.n_columns, solve)

    @functools.cached_property
    def _diagonal(self) -> NDArray[np.float64]:
        return self.transposed.with_values(self.transposed.values**2).row_sums()

    def leading(
        self, count: int, rng: np.random.Generator, rounds: int
    ) -> tuple[Matrix, NDArray[np.float64]]:
        """Up to `count` eigenvectors, as columns, and their eigenvalues.

        Each round multiplies a few more vectors than that by the Chebyshev polynomial that stays small
        below the smallest eigenvalue found so far, which converges far faster than powers of G.
        """
        size = self.matrix.n_columns
        vectors = rng.standard_normal((size, min(count + _SPARE_VECTORS, size)), np.float32)
        coefficients, top = np.array([0.5, 0.5]), 1.0  # G itself
        values = np.zeros(0)
        for _ in range(rounds + 1):
            filtered = by_blocks(vectors, size, functools.partial(self.chebyshev, coefficients, top=top))
            basis = _orthonormal(filtered)
            if not basis.shape[1]:
                return basis, values[:0]
            image = by_blocks(basis, len(self.matrix), functools.partial(times, self.matrix))
            values, turn = np.linalg.eigh((image.T @ image).astype(np.float64))
            vectors, values = basis @ turn[:, ::-1].astype(np.float32), values[::-1]
            top = max(values[-1], 1e-4 * values[0])
            # The highest degree at which the largest eigenvalue does not drown the smallest in float32.
            degree = int(np.clip(np.log(1e4) / np.arccosh(max(2 * values[0] / top - 1, 1.01)), 1, 12))
            coefficients = np.eye(degree + 1)[degree]
        real = values[:count] > 1e-6 * values[0]
        return np.ascontiguousarray(vectors[:, :count][:, real]), values[:count][real]


def _orthonormal(vectors: Matrix) -> Matrix:
    """A basis of the columns' span, from their small Gram matrix."""
    exact = vectors.astype(np.float64)
    gram = exact.T @ exact
    inverse = 1 / np.maximum(np.sqrt(gram.diagonal()), 1e-30)[:, None]
    sizes, axes = np.linalg.eigh(inverse * gram * inverse.T)
    real = sizes > max(1e-12 * sizes[-1], 1e-20)
    return (exact @ (inverse * axes[:, real] / np.sqrt(sizes[real]))).astype(np.float32)
