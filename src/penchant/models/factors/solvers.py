"""Three ways to minimise the objective J of `matrix_factorization.py`.

Each improves the users and the items in place, and yields J after every iteration.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.sparse import SparseRows, count_each, starts_of
from penchant.kernels.gradients import descend_ratings, error_gradient, subtract_biases
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.factors import alternating
from penchant.models.factors.alternating import Terms
from penchant.runtime import parallel

RATING_TERMS = Terms(weight=1.0, target_slope=1.0)

_LAST_STEPS = 5  # reasons take a stored vector to solve its history's regression
_START_SPREAD = 0.05
_LARGEST_ERROR = 4  # spreads, at the first rate; as the rate falls, larger errors count in full
_RATINGS_PER_CELL = 15_000


@dataclass(frozen=True, eq=False)
class Side:
    """The users' or the items' parameters. Factors are padded, and the padding is 0."""

    factors: Matrix
    biases: NDArray[np.float32]


@dataclass(frozen=True)
class Penalty:
    strength: float
    frequency_scaling: float
    typical_count: float
    damping: float

    def of_rows(self, counts: NDArray[np.int64]) -> NDArray[np.float32]:
        return alternating.row_penalties(counts, self.strength, self.frequency_scaling, self.typical_count)


@dataclass(frozen=True, eq=False)
class Problem:
    by_user: SparseRows
    width: int
    biases: bool
    user_penalty: Penalty
    item_penalty: Penalty

    @functools.cached_property
    def by_item(self) -> SparseRows:
        return self.by_user.transposed()

    @functools.cached_property
    def counts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self.by_user.row_counts, self.by_user.column_counts

    @functools.cached_property
    def penalties(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self.user_penalty.of_rows(self.counts[0]), self.item_penalty.of_rows(self.counts[1])

    def start(self, rng: np.random.Generator, spare: bool) -> tuple[Side, Side]:
        """Small random vectors, perhaps with a `spare` column, in which ALS solves the bias."""
        sides, spread = [], _START_SPREAD * bool(self.by_user.values.any())  # equal ratings show no taste
        for counts in self.counts:
            factors = alternating.random_factors(len(counts), self.width, spread, rng, self.width + spare)
            factors[counts == 0] = 0
            sides.append(Side(factors, np.zeros(len(counts), np.float32)))
        return sides[0], sides[1]

    def loss(self, users: Side, items: Side, user_gradient: Side | None = None) -> float:
        """J. Also adds the error's gradient for the users to `user_gradient`, if that is given."""
        total = _error(self.by_user, users, items, user_gradient)
        for side, penalties in zip((users, items), self.penalties, strict=True):
            squares = np.einsum("ij,ij->i", side.factors, side.factors)
            total += np.dot(squares, penalties.astype(np.float64)) / 2
            total += self.user_penalty.damping * np.square(side.biases, dtype=np.float64).sum() / 2
        return total

    def loss_and_gradient(self, users: Side, items: Side) -> tuple[float, Side, Side]:
        user_gradient, item_gradient = (
            Side(
                padded(side.factors * penalties[:, None]), side.biases * np.float32(self.user_penalty.damping)
            )
            for side, penalties in zip((users, items), self.penalties, strict=True)
        )
        loss = self.loss(users, items, user_gradient)
        _error(self.by_item, items, users, item_gradient)
        if not self.biases:
            user_gradient.biases[:] = item_gradient.biases[:] = 0
        return loss, user_gradient, item_gradient


def _error(ratings: SparseRows, own: Side, other: Side, gradient: Side | None) -> float:
    gradient = gradient or Side(padded_zeros(0, 1), np.zeros(0, np.float32))
    return sum(
        parallel.run(
            error_gradient,
            parallel.row_spans(ratings.row_start),
            *ratings.arrays,
            *(own.factors, own.biases, other.factors, other.biases, gradient.factors, gradient.biases),
        )
    )


def _less(ratings: SparseRows, biases: NDArray[np.float32]) -> SparseRows:
    """Each rating less its column's bias."""
    values = np.empty_like(ratings.values)
    parallel.run(subtract_biases, parallel.spans(len(values), 1 << 18), *ratings.arrays[1:], biases, values)
    return ratings.with_values(values)


def solve_side(
    ratings: SparseRows,
    own: Side,
    other: Side,
    spread: NDArray[np.float64],
    penalty: Penalty,
    biases: bool,
    steps: int,
    overshoot: float = 1.0,
) -> None:
    """Solve `own` with `other` fixed. `spread` is the mean square of each of the other's factors."""
    width = len(spread)
    diagonal = np.zeros(width)
    if biases:  # a bias is one more factor, whose partner is always 1
        own.factors[:, width], other.factors[:, width] = own.biases, 1
        ratings = _less(ratings, other.biases)
        diagonal, spread = np.append(diagonal, penalty.damping), np.append(spread, 1)
    alternating.solve(
        *(ratings, other.factors, own.factors, RATING_TERMS),
        penalty.of_rows(ratings.row_counts),
        diagonal=diagonal,
        spread=spread,
        penalised=width,
        steps=steps,
        overshoot=overshoot,
    )
    if biases:
        own.biases[:] = own.factors[:, width]
        own.factors[:, width] = other.factors[:, width] = 0


