"""Bayesian matrix factorisation: ratings averaged over many plausible models, with nothing to tune.

    rating = μ + b_user + b_item + θ·x + (the user's bias on that day) + noise

Each vector's prior mean is a regression on who rated what, how much, and when (`priors.py`). Every variance
is drawn too, so there is no penalty to choose. Gibbs sampling visits them all in turn, and the model keeps
only each number's mean and variance over the later sweeps.

Salakhutdinov and Mnih, "Bayesian Probabilistic Matrix Factorization using MCMC" (2008); Rendle, Zhang and
Koren, "On the Difficulty of Evaluating Baselines" (2019).
"""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.attributes.features import Features
from penchant.data.durations import DAY
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.gibbs import sample_rows
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Model, Predictions, Queries
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import (
    FactorFit,
    Factors,
    factor_bytes,
    of_items,
    require_finite,
    standardised,
)
from penchant.models.factors import alternating
from penchant.models.factors.priors import ROWS_PER_CHUNK, Prior, Regression, draw_precision, summed_over_rows
from penchant.models.factors.solvers import RATING_TERMS
from penchant.models.search_space import SearchSpace
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count
from penchant.scoring.dense import Products, Vectors

_BURN_IN = 0.2


@dataclass(frozen=True, kw_only=True)
class BayesianMF(Model):
    """The most accurate ratings, each with its uncertainty."""

    name = "bayes-mf"
    rating_search_priority = 2
    needs_ratings = reads_times = reads_user_features = True

    factors: Factors = 48
    iterations: Annotated[Count, Meta(description="Gibbs sweeps. The first fifth are not kept.")] = 100

    def memory(self, histories: Histories) -> int:
        return factor_bytes(histories, 9 * self.factors + 700)

    def operations(self, histories: Histories) -> float:
        return 3.0 * len(histories.events.values) * self.factors * self.iterations

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return {"factors": space.step("factors", [16, 32, 48, 64, 96])}

    def fit(self, histories: Histories, context: FitContext) -> BayesianFit:
        rng = np.random.default_rng(context.seed)
        ratings, mean, unit = standardised(histories.events, centre=True)
        by_item, order = ratings.transposed_with_order()
        # An outlier would stretch the priors' slope over time, and stand for today.
        clipped = None if histories.times is None else histories.times.clip(*histories.period)
        times = (None, None) if clipped is None else (clipped, clipped[order])
        # With nearly as many factors as rows, aligning the draws would line their noise up too.
        factors = min(
            self.factors, max(min(len(ratings), int(np.count_nonzero(by_item.row_counts))) // 12, 1)
        )
        users, items = (
            _Chain(rows, when, side, factors, rng)
            for rows, when, side in zip(
                (ratings, by_item), times, (context.users, context.items), strict=True
            )
        )
        for number, chain in enumerate((users, items)):
            context.warm(number, chain.vectors, factors, unit**-0.5)
        day_biases = _DayBiases(histories)
        noise_precision, noise_variances = 2.0, []
        with parallel.single_threaded_blas():
            for sweep in progress.steps("Fitting bayes-mf", self.iterations):
                targets = ratings.values - day_biases.of_entries() if day_biases.count else ratings.values
                items.draw(
                    targets[order] if day_biases.count else by_item.values, users, noise_precision, rng
                )
                errors = users.draw(targets, items, noise_precision, rng)
                day_biases.draw(errors, noise_precision, rng)
                noise_precision = float(
                    draw_precision(np.einsum("i,i", errors, errors, dtype=np.float64), len(errors), rng)
                )
                if sweep >= int(_BURN_IN * self.iterations):
                    turn = _alignment(users, items)
                    users.keep(turn)
                    items.keep(turn)
                    day_biases.keep()
                    noise_variances.append(1 / noise_precision)

        (user_means, user_variances), (item_means, item_variances) = users.moments(), items.moments()
        require_finite(user_means, item_means, fix="Check the ratings for extreme values.")
        root = np.float32(unit**0.5)
        return BayesianFit(
            Vectors.of(
                user_means[:, :-1] * root, mean + unit * user_means[:, -1], _has_any(ratings, context.users)
            ),
            Vectors.of(item_means[:, :-1] * root, unit * item_means[:, -1], _has_any(by_item, context.items)),
            user_variances,
            item_variances,
            mean,
            unit,
            float(np.mean(noise_variances)),
            users.prior.summary(),
            items.prior.summary(),
            day_biases.summary(unit),
            day_biases.sizes.astype(np.float32),
            day_biases.variance(),
        )


def _has_any(ratings: SparseRows, side: Features | None) -> NDArray[np.bool_]:
    return (ratings.row_counts > 0) | (side is not None and side.weighted.row_counts > 0)


class _Chain:
    """One side's current draw, whose last column is the bias, and its sums over the kept sweeps."""

    def __init__(
        self,
        rows: SparseRows,
        times: NDArray[np.int64] | None,
        side: Features | None,
        factors: int,
        rng: np.random.Generator,
    ) -> None:
        self.side = side
        self.rows, self.prior = rows, Regression(rows, times, side, factors + 1, rng)
        self.vectors = 0.1 * rng.standard_normal((len(rows), factors + 1), np.float32)
        self._errors = np.empty(len(rows.values), np.float32)
        self._sums, self._squares, self._kept = np.zeros_like(self.vectors), np.zeros_like(self.vectors), 0

    def draw(
        self, targets: NDArray[np.float32], other: _Chain, noise_precision: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Draw the prior and then the vectors, and return each entry's error."""
        means, precisions = self.prior.draw(self.vectors, rng)
        rows, width = self.rows, self.vectors.shape[1]
        spans, seed = parallel.row_spans(rows.row_start, 25_000), int(rng.integers(2**63))

        def sample(start: int, stop: int) -> None:
            normals = np.random.default_rng([seed, start]).standard_normal((stop - start, width), np.float32)
            longest = int(rows.row_counts[start:stop].max())
            tile = padded_zeros(width + 1, longest // 32 * 32 + 48)  # an odd number of cache lines
            sample_rows(
                start,
                stop,
                rows.row_start,
                rows.columns,
                targets,
                other.vectors,
                means,
                precisions,
                noise_precision,
                normals,
                self.vectors,
                self._errors,
                tile,
            )

        parallel.run(sample, spans)
        return self._errors

    def overlap(self) -> Matrix:
        """Of this draw's factors with the sum of those kept."""
        return summed_over_rows(len(self.rows), lambda some: self.vectors[some].T @ self._sums[some])[
            :-1, :-1
        ]

    def keep(self, turn: Matrix) -> None:
        def add(start: int, stop: int) -> None:
            turned = self.vectors[start:stop] @ turn
            self._sums[start:stop] += turned
            self._squares[start:stop] += np.square(turned, out=turned)

        parallel.run(add, parallel.spans(len(self.rows), ROWS_PER_CHUNK))
        self._kept += 1
        self.prior.keep(turn)

    def moments(self) -> tuple[Matrix, Matrix]:
        means = np.divide(self._sums, self._kept, dtype=np.float32)
        variances = np.maximum(self._squares / self._kept - np.square(means), 0)
        unrated = np.flatnonzero(self.rows.row_counts == 0).astype(np.int32)
        means[unrated] = self.prior.summary().means(
            self.rows.take(unrated), None, None if self.side is None else self.side.take(unrated)
        )
        return means, variances


def _alignment(users: _Chain, items: _Chain) -> Matrix:
    """The rotation that brings this draw nearest to the kept ones.

    Draws drift through rotations that change no prediction, and their plain mean would shrink.
    """
    left, _, right = np.linalg.svd(users.overlap() + items.overlap())
    turn = np.eye(len(left) + 1, dtype=np.float32)
    turn[:-1, :-1] = left @ right
    return turn


class _DayBiases:
    """An offset for each user on each day. Ratings given on one day are correlated, whatever the items."""

    def __init__(self, histories: Histories) -> None:
        self._n_users, self.count, self.sizes = histories.n_users, 0, np.zeros(0, np.intp)
        if histories.times is not None:
            users, days = histories.events.entry_rows(), _days(histories.times)
            order = pairs.pair_order(users, days)
            starts = pairs.run_starts(users[order], days[order])
            self._of_entry = np.empty(len(order), np.intp)
            self._of_entry[order] = np.cumsum(starts) - 1
            self._users, self._days, self.sizes = (
                users[order[starts]],
                days[order[starts]],
                np.bincount(self._of_entry),
            )
            self.count = len(self.sizes)
        self._values, self._sums = np.zeros(self.count, np.float32), np.zeros(self.count)
        self._precision = 20.0
        self._variances: list[float] = []

    def of_entries(self) -> NDArray[np.float32]:
        return self._values[self._of_entry]

    def draw(self, errors: NDArray[np.float32], noise_precision: float, rng: np.random.Generator) -> None:
        """Draw the day biases, and bring `errors` up to date."""
        if self.count:
            errors += self.of_entries()
            precisions = self._precision + noise_precision * self.sizes
            means = noise_precision * np.bincount(self._of_entry, errors) / precisions
            self._values = (means + rng.standard_normal(self.count) / np.sqrt(precisions)).astype(np.float32)
            self._precision = float(
                draw_precision(np.square(self._values, dtype=np.float64).sum(), self.count, rng)
            )
            errors -= self.of_entries()

    def keep(self) -> None:
        self._sums += self._values
        self._variances.append(1 / self._precision if self.count else 0.0)

    def variance(self) -> float:
        return float(np.mean(self._variances))

    def summary(self, unit: float) -> SparseRows | None:
        """Users by days, on the ratings' own scale."""
        if not self.count:
            return None
        row_start = self._users.searchsorted(np.arange(self._n_users + 1)).astype(np.int64)
        return SparseRows(
            row_start, self._days, (unit * self._sums / len(self._variances)).astype(np.float32), _ALL_DAYS
        )


_FIRST_DAY, _ALL_DAYS = -110_000, 220_000  # around 1970, wider than any time that can be read


def _days(times: NDArray[np.int64]) -> NDArray[np.int32]:
    return (times // DAY - _FIRST_DAY).astype(np.int32)


@dataclass(frozen=True, eq=False)
class BayesianFit(FactorFit):
    """The vectors are posterior means. Variances are for ratings of spread 1, with the bias last."""

    tag = "bayes-mf"

    rates = True

    user_variances: NDArray[np.float32]
    item_variances: NDArray[np.float32]
    mean: float
    unit: float
    noise_variance: float
    user_prior: Prior
    item_prior: Prior
    day_biases: SparseRows | None
    day_counts: NDArray[np.float32]
    mood_variance: float

    @functools.cached_property
    def _blur_units(self) -> NDArray[np.float32]:
        """For each factor, a unit in which all are equally uncertain, so that one penalty suits them."""
        variances = self.item_variances[:, :-1].mean(axis=0, where=self.items.known[:, None]) + np.float32(
            1e-12
        )
        return np.sqrt(variances / variances.mean())

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        """The posterior mean given the items, whose own uncertainty holds the vector back a little."""
        histories = histories.where(self.items.known[histories.events.columns])
        ratings, width, root = histories.events, self.items.width, np.float32(self.unit**0.5)
        prior = self.user_prior.means(ratings, histories.times, features)
        prior_users = Vectors.of(prior[:, :-1] * root, self.mean + self.unit * prior[:, -1])
        expected = Products(prior_users, np.arange(len(ratings), dtype=np.int32), self.items).at(
            ratings.entry_rows(), ratings.columns
        )
        surprises, fixed, used = alternating.in_use(
            ratings.with_values((ratings.values - expected) / self.unit), self.items.factors, width + 1
        )
        units = self._blur_units
        fixed[:, :width] /= root * units
        fixed[:, width] = 1
        blur = (self.item_variances[used, :-1] / units**2).mean(axis=1)[surprises.columns]
        moves = padded_zeros(len(ratings), width + 1)
        alternating.solve(
            *(
                surprises,
                fixed,
                moves,
                RATING_TERMS,
                surprises.with_values(blur).row_sums().astype(np.float32),
            ),
            diagonal=(self.noise_variance + self.mood_variance)
            * self.user_prior.precisions
            / np.append(units**2, 1),
            spread=np.square(fixed[:, : width + 1]).sum(axis=0) / max(len(fixed), 1),
            penalised=width,
            steps=alternating.exact_steps(width),
        )
        factors, offsets = (
            prior_users.factors + moves[:, :width] * (root / units),
            prior_users.offsets + self.unit * moves[:, width],
        )
        return Vectors.of(factors, offsets, _has_any(ratings, features))

    def fold_in_items(self, update: Update, new: NDArray[np.int32]) -> Vectors:
        """The prior mean, from who rated the item and from its features; and the bias of any ratings."""
        ratings, side = (
            of_items(update.histories.events, new),
            None if update.context.items is None else update.context.items.take(new),
        )
        prior, biases = self.item_prior.means(ratings, None, side), update.biases
        assert biases is not None
        offsets = np.where(ratings.row_counts > 0, biases.items.offsets[new], self.unit * prior[:, -1])
        return Vectors.of(prior[:, :-1] * self.unit**0.5, offsets, _has_any(ratings, side))

    def grown(self, update: Update) -> Self:
        users, items = update.users, update.items
        day_biases = (
            None
            if self.day_biases is None
            else (users.of_rows(self.day_biases), users.of_rows(self.day_biases.with_values(self.day_counts)))
        )
        return replace(
            super().grown(update),
            user_variances=users.of_array(self.user_variances, 1 / self.user_prior.precisions),
            item_variances=items.of_array(self.item_variances, 1 / self.item_prior.precisions),
            user_prior=replace(self.user_prior, of_entries=items.of_array(self.user_prior.of_entries)),
            item_prior=replace(self.item_prior, of_entries=users.of_array(self.item_prior.of_entries)),
            day_biases=None if day_biases is None else day_biases[0],
            day_counts=self.day_counts if day_biases is None else day_biases[1].values,
        )

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        values = super().predict(users, items, times).values
        variances = np.full(len(items), self.noise_variance + self.mood_variance, np.float32)
        if self.day_biases is not None and times is not None:
            day_biases = self.day_biases.at(users.rows, _days(times))
            values += day_biases
            ratings_that_day = self.day_biases.with_values(self.day_counts).at(users.rows, _days(times))
            variances -= self.mood_variance * (
                1 - 1 / (1 + ratings_that_day * self.mood_variance / self.noise_variance)
            )
        for start, stop in parallel.spans(len(items), 20_000):
            user, item = users.rows[start:stop], items[start:stop]
            own, its = self.user_variances[user], self.item_variances[item]
            taste, traits = (
                np.square(side.factors[rows]) / self.unit
                for side, rows in ((self.users, user), (self.items, item))
            )
            variances[start:stop] += (
                own[:, -1]
                + its[:, -1]
                + (own[:, :-1] * (traits + its[:, :-1]) + its[:, :-1] * taste).sum(axis=1)
            )
        return Predictions(
            values, np.where(np.isnan(values), np.float32(np.nan), np.float32(self.unit) * np.sqrt(variances))
        )

    def validate(self, n_users: int, n_items: int) -> bool:
        width = self.items.width + 1
        return (
            super().validate(n_users, n_items)
            and (self.user_variances.shape, self.item_variances.shape) == ((n_users, width), (n_items, width))
            and self.day_counts.shape == ((0,) if self.day_biases is None else self.day_biases.values.shape)
            and self.item_prior.validate(n_users, width)
            and self.user_prior.validate(n_items, width)
            and (self.day_biases is None or self.day_biases.has_shape(n_users, _ALL_DAYS))
        )
