"""Session neighbours: what came next in the sessions most like this one.

A query is a row x of its last items, in which one that is d steps back counts (1 + d)^−decay. Its
similarity to a session s of n_s distinct items is Σ x_i × idf_i × s_i / √n_s, over the latest `sample`
sessions that hold each item. In each of the nearest `neighbors`, the anchor is the item that the query had
most recently. An item d steps after the anchor gets the similarity times d^−distance_decay. One before it
gets `reverse` times that.

Ludewig and Jannach, "Evaluation of Session-based Recommendation Algorithms" (2018), weight the query so.
The anchor is that of Garg et al., "Sequence and Time Aware Neighborhood for Session-based Recommendations"
(2019).
"""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.durations import nanoseconds
from penchant.data.histories import Histories
from penchant.data.sequences import Sequences
from penchant.data.sparse import SparseRows
from penchant.kernels.windows import find_anchors
from penchant.models.base import Fitted, Queries
from penchant.models.context import FitContext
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
from penchant.runtime import parallel
from penchant.runtime.options import Count
from penchant.scoring.attribution import Attributions, Explanation, ListedItems
from penchant.scoring.sparse import SparseProducts

MAX_VOTES = 200
"""How many items one neighbour votes for, at most."""

_LAST_STEP_WEIGHT = 0.5
_QUERIES_PER_CHUNK = 1_024


@dataclass(frozen=True, kw_only=True)
class SessionKNN(SequentialModel):
    """What came next in the most similar sessions."""

    name = "session-knn"
    search_priority = 8

    neighbors: Annotated[int, Meta(ge=1, le=5_000, description="How many sessions vote.")] = 200
    sample: Annotated[Count, Meta(description="How many of its latest sessions each item is found in.")] = (
        1_000
    )
    window: Window = 10
    distance_decay: Annotated[Power, Meta(description="A vote counts its distance to minus this power.")] = (
        0.5
    )
    reverse: Reverse = 0.6
    session_gap: Annotated[
        str | float | None,
        Meta(
            description='The pause that ends a session where there are no session ids: "30m", or days. '
            "Auto is 30m, unless most events would then be alone. None makes each history one session."
        ),
    ] = "auto"

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options = super().search_space(space) | {
            "neighbors": space.step("neighbors", [50, 100, 200, 400, 800]),
            "distance_decay": space.between("distance_decay", 0, 1.5),
            "reverse": space.between("reverse", 0, 0.9),
        }
        is_cut = space.histories.sessions is None and space.histories.times is not None
        return options | (
            {"session_gap": space.step("session_gap", ["30m", "1d", "30d", None])} if is_cut else {}
        )

    def fit(self, histories: Histories, context: FitContext) -> SessionNeighboursFit:
        weighting = self.step_weighting(histories, self.window)
        sequences, weights = weighting.weighted(histories)
        row_start = np.append(np.flatnonzero(self._starts_session(sequences)), len(weights))
        sessions = SparseRows(row_start, sequences.items, weights, histories.n_items)
        ends = np.arange(len(sessions)) if sequences.times is None else sequences.times[row_start[1:] - 1]
        useful = np.flatnonzero(sessions.row_counts > 1)
        latest_first = useful[np.argsort(ends[useful], kind="stable")[::-1]].astype(np.int32)
        steps = sequences.steps[sessions.positions(latest_first)[1]]
        votes = (self.neighbors, self.sample, self.distance_decay, self.reverse)
        return SessionNeighboursFit(sessions.take(latest_first), steps, weighting, *votes)

    def _starts_session(self, sequences: Sequences) -> NDArray[np.bool_]:
        if self.session_gap is None:
            return sequences.starts_history()
        if self.session_gap != "auto":
            return sequences.starts_session(nanoseconds(self.session_gap, "session_gap"))
        starts = sequences.starts_session()
        is_alone = starts & np.append(starts[1:], True)
        are_mostly_alone = sequences.histories.sessions is None and 2 * is_alone.sum() > len(starts)
        return sequences.starts_history() if are_mostly_alone else starts


