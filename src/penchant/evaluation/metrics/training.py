"""What evaluation needs from the training set: histories, item popularity and item similarity."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.profile import head_items
from penchant.data.sparse import SparseRows
from penchant.engine.recommender import Recommender
from penchant.models.base import Queries
from penchant.models.baselines.popular import Popular
from penchant.models.context import FitContext
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.ranking.rerank import item_similarity
from penchant.runtime.options import Repeats


@dataclass(frozen=True, eq=False)
class TrainingSet:
    histories: Histories
    user_ids: Ids
    items: pl.DataFrame

    @classmethod
    def of(cls, data: Dataset) -> TrainingSet:
        return cls(data.histories, data.log.user_ids, data.items)

    @classmethod
    def behind(cls, recommender: Recommender) -> TrainingSet:
        return cls(recommender.histories, Ids(recommender.users["user_id"]), recommender.items)

    @functools.cached_property
    def item_ids(self) -> Ids:
        return Ids(self.items["item_id"])

    @functools.cached_property
    def seen(self) -> SparseRows:
        """A 1 for each pair that occurs."""
        pairs = self.histories.matrix()
        return pairs.as_ones()

    @functools.cached_property
    def consumed(self) -> SparseRows:
        """A 1 for each pair that would be a repeat. Where a log has purchases, a view makes none."""
        consumed = self.histories.consumed
        return self.seen if consumed is self.histories else consumed.matrix().as_ones()

    def rows_of(self, test: Dataset) -> NDArray[np.int32]:
        """The row of each of the test set's histories, or −1. An anonymous one is found by its session."""
        rows, log, histories = self.user_ids.index(test.user_ids), test.log, self.histories
        if log.n_histories == test.n_users:
            return rows
        anonymous = len(self.user_ids) + np.flatnonzero(histories.events.row_counts[len(self.user_ids) :])
        keys = histories.history_keys(histories.events.row_start[anonymous])
        wanted, order = np.unique(log.history_keys(log.is_anonymous)), keys.argsort()
        found = np.append(order, -1)[keys.searchsorted(wanted, sorter=order)]
        is_known = np.append(keys, 0)[found] == wanted
        return np.append(rows, np.where(is_known, np.append(anonymous, -1)[found], -1)).astype(np.int32)

    @functools.cached_property
    def head(self) -> NDArray[np.bool_]:
        return head_items(self.seen.column_counts)

    @functools.cached_property
    def categories(self) -> list[str]:
        return item_similarity.categories_of(self.items)

    @functools.cached_property
    def item_vectors(self) -> SparseRows:
        return item_similarity.sparse_vectors(self.items, self.histories)

    @functools.cached_property
    def _popular(self) -> Ranker:
        fitted = Popular().fit(self.histories, FitContext())
        return Ranker(Popular(), fitted, Fallback(fitted, False, None), self.histories)

    def popular_lists(self, queries: Queries, k: int, repeats: Repeats) -> NDArray[np.int32]:
        """What popularity would list."""
        return self._popular.recommend(queries, min(k, self.items.height), None, repeats).padded()
