"""Boosted trees that rerank a blend, and the facts that they read.

    score = the blend's sum × exp(the trees' leaves, added up and held within ±MOST_LOG_LIFT)

The facts of a pair are the sum, two about the user, three about the item, how much better known the item is
than the user's own, and each member's part of the sum. All are relative, so trees hold from one night's data
to the next. The bound on the lift tells which items could still enter a list, so only those meet the trees.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.kernels.jit import Matrix
from penchant.kernels.trees import SPLITS, TREE_LENGTH, add_leaves
from penchant.models.base import Queries
from penchant.models.weighting import EventWeighting
from penchant.scoring.sums import Sums

N_ITEM_FEATURES = 3
MAX_LOG_LIFT = 0.35

_N_OTHER_FEATURES = 4 + N_ITEM_FEATURES
_MAX_TREES = 1_000


def are_sound(trees: NDArray[Any], n_members: int) -> bool:
    return (
        trees.shape[1:] == (TREE_LENGTH,)
        and 0 < len(trees) <= _MAX_TREES
        and bool((np.abs(trees) < 1e30).all())
        and bool(np.isin(trees[:, :SPLITS], np.arange(n_members + _N_OTHER_FEATURES)).all())
    )


def item_features(histories: Histories) -> Matrix:
    """For each item: how well liked it is, how much more so lately, and its age as a share of the log's."""

    def fame(counts: NDArray[Any]) -> NDArray[np.float64]:
        return np.log(counts / (counts.mean() or 1) + 0.05)

    known = np.zeros((histories.n_items, N_ITEM_FEATURES), np.float32)
    known[:, 0] = fame(histories.likes.column_counts)
    if histories.times is not None and len(histories.times):
        lately = EventWeighting.of(histories, "binary", "auto").likes(histories).column_sums()
        first = np.full(histories.n_items, histories.present)
        np.minimum.at(first, histories.events.columns, histories.times)
        known[:, 1] = fame(lately) - known[:, 0]
        known[:, 2] = (float(histories.present) - first.clip(min=histories.period[0])) / max(
            histories.span, 1
        )
    return known


def user_features(queries: Queries, items: Matrix) -> Matrix:
    """For each query: the length of its history, and how well liked the items in it are."""
    events = queries.histories.events.take(queries.rows)
    fame = events.with_values(items[events.columns, 0]).row_sums() / np.maximum(events.row_counts, 1)
    return np.column_stack([np.log1p(events.row_counts), fame]).astype(np.float32)


def pair_features(parts: Sequence[NDArray[np.float32]], users: Matrix, items: Matrix) -> Matrix:
    """From each pair's part of the sum for each member, and its user's and its item's facts."""
    return np.column_stack([sum(parts), users, items, items[:, 0] - users[:, 1], *parts])


def lifts(trees: Matrix, facts: Matrix) -> NDArray[np.float32]:
    sums = np.zeros(len(facts), np.float32)
    add_leaves(facts, trees, sums)
    return np.exp(sums.clip(-MAX_LOG_LIFT, MAX_LOG_LIFT))


@dataclass(frozen=True, eq=False)
class Reranked:
    """Scores as sums, each times its lift. Where the sum is not above 0, there is no opinion."""

    sums: Sums
    """With a part for each member."""
    trees: Matrix
    users: Matrix
    items: Matrix

    def _lifted(
        self, parts: Sequence[NDArray[np.float32]], positions: NDArray[np.integer], items: NDArray[np.integer]
    ) -> NDArray[np.float32]:
        facts = pair_features(parts, self.users[positions], self.items[items])
        return facts[:, 0] * lifts(self.trees, facts)

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        scores = self._lifted(self.sums.parts_at(positions, items), positions, items)
        return np.where(scores > 0, scores, np.float32(np.nan))

    def compute(
        self,
        positions: NDArray[np.int32],
        leaders_of: Callable[[Matrix], NDArray[np.int32]],
        allowed: NDArray[np.bool_] | None,
    ) -> Matrix:
        """As `Sums.compute`, but right only for the items that could enter a list; the rest stay below those.

        `leaders_of` gives the lists that some rows of scores would make, with −1 in the empty places.
        """
        layers = self.sums.layers(positions)
        totals = sum(layers[1:], layers[0].copy())

        def scores_at(rows: NDArray[np.integer], items: NDArray[np.integer]) -> NDArray[np.float32]:
            return self._lifted([one[rows, items] for one in layers], positions[rows], items)

        leaders = leaders_of(totals)
        reached = scores_at(np.arange(leaders.size) // leaders.shape[1], leaders.reshape(-1).clip(0))
        floors = np.where(leaders[:, -1] < 0, 0, reached.reshape(leaders.shape).min(axis=1))
        is_hopeful = totals[:, : len(self.items)] > floors[:, None] * np.float32(0.999 / np.exp(MAX_LOG_LIFT))
        hopeful = np.divmod(
            np.flatnonzero(is_hopeful if allowed is None else is_hopeful & allowed), len(self.items)
        )
        totals[hopeful] = scores_at(*hopeful)
        return totals
