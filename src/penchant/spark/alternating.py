"""The iterations. Item vectors are broadcast, and the item step is conjugate gradient on the driver, whose
products are summed across the partitions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD, StorageLevel

from penchant.data.sparse import SparseRows
from penchant.kernels.jit import Matrix
from penchant.models.factor_fit import require_finite
from penchant.models.factors.alternating import Terms, align_axes, random_factors
from penchant.runtime import parallel, progress
from penchant.spark.objectives import ExplicitObjective, ImplicitObjective, ItemProblem, pulls
from penchant.spark.partitions import use_own_cores

_ITEM_STEPS = 2

Sums = tuple[Any, ...]


def summed(rdd: RDD[Any], work: Callable[[Any], Sums]) -> Sums:
    def run(element: Any) -> Sums:
        use_own_cores()
        with parallel.single_threaded_blas():
            return work(element)

    return rdd.map(run).treeReduce(lambda left, right: tuple(a + b for a, b in zip(left, right, strict=True)))


def item_vectors(
    rows: RDD[tuple[SparseRows, SparseRows]],
    objective: ImplicitObjective | ExplicitObjective,
    counts: NDArray[np.int64],
    iterations: int,
    seed: int,
) -> tuple[Matrix, NDArray[np.float64]]:
    """From each partition's rows by user and by item. Also the diagonal of the vectors' Gram matrix."""
    items = random_factors(len(counts), objective.factors, 0.1, np.random.default_rng(seed), objective.width)
    items = np.ascontiguousarray(items[:, : objective.width]) * (counts > 0)[:, None]
    for iteration in progress.steps("Fitting on Spark", iterations):
        sizes = align_axes(items, items[:0], objective.factors)
        items += _move(rows, objective, items, sizes, counts) * np.float32(
            objective.overshoot if iteration else 1
        )
        require_finite(items, fix="Raise regularization.")
    return items, align_axes(items, items[:0], objective.factors)


def _move(
    rows: RDD[tuple[SparseRows, SparseRows]],
    objective: ImplicitObjective | ExplicitObjective,
    items: Matrix,
    sizes: NDArray[np.float64],
    counts: NDArray[np.int64],
) -> Matrix:
    context, terms, width = rows.context, objective.terms, objective.width
    shared, ridge = context.broadcast(items), objective.ridge(counts)

    def solve_users(both: tuple[SparseRows, SparseRows]) -> ItemProblem:
        use_own_cores()
        return objective.item_problem(*both, shared.value, sizes)

    def start(problem: ItemProblem) -> Sums:
        users, by_item = problem.users[:, :width], problem.by_item
        weights = terms.weight * by_item.row_counts + terms.weight_slope * by_item.row_sums()
        return pulls(problem, terms, shared.value), (users.T @ users).astype(float), weights, len(users)

    problems = rows.map(solve_users).persist(StorageLevel.MEMORY_AND_DISK)
    try:
        pull, gram, weights, n_users = summed(problems, start)
        everyone = (gram * objective.counts_all_pairs).astype(np.float32)
        # An item's users are taken to be like all users, so one basis nearly diagonalises every system.
        spread, axes = (part.astype(np.float32) for part in np.linalg.eigh(gram))
        reach = (objective.counts_all_pairs + weights / n_users).astype(np.float32)
        typical = ridge[:, :1] + reach[:, None] * spread.clip(0) + np.float32(1e-20)

        residual = pull - items @ everyone - ridge * items
        move, direction, size = np.zeros_like(items), np.zeros_like(items), np.full(len(items), np.inf)
        for _ in range(_ITEM_STEPS):
            downhill = (residual @ axes / typical) @ axes.T
            size, before = _dots(residual, downhill), size
            direction = downhill + _ratios(size, before) * direction
            pull = _pulled(problems, replace(terms, target=0.0, target_slope=0.0), direction)
            product = direction @ everyone + ridge * direction - pull
            stride = _ratios(size, _dots(direction, product))
            move += stride * direction
            residual -= stride * product
        return move
    finally:
        problems.unpersist()
        shared.destroy()


def _pulled(problems: RDD[ItemProblem], terms: Terms, direction: Matrix) -> Matrix:
    sent = problems.context.broadcast(direction)
    try:
        return summed(problems, lambda problem: (pulls(problem, terms, sent.value),))[0]
    finally:
        sent.destroy()


def _dots(left: Matrix, right: Matrix) -> NDArray[np.float64]:
    return np.einsum("ij,ij->i", left, right, dtype=np.float64)


def _ratios(top: NDArray[np.float64], bottom: NDArray[np.float64]) -> Matrix:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-30).astype(np.float32)[:, None]