@dataclass(frozen=True, eq=False)
class SessionNeighboursFit(Fitted):
    tag = "session-knn"

    sessions: SparseRows
    """The latest first, each with its items in order."""
    steps: NDArray[np.int32]
    step_weighting: StepWeighting
    neighbors: int
    sample: int
    distance_decay: float
    reverse: float

    @functools.cached_property
    def _stream(self) -> EventStream:
        starts_step = np.diff(self.steps, prepend=np.int32(-1)) != 0
        return EventStream.of(
            self.sessions, np.cumsum(starts_step, dtype=np.int32), self.step_weighting.window
        )

    @functools.cached_property
    def _index(self) -> SparseRows:
        """Items by sessions: what having the item adds to the similarity with each."""
        # The shortest sessions are the most similar, and would crowd out those that show what comes next.
        is_last = self._stream.steps_left == 0
        by_item = self.sessions.with_values(
            self.sessions.values * np.where(is_last, _LAST_STEP_WEIGHT, 1)
        ).transposed()
        is_first = np.diff(by_item.pair_keys(), prepend=-1) != 0
        strongest = (
            np.maximum.reduceat(by_item.values, np.flatnonzero(is_first))
            if is_first.any()
            else by_item.values
        )
        by_item = by_item.where(is_first).with_values(strongest)
        idf = np.log1p(len(self.sessions) / by_item.row_counts.clip(1))
        by_item = by_item.scaled(idf, by_item.column_counts.clip(1) ** -0.5)
        places = np.arange(len(by_item.columns)) - np.repeat(by_item.row_start[:-1], by_item.row_counts)
        return by_item.where(places < self.sample)

    @functools.cached_property
    def _vote_weights(self) -> PairWeights:
        by_step = np.arange(1.0, self.step_weighting.window + 1) ** -self.distance_decay
        return PairWeights.by_distance(by_step, self.reverse, 1, own=self.reverse)

    def _anchors(self, recent: SparseRows, in_order: SparseRows) -> SparseRows:
        """Each query's anchor events, with their sessions' similarities."""
        if not len(self.sessions):
            return SparseRows.empty(len(recent), 0)
        each = np.arange(len(recent), dtype=np.int32)
        nearest = SparseProducts(recent, each, self._index).pruned(self.neighbors)
        anchors = np.empty_like(nearest.columns)

        def find(start: int, stop: int) -> None:
            arrays = (*in_order.arrays[:2], *nearest.arrays[:2], *self.sessions.arrays[:2])
            find_anchors(start, stop, *arrays, anchors, np.zeros(recent.n_columns, np.int32))

        parallel.run(find, parallel.spans(len(recent), _QUERIES_PER_CHUNK))
        return SparseRows(nearest.row_start, anchors, nearest.values, len(self.steps))

    def _of_queries(self, queries: Queries) -> tuple[SparseRows, SparseRows]:
        sequences, recent = self.step_weighting.of_queries(queries.own_histories())
        return recent, SparseRows.of_ones(sequences.row_start, sequences.items, recent.n_columns)

    def _votes(self, anchors: SparseRows) -> SparseProducts:
        """Each distinct anchor's window is summed once, however many queries share it."""
        events, slots = np.unique(anchors.columns, return_inverse=True)
        windows = self._stream.sums(
            SparseRows.one_each(events, len(self.steps)), self._vote_weights, MAX_VOTES
        )
        left = SparseRows(anchors.row_start, slots.astype(np.int32), anchors.values, len(events))
        return SparseProducts(left, np.arange(len(left), dtype=np.int32), windows)

    def score(self, queries: Queries) -> SparseProducts:
        return self._votes(self._anchors(*self._of_queries(queries)))

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """A neighbour's votes go to the item of its anchor."""
        recent, in_order = self._of_queries(queries)
        anchors = self._anchors(recent, in_order)
        items = self.sessions.columns[anchors.columns]
        causes = recent.pair_keys().searchsorted(anchors.entry_rows() * np.int64(recent.n_columns) + items)
        order = np.argsort(causes, kind="stable")
        row_start = causes[order].searchsorted(np.arange(len(recent.columns) + 1))
        votes = self._votes(
            SparseRows(row_start, anchors.columns[order], anchors.values[order], anchors.n_columns)
        )
        wanted = listed[recent.entry_rows()]
        amounts = votes.at(np.repeat(votes.rows, listed.shape[1]), wanted.reshape(-1)).reshape(wanted.shape)
        attributions = Attributions.zeros(recent, listed)
        attributions.amounts[:, : listed.shape[1]] = np.nan_to_num(amounts)
        return Explanation((attributions,), exact=False)

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        alone = SparseRows.one_each(items, self.sessions.n_columns)
        return self._votes(self._anchors(alone, alone))

    def validate(self, n_users: int, n_items: int) -> bool:
        return (
            self.sessions.has_shape(len(self.sessions), n_items)
            and self.steps.shape == self.sessions.columns.shape
            and 0 < self.step_weighting.window <= 200
            and self.neighbors > 0
        )
