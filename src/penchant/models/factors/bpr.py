"""Bayesian personalised ranking: factors that put each liked item above the others.

Climbs Σ weight × ln σ(θ·x_liked + b_liked − θ·x_other − b_other) over liked pairs and sampled other items.
Each step also shrinks the vectors that it moves, by `regularization`.

Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback" (2009). Taking the hardest of
several `negatives` follows Zhang et al., "Optimizing Top-N Collaborative Filtering via Dynamic Negative
Item Sampling" (2013).
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.pairs import pair_order
from penchant.data.sparse import SparseRows, count_each, starts_of
from penchant.kernels.bpr import descend_pairs
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import FactorFit, Factors, factor_bytes, require_finite
from penchant.models.factors.alternating import random_factors
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import EventWeighting, RankingModel
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count, NonNegative
from penchant.scoring.dense import Vectors

Pairs = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]
Cell = tuple[Any, ...]
"""The first seven arguments of `descend_pairs`."""

_PAIRS_PER_CELL = 20_000
_HURRY = 3

_ITEMS_PER_NEGATIVE = 20


@dataclass(frozen=True, kw_only=True)
class BPR(RankingModel):
    """Factors trained to order pairs of items."""

    name = "bpr"
    search_priority = 10

    factors: Factors = 64
    iterations: Annotated[Count, Meta(description="Passes over the liked pairs.")] = 60
    learning_rate: Annotated[float, Meta(gt=0, description="The first step. It falls to 0.")] = 0.1
    regularization: Annotated[NonNegative, Meta(description="The shrinking at each step.")] = 0.025
    negatives: Annotated[
        int, Meta(ge=1, le=1_000, description="Each step takes the best-scoring of this many other items.")
    ] = 6

    def memory(self, histories: Histories) -> int:
        return 2 * factor_bytes(histories, self.factors)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return super().search_space(space) | {
            "factors": space.step("factors", [32, 64, 128, 192]),
            "learning_rate": space.scale("learning_rate", 0.03, 0.2),
            "regularization": space.scale("regularization", 0.005, 0.08),
            "negatives": space.step("negatives", [1, 3, 6, 12]),
        }

    def fit(self, histories: Histories, context: FitContext) -> PairwiseFit:
        event_weighting, rng = self.event_weighting(histories), np.random.default_rng(context.seed)
        likes = event_weighting.likes(histories)
        unit = float(likes.values.mean(dtype=np.float64)) if len(likes.values) else 1.0
        grid = _Grid.of(_relative(likes, unit), rng)
        users = padded_zeros(len(likes), self.factors)
        items = random_factors(len(grid.item_order), self.factors, 0.05, rng)
        biases = np.zeros(len(items), np.float32)
        if context.warm(1, items, self.factors, order=grid.item_order) and context.start:
            biases[:] = context.start[1].offsets[grid.item_order]
            context.warm(0, users, self.factors, order=grid.user_order)
        # In a tiny catalogue, the best of many draws is always the item that the user would like next.
        negatives = min(self.negatives, 1 + len(items) // _ITEMS_PER_NEGATIVE)
        descent = Descent(self.iterations, self.learning_rate, min(self.regularization, 1e15), negatives)
        for epoch in progress.steps("Fitting bpr", self.iterations):
            for cells in grid.schedule(rng):
                descent.step(epoch, cells, grid.pairs, users, items, biases, move_items=True)
        require_finite(users, items, biases, fix="Lower learning_rate, or raise regularization.")
        item_factors, offsets = (
            np.zeros((likes.n_columns, self.factors), np.float32),
            np.zeros(likes.n_columns),
        )
        item_factors[grid.item_order], offsets[grid.item_order] = items[:, : self.factors], biases
        fitted = PairwiseFit(
            Vectors.of(users[:0]),
            Vectors.of(item_factors, offsets, likes.column_counts > 0),
            event_weighting,
            unit,
            descent.hurried(),
        )
        # Users are fitted anew to the final items, as a visitor is, so that one history has one vector.
        return replace(fitted, users=fitted.fold_in(histories))


@dataclass(frozen=True)
class Descent:
    iterations: int
    learning_rate: float
    regularization: float
    negatives: int

    def hurried(self) -> Descent:
        """About as far, in fewer and longer steps."""
        passes = -(-self.iterations // _HURRY)
        return replace(self, iterations=passes, learning_rate=self.learning_rate * self.iterations / passes)

    def step(
        self,
        epoch: int,
        cells: list[Cell],
        pairs: Pairs,
        users: Matrix,
        items: Matrix,
        biases: NDArray[np.float32],
        move_items: bool,
    ) -> None:
        rate = self.learning_rate * (1 - epoch / self.iterations)
        keep = 1 / (1 + rate * self.regularization)

        def descend(cell: tuple[int, int, int, int, int, int, int]) -> None:
            descend_pairs(
                *cell,
                *pairs,
                self.negatives,
                rate,
                keep,
                move_items,
                users,
                items,
                biases,
                np.zeros(len(items), np.uint8),
            )

        parallel.run(descend, [(cell,) for cell in cells])


def _relative(likes: SparseRows, unit: float) -> SparseRows:
    """Weights with a mean of 1, and none so large that its step would overshoot."""
    return (
        likes
        if likes.is_binary and unit == 1
        else likes.with_values(np.minimum(likes.values / np.float32(unit), 5))
    )


@dataclass(frozen=True, eq=False)
class _Grid:
    """Users in some bands, and items in twice as many.

    At any moment each user band has one item band to like and another to draw from, all different. So no
    two threads share a vector, and the seed fixes the result for any number of threads.
    """

    size: int
    starts: list[int]
    pairs: Pairs
    """In shuffled numbers, so that each band's vectors are side by side."""
    user_order: NDArray[np.int32]
    item_order: NDArray[np.int32]
    edges: list[int]
    """Where each item band starts."""

    @classmethod
    def of(cls, likes: SparseRows, rng: np.random.Generator) -> _Grid:
        item_order = rng.permutation(np.flatnonzero(likes.column_counts)).astype(np.int32)
        size = 2 * int(min(np.sqrt(len(likes.values) / _PAIRS_PER_CELL / 8), len(item_order) / 256, 8)) or 1
        bands = 2 * size if size > 1 else 1  # one thread needs no bands
        edges = np.arange(bands + 1) * len(item_order) // bands
        user_numbers, item_numbers = (
            rng.permutation(len(likes)).astype(np.int32),
            np.zeros(likes.n_columns, np.int32),
        )
        item_numbers[item_order] = np.arange(len(item_order))
        user_cells = (user_numbers.astype(np.int64) * size // len(likes) * bands).astype(np.int32)
        item_cells = (edges.searchsorted(item_numbers, side="right") - 1).astype(np.int32)
        users, cells = (np.repeat(values, likes.row_counts) for values in (user_numbers, user_cells))
        cells += item_cells[likes.columns]
        order = pair_order(cells, users)
        pairs = (users[order], item_numbers[likes.columns[order]], likes.values[order])
        return cls(
            size,
            starts_of(count_each(cells, size * bands)).tolist(),
            pairs,
            np.argsort(user_numbers).astype(np.int32),
            item_order,
            edges.tolist(),
        )

    def schedule(self, rng: np.random.Generator) -> Iterator[list[Cell]]:
        """For each moment of an epoch, the cells that run together."""
        bands = len(self.edges) - 1
        for shift in rng.permutation(bands):
            liked = (np.arange(self.size) + shift) % bands
            drawn, counter = rng.permutation((liked + self.size) % bands), int(rng.integers(2**50))
            yield [
                (
                    *self._span(row * bands + one),
                    *self._span(row * bands + other),
                    *self.edges[other : other + 2],
                    counter,
                )
                for row, (one, other) in enumerate(zip(liked, drawn, strict=True))
            ]

    def _span(self, cell: int) -> list[int]:
        return self.starts[cell : cell + 2]


@dataclass(frozen=True, eq=False)
class PairwiseFit(FactorFit):
    tag = "bpr"

    event_weighting: EventWeighting
    unit: float
    descent: Descent

    def grown(self, update: Update) -> Self:
        return replace(super().grown(update), event_weighting=self.event_weighting.as_of(update.histories))

    @functools.cached_property
    def _known_items(self) -> tuple[NDArray[np.int32], Matrix, NDArray[np.float32]]:
        """Each item's number among the known ones, and their factors and biases."""
        known = self.items.known
        return (
            np.cumsum(known, dtype=np.int32) - 1,
            padded(self.items.factors[known]),
            self.items.offsets[known],
        )

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        """The same steps as in training, with the items held still."""
        likes = self.event_weighting.likes(histories)
        likes = _relative(likes.where(self.items.known[likes.columns]), self.unit)
        (numbers, items, biases), users = self._known_items, padded_zeros(len(likes), self.items.width)
        pairs = (likes.entry_rows(), numbers[likes.columns], likes.values)
        spans = [
            tuple(likes.row_start[list(rows)])
            for rows in parallel.row_spans(likes.row_start, _PAIRS_PER_CELL)
        ]
        for epoch in range(self.descent.iterations):
            cells = [(*span, *span, 0, len(items), epoch << 32) for span in spans]
            self.descent.step(epoch, cells, pairs, users, items, biases, move_items=False)
        return Vectors.of(users[:, : self.items.width], known=likes.row_counts > 0)
