"""Sequence: a ridge regression from the last items of a history to the next one.

Each prefix of a history is a row x, in which an item that is d steps back counts (1 + d)^−training_decay,
and its next step is a row y. With G = Σ x xᵀ and F = Σ x yᵀ, the moments are C = F + reverse × (Fᵀ + K),
where K counts the pairs within a step. Item j is regressed on the `neighbors` items S with the largest
C[i, j] / √p_i:

    B[S, j] = (G[S, S] + diag(λ p^penalty_scaling))⁻¹ C[S, j] / p_j^popularity_damping

where p = (an item's events + 5) / 20. Rare items then borrow the rows of B of the items nearest to them,
and each item's weight on itself rises or falls with how often people repeat items. A score is x B.

Park et al., "Temporal Linear Item-Item Model for Sequential Recommendation" (2025), solve such a regression
densely. This one needs memory only for the items that occur near one another.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
lazy import scipy.sparse

from penchant.data.histories import Histories
from penchant.data.pairs import pair_order
from penchant.data.sparse import SparseRows, starts_of
from penchant.models.base import Fitted, Queries
from penchant.models.context import FitContext, Update
from penchant.models.neighbours.local_ridge import local_ridge
from penchant.models.neighbours.outliers import outliers
from penchant.models.search_space import SearchSpace
from penchant.models.sequential.windows import (
    EventStream,
    PairWeights,
    Power,
    Reverse,
    SequentialModel,
    StepWeighting,
    Window,
)
from penchant.runtime.options import NonNegative
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.sparse import SparseProducts

GRAM_ENTRIES = 2_000
"""Each row of G keeps this many of its largest entries."""
LENDERS = 10
"""How many of its nearest items a rare item borrows from."""
BORROWED = 50
"""How many of the largest borrowed weights it keeps."""

_FEW_EVENTS = 20
_MIN_PENALTY = 1e-3  # of each diagonal entry, which keeps a singular system solvable in float32


@dataclass(frozen=True, kw_only=True)
class Sequence(SequentialModel):
    """What comes next after the last few items."""

    name = "sequence"
    search_priority = 3
    memory_advice = "Use fewer neighbors, or a shorter window."

    window: Window = 30
    training_decay: Annotated[
        Power, Meta(description="The same power, for the prefixes that it learns from.")
    ] = 1.0
    reverse: Reverse = 0.5
    neighbors: Annotated[
        int, Meta(ge=1, le=2_000, description="How many items each one is predicted from.")
    ] = 100
    regularization: Annotated[NonNegative, Meta(description="λ, for an item with 15 events.")] = 400.0
    penalty_scaling: Annotated[
        float, Meta(ge=0, le=1, description="Scales each item's λ by its popularity to this power.")
    ] = 0.5
    popularity_damping: Annotated[
        float, Meta(ge=0, le=1, description="Divides each item's score by its popularity to this power.")
    ] = 0.2
    smoothing: Annotated[
        float, Meta(ge=0, le=100, description="How much a rare item borrows from the items nearest to it.")
    ] = 1.0
    repeat_weight: Annotated[
        float, Meta(ge=0, le=100, description="Lifts the history's own items, as far as people repeat items.")
    ] = 12.0

    def memory(self, histories: Histories) -> int:
        events, n_items = len(histories.events.values), histories.n_items
        pairs = min(events * self.window, n_items * min(n_items, GRAM_ENTRIES))
        return 64 * events + 16 * pairs + 40 * min(pairs, n_items * (self.neighbors + BORROWED))

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options = super().search_space(space) | {
            "training_decay": space.between("training_decay", 0, 2),
            "reverse": space.between("reverse", 0, 0.9),
            "neighbors": space.step("neighbors", [50, 100, 200, 300]),
            "regularization": space.scale("regularization", 30, 5_000),
            "penalty_scaling": space.between("penalty_scaling", 0, 1),
            "popularity_damping": space.between("popularity_damping", 0, 0.5),
            "smoothing": space.step("smoothing", [0, 0.5, 1, 2, 4, 8, 16]),
        }
        has_repeats = _repeat_share(space.histories) > 0
        return options | ({"repeat_weight": space.scale("repeat_weight", 3, 50)} if has_repeats else {})

    def fit(self, histories: Histories, context: FitContext) -> SequenceFit:
        weighting = self.step_weighting(histories, self.window)
        if histories.baskets is not None:  # a basket of n items costs n² steps
            counts = histories.events.row_counts
            histories = histories.where(np.repeat(~outliers(counts), counts))
        sequences, weights = weighting.weighted(histories)
        events = SparseRows(sequences.row_start, sequences.items, weights, histories.n_items)
        stream, by_item = EventStream.of(events, sequences.steps, self.window), _events_by_item(events)
        popularity = ((events.column_counts + 5) / _FEW_EVENTS).astype(np.float32)
        by_step, scales = np.arange(1.0, self.window + 1) ** -self.training_decay, popularity**-0.5

        moments = stream.sums(
            by_item, PairWeights.by_distance(by_step, 1, self.reverse), self.neighbors, scales
        )
        solved = self._solved(stream.sums(by_item, _gram_weights(by_step), GRAM_ENTRIES), moments, popularity)
        following = solved.scaled(rows=popularity**-self.popularity_damping).transposed()
        total = following.to_scipy()
        if self.smoothing:
            nearest = stream.sums(by_item, PairWeights.by_distance(by_step, 1, 1), LENDERS, scales)
            total = total + self._borrowed(nearest.scaled(columns=scales), following, events).to_scipy()
        lift = self.repeat_weight * _repeat_share(sequences.histories) - 1
        total = total + scipy.sparse.diags_array(lift * total.max(axis=1).toarray().clip(0))
        return SequenceFit(SparseRows.from_scipy(total.tocsr()), weighting)

    def _solved(self, gram: SparseRows, moments: SparseRows, popularity: NDArray[np.float32]) -> SparseRows:
        diagonal = gram.to_scipy().diagonal()
        penalties = min(self.regularization, 1e12) * popularity**self.penalty_scaling
        return local_ridge(gram, diagonal + np.maximum(penalties, _MIN_PENALTY * (diagonal + 1)), moments)

    def _borrowed(self, nearest: SparseRows, following: SparseRows, events: SparseRows) -> SparseRows:
        rarity = _FEW_EVENTS / (_FEW_EVENTS + events.column_counts)
        lenders = nearest.scaled(rows=self.smoothing * rarity / nearest.row_sums().clip(1e-30))
        return SparseProducts(lenders, np.arange(len(lenders), dtype=np.int32), following).pruned(BORROWED)


def _events_by_item(events: SparseRows) -> SparseRows:
    order = pair_order(events.columns, np.zeros_like(events.columns)).astype(np.int32, copy=False)
    return SparseRows(starts_of(events.column_counts), order, events.values[order], len(order))


def _gram_weights(by_step: NDArray[np.float64]) -> PairWeights:
    """Two events d steps apart share a prefix for each of the r steps after the later one, in the window."""
    window = len(by_step)
    table = np.zeros((window, window + 1))
    for distance in range(window):
        table[distance, 1:] = np.cumsum(by_step * np.append(by_step[distance:], np.zeros(distance)))
    return PairWeights(table, table, table[0])


def _repeat_share(histories: Histories) -> float:
    return (
        1 - len(histories.matrix().values) / len(histories.events.values)
        if len(histories.events.values)
        else 0
    )


@dataclass(frozen=True, eq=False)
class SequenceFit(Fitted):
    tag = "sequence"

    weights: SparseRows
    """Row i is what a last item i adds to each item's score."""
    step_weighting: StepWeighting

    def score(self, queries: Queries) -> SparseProducts:
        recent = self.step_weighting.of_queries(queries.own_histories())[1]
        return SparseProducts(recent, np.arange(len(queries), dtype=np.int32), self.weights)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        return self.score(queries).explained(listed)

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        return SparseProducts(
            SparseRows.one_each(items, len(self.weights)), np.arange(len(items), dtype=np.int32), self.weights
        )

    def updated(self, update: Update) -> SequenceFit:
        """The weights stay. Scores follow the new histories all the same."""
        weights = update.items.of_rows(update.items.of_columns(self.weights))
        return replace(self, weights=weights, step_weighting=self.step_weighting.as_of(update.histories))

    def validate(self, n_users: int, n_items: int) -> bool:
        return self.weights.has_shape(n_items, n_items)
