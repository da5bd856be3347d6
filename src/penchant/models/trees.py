"""The boosted trees that a blend holds, and their features. `ranking.rerank.trees` applies them.

    score = the blend's sum × exp(the trees' leaves, added up and held within ±MAX_LOG_LIFT)

A pair's features are the sum, two about the user, three about the item, how much more popular the item is
than the user's own, and each member's part of the sum. All are relative, so trees hold from one night's data
to the next. The bound on the lift tells which items could still enter a list, so only those meet the trees.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.kernels.jit import Matrix
from penchant.kernels.trees import SPLITS, TREE_LENGTH, add_leaves
from penchant.models.base import Queries
from penchant.models.weighting import EventWeighting

N_ITEM_FEATURES = 3
MAX_LOG_LIFT = 0.35

_N_OTHER_FEATURES = 4 + N_ITEM_FEATURES
_MAX_TREES = 1_000


def are_valid(trees: NDArray[Any], n_members: int) -> bool:
    return (
        trees.shape[1:] == (TREE_LENGTH,)
        and 0 < len(trees) <= _MAX_TREES
        and bool((np.abs(trees) < 1e30).all())
        and bool(np.isin(trees[:, :SPLITS], np.arange(n_members + _N_OTHER_FEATURES)).all())
    )


def item_features(histories: Histories) -> Matrix:
    """For each item: its log popularity, its trend, and its age as a share of the log's."""

    def log_popularity(counts: NDArray[Any]) -> NDArray[np.float64]:
        return np.log(counts / (counts.mean() or 1) + 0.05)

    known = np.zeros((histories.n_items, N_ITEM_FEATURES), np.float32)
    known[:, 0] = log_popularity(histories.likes.column_counts)
    if histories.times is not None and len(histories.times):
        lately = EventWeighting.of(histories, "binary", "auto").likes(histories).column_sums()
        first = np.full(histories.n_items, histories.present)
        np.minimum.at(first, histories.events.columns, histories.times)
        known[:, 1] = log_popularity(lately) - known[:, 0]
        known[:, 2] = (float(histories.present) - first.clip(min=histories.period[0])) / max(
            histories.span, 1
        )
    return known


def user_features(queries: Queries, items: Matrix) -> Matrix:
    """For each query: the length of its history, and the mean log popularity of its items."""
    events = queries.histories.events.take(queries.rows)
    log_popularity = events.with_values(items[events.columns, 0]).row_sums() / np.maximum(
        events.row_counts, 1
    )
    return np.column_stack([np.log1p(events.row_counts), log_popularity]).astype(np.float32)


def pair_features(parts: Sequence[NDArray[np.float32]], users: Matrix, items: Matrix) -> Matrix:
    """From each pair's part of the sum for each member, and its user's and its item's features."""
    return np.column_stack([sum(parts), users, items, items[:, 0] - users[:, 1], *parts])


def lifts(trees: Matrix, features: Matrix) -> NDArray[np.float32]:
    sums = np.zeros(len(features), np.float32)
    add_leaves(features, trees, sums)
    return np.exp(sums.clip(-MAX_LOG_LIFT, MAX_LOG_LIFT))
