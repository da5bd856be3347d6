"""Graph filtering: a history, smoothed over the graph of users and items. Nothing is trained.

With R the likes, D the degrees, A = D_user^(−½) R D_item^(−½) and G = AᵀA, a history r scores

    r D_item^(−popularity) (h(G) + low_pass × V Vᵀ) D_item^popularity

V holds G's leading eigenvectors. h is a polynomial of some `order` that follows
μ (1 + sharpening) / (1 + sharpening × μ) on G's eigenvalues μ, which lie between 0 and 1. With no
sharpening h(G) = G, as in GF-CF. More lifts the fine structure, as BSPM and ChebyCF do. G is applied
through A, so no item × item matrix exists, and each query costs 2 × order passes over the likes.

Shen et al., "How Powerful is Graph Convolution for Recommendation?" (2021); Choi et al., "Blurring-Sharpening
Process Models" (2023); Kim et al., "Graph Spectral Filtering with Chebyshev Interpolation" (2025).
"""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Fitted, Queries
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import factor_bytes
from penchant.models.search_space import SearchSpace
from penchant.models.spectral import Gram
from penchant.models.weighting import EventWeighting, RankingModel
from penchant.runtime import parallel, progress
from penchant.runtime.options import NonNegative
from penchant.scoring.attribution import Attributions, Explanation, ListedItems
from penchant.scoring.blocks import Blocks

