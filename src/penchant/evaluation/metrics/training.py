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
    def head(self) -> NDArray[np.bool_]:
        return head_items(self.seen.column_counts)

    @functools.cached_property
    def categories(self) -> list[str]:
        return item_similarity.categories_of(self.items)

    @functools.cached_property
    def item_vectors(self) -> SparseRows:
        return item_similarity.sparse_vectors(self.items, self.histories)

    def popular_lists(self, rows: NDArray[np.int32], k: int, repeats: Repeats) -> NDArray[np.int32]:
        """What popularity would list for the users at `rows`."""
        fitted = Popular().fit(self.histories, FitContext())
        ranker = Ranker(Popular(), fitted, Fallback(fitted, False, None), self.histories)
        lists = ranker.recommend(
            Queries(self.histories, rows, stored=True), min(k, self.items.height), None, repeats
        )
        return lists.padded()