def alternate(problem: Problem, users: Side, items: Side, iterations: int) -> Iterator[float]:
    """Solve the items given the users, then the users given the items."""

    def solve(
        ratings: SparseRows, own: Side, other: Side, penalty: Penalty, steps: int, overshoot: float
    ) -> None:
        spread = alternating.align_axes(other.factors, own.factors, problem.width) / len(other.biases)
        solve_side(ratings, own, other, spread, penalty, problem.biases, steps, overshoot)

    for iteration in range(iterations):
        steps, item_overshoot, user_overshoot = alternating.pace(iteration, iterations)
        solve(problem.by_item, items, users, problem.item_penalty, steps, item_overshoot)
        steps = _LAST_STEPS if iteration == iterations - 1 else steps
        solve(problem.by_user, users, items, problem.user_penalty, steps, user_overshoot)
        yield problem.loss(users, items)


def descend(problem: Problem, users: Side, items: Side) -> Iterator[float]:
    """Full-batch gradient descent, with a step that finds its own size.

    Each row's gradient is divided by its count of ratings plus its λ, which evens out the curvature.
    A step starts at the Barzilai-Borwein length, and is halved until J falls.
    """
    point = [users.factors, users.biases, items.factors, items.biases]
    user_scale, item_scale = (
        (1 / (np.maximum(counts, 1) + penalties)).astype(np.float32)
        for counts, penalties in zip(problem.counts, problem.penalties, strict=True)
    )
    damping = problem.user_penalty.damping
    user_bias_scale, item_bias_scale = (
        (1 / (counts + 1 + damping)).astype(np.float32) for counts in problem.counts
    )
    scales = [user_scale[:, None], user_bias_scale, item_scale[:, None], item_bias_scale]

    def measure() -> tuple[float, list[Matrix]]:
        loss, for_users, for_items = problem.loss_and_gradient(users, items)
        return loss, [for_users.factors, for_users.biases, for_items.factors, for_items.biases]

    def inner(left: list[Matrix], right: list[Matrix]) -> float:
        return sum(float(np.vdot(one, other)) for one, other in zip(left, right, strict=True))

    (loss, gradient), step = measure(), 1.0
    while True:
        origin = [part.copy() for part in point]
        downhill = [slope * scale for slope, scale in zip(gradient, scales, strict=True)]
        steepness = inner(gradient, downhill)
        for length in step * np.append(0.5 ** np.arange(12), 0):  # at the minimum, the last stays put
            for part, before, direction in zip(point, origin, downhill, strict=True):
                np.subtract(before, np.float32(length) * direction, out=part)
            new_loss, gradient = measure()
            if new_loss <= loss - 1e-4 * length * steepness:
                break
        curvature = steepness - inner(gradient, downhill)
        loss, step = new_loss, length * steepness / curvature if curvature > 0 else 2 * length
        while length == 0:
            yield loss
        yield loss


def stochastic_descent(
    problem: Problem, users: Side, items: Side, rate: float, epochs: int, rng: np.random.Generator
) -> Iterator[float]:
    """One step for each rating in turn, at a rate that falls to 0 over the epochs.

    Users and items are shuffled into a grid. Cells on one diagonal share no user and no item, so they run
    together without races, and the seed fixes the result for any number of threads. Each band's rows are
    kept side by side meanwhile, or the threads would fight over cache lines.
    """
    ratings = problem.by_user
    size = int(np.clip(np.sqrt(len(ratings.values) / _RATINGS_PER_CELL) // 2 * 2, 1, 32))
    permutations = [rng.permutation(len(counts)) for counts in problem.counts]
    user_places, item_places = (np.argsort(rows).astype(np.int32) for rows in permutations)
    user_band, item_band = (
        (places * np.int64(size) // len(places)).astype(np.int32) for places in (user_places, item_places)
    )
    cells = np.repeat(user_band * np.int32(size), ratings.row_counts) + item_band.take(ratings.columns)
    order = pairs.pair_order(cells, rng.integers(1 << 20, size=len(cells), dtype=np.int32))
    starts = starts_of(count_each(cells, size * size)).tolist()
    shuffled = (
        np.repeat(user_places, ratings.row_counts).take(order),
        item_places.take(ratings.columns.take(order)),
        ratings.values.take(order),
    )
    shares = [  # one rating's part of each row's penalty, on the factors and on the bias
        (
            np.stack([penalties, np.full(len(counts), problem.user_penalty.damping)], axis=1)
            / np.maximum(counts, 1)[:, None]
        ).astype(np.float32)[rows]
        for counts, penalties, rows in zip(problem.counts, problem.penalties, permutations, strict=True)
    ]
    sides = list(zip((users, items), permutations, strict=True))
    banded = [Side(padded(side.factors[rows]), side.biases[rows]) for side, rows in sides]
    for epoch in itertools.count():
        step = rate * (1 - epoch / epochs)
        keeps = [1 / (1 + np.array([step, step * problem.biases], np.float32) * share) for share in shares]
        for diagonal in rng.permutation(size):
            on_diagonal = [band * size + (band + diagonal) % size for band in range(size)]
            parallel.run(
                descend_ratings,
                [(starts[cell], starts[cell + 1]) for cell in on_diagonal],
                *(*shuffled, *keeps, step, step * problem.biases, _LARGEST_ERROR * rate),
                *(part for side in banded for part in (side.factors, side.biases)),
            )
        for (side, rows), moved in zip(sides, banded, strict=True):
            side.factors[rows], side.biases[rows] = moved.factors, moved.biases
        yield problem.loss(users, items)