_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
class GraphFilter(RankingModel):
    """A history smoothed over the graph of users and items."""

    name = "graph"
    search_priority = 6

    sharpening: Annotated[
        float, Meta(ge=0, le=1_000, description="How much fine structure counts beside broad taste.")
    ] = 3.0
    order: Annotated[
        int,
        Meta(ge=1, le=32, description="The degree of the polynomial. Each costs two passes over the data."),
    ] = 3
    popularity: Annotated[
        float, Meta(ge=-1, le=1, description="The power of its degree that lifts an item.")
    ] = 0.4
    low_pass: Annotated[NonNegative, Meta(description="The weight of the leading eigenvectors.")] = 0.4
    factors: Annotated[
        Annotated[int, Meta(ge=0, le=4_096)] | None,
        Meta(description="How many eigenvectors. By default it follows the size of the data."),
    ] = None

    def _factors(self, histories: Histories) -> int:
        usual = min(histories.n_users, histories.n_items, 25_600) // 100
        return 0 if not self.low_pass else usual if self.factors is None else self.factors

    def memory(self, histories: Histories) -> int:
        return 6 * factor_bytes(histories, self._factors(histories) + BLOCK)

    def operations(self, histories: Histories) -> float:
        return histories.n_users * len(histories.likes.values) * self.order / 4

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        usual = replace(self, factors=None, low_pass=1)._factors(space.histories)
        return super().search_space(space) | {
            "sharpening": space.scale("sharpening", 0.5, 40),
            "popularity": space.between("popularity", 0.15, 0.65),
            "low_pass": space.scale("low_pass", 0.05, 1.2),
            "factors": space.step("factors", [usual // 2, usual, 2 * usual]),
        }

    def fit(self, histories: Histories, context: FitContext) -> GraphFit:
        event_weighting = self.event_weighting(histories)
        graph, lift = self._graph(event_weighting.likes(histories))
        vectors = np.zeros((graph.n_columns, 0), np.float32)
        if count := self._factors(histories):
            with progress.task("Fitting graph"):
                rng, key = np.random.default_rng(context.seed), (self.name, event_weighting, count)
                vectors = context.once(key, lambda: Gram(graph).leading(count, rng, _ROUNDS)[0])
        return GraphFit(
            graph, self._coefficients(), vectors * np.float32(self.low_pass**0.5), lift, event_weighting
        )

    def update(self, fitted: Fitted, update: Update) -> Fitted:
        """The graph takes in every new event, and the eigenvectors stay."""
        assert isinstance(fitted, GraphFit)
        event_weighting = fitted.event_weighting.as_of(update.histories)
        graph, lift = self._graph(event_weighting.likes(update.histories))
        return GraphFit(
            graph,
            fitted.coefficients,
            update.items.of_array(fitted.smooth).astype(np.float32),
            lift,
            event_weighting,
        )

    def _graph(self, likes: SparseRows) -> tuple[SparseRows, NDArray[np.float32]]:
        """A, and D_item^popularity."""
        degrees = likes.column_sums()
        return likes.scaled(_power(likes.row_sums(), -0.5), _power(degrees, -0.5)), _power(
            degrees, self.popularity
        ).astype(np.float32)

    def _coefficients(self) -> NDArray[Any]:
        """Chebyshev's, on 2μ − 1, through the points that include both ends, so that h(0) = 0."""
        order = self.order if self.sharpening else 1
        points = np.polynomial.chebyshev.chebpts2(order + 1)
        eigenvalues = (points + 1) / 2
        return np.polynomial.chebyshev.chebfit(
            points, eigenvalues * (1 + self.sharpening) / (1 + self.sharpening * eigenvalues), order
        )


def _power(degrees: NDArray[np.floating], power: float) -> NDArray[np.floating]:
    return np.power(degrees, power, out=np.zeros_like(degrees), where=degrees > 0)


@dataclass(frozen=True, eq=False)
class GraphFit(Fitted):
    tag = "graph"
    explains_in_bulk = True

    graph: SparseRows
    coefficients: NDArray[np.float64]
    smooth: NDArray[np.float32]
    """V, times the root of `low_pass`."""
    lift: NDArray[np.float32]
    event_weighting: EventWeighting

    @functools.cached_property
    def _gram(self) -> Gram:
        return Gram(self.graph)

    @functools.cached_property
    def _drop(self) -> NDArray[np.floating]:
        return _power(self.lift, -1)

    def _filtered(self, signals: SparseRows) -> Matrix:
        """(h(G) + V Vᵀ) times up to BLOCK rows, as columns. One row gives one column, and more give BLOCK."""
        is_one = len(signals) == 1
        block = np.zeros((len(self.lift), 1), np.float32) if is_one else padded_zeros(len(self.lift), BLOCK)
        block[signals.columns, signals.entry_rows()] = signals.values
        if is_one:
            filtered = self._gram.chebyshev_of_one(self.coefficients, block[:, 0])
        else:
            filtered = self._gram.chebyshev(self.coefficients, block)
        if self.smooth.size:
            touched = np.unique(signals.columns)
            filtered[:, : len(signals)] += self.smooth @ (
                self.smooth[touched].T @ block[touched, : len(signals)]
            )
        return filtered

    def _scores(self, likes: SparseRows) -> Blocks:
        signals = likes.scaled(columns=self._drop)

        def compute(positions: NDArray[np.int32]) -> Matrix:
            filtered = self._filtered(signals.take(positions))
            filtered *= self.lift[:, None]
            return filtered

        def of_item(item: int) -> NDArray[np.float32]:
            column = self._filtered(SparseRows.one_each(np.array([item], np.int32), len(self.lift)))[
                :, 0
            ]  # the filter is symmetric
            return (signals.scaled(columns=column).row_sums() * self.lift[item]).astype(np.float32)

        return Blocks(compute, of_item)

    def score(self, queries: Queries) -> Blocks:
        return self._scores(self.event_weighting.of_queries(queries)[0])

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """The filter is symmetric, so a listed item's own filtered signal holds every item's effect on it."""
        signals = self.event_weighting.of_queries(queries)[0].scaled(columns=self._drop)
        attributions, (positions, places) = Attributions.zeros(signals, listed), np.nonzero(listed >= 0)
        items, numbers = np.unique(listed[positions, places], return_inverse=True)

        def fill(start: int, stop: int) -> None:
            effects = self._filtered(SparseRows.one_each(items[start:stop], len(self.lift)))
            mine = np.flatnonzero((numbers >= start) & (numbers < stop))
            row_start, entries = signals.positions(positions[mine].astype(np.int32))
            each = np.repeat(mine, np.diff(row_start))
            effect = (
                effects[signals.columns[entries], numbers[each] - start] * self.lift[items[numbers[each]]]
            )
            attributions.amounts[entries, places[each]] = signals.values[entries] * effect

        parallel.run(fill, parallel.spans(len(items), BLOCK))
        return Explanation((attributions,))

    def similar(self, items: NDArray[np.int32]) -> Blocks:
        return self._scores(SparseRows.one_each(items, len(self.lift)))

    def validate(self, n_users: int, n_items: int) -> bool:
        shapes = (self.lift.shape, self.smooth.shape[:-1], self.coefficients.ndim, self.coefficients.size > 1)
        return self.graph.has_shape(n_users, n_items) and shapes == ((n_items,), (n_items,), 1, True)
