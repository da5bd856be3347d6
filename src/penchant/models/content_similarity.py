"""Content similarity: items whose features are like those of what the user liked.

A user's profile is the sum of their liked items' feature vectors, and an item's score is its cosine with
that. It needs no other user, so it works for new items and with no log at all.

Lops, de Gemmis and Semeraro, "Content-based Recommender Systems" (2011).
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.base import Fitted, Queries
from penchant.models.evidence import Evidence, RankingModel
from penchant.models.given import Given
from penchant.models.shares import Explanation, Listed, Shares, through_sparse_rows
from penchant.models.sparse_scores import SparseProducts


@dataclass(frozen=True, kw_only=True)
class ContentSimilarity(RankingModel):
    """Items with features like those that the user liked."""

    name = "content"
    ranking_turn = 4
    needs_log = False
    uses_features = needs_features = True

    def fit(self, histories: Histories, given: Given) -> "ContentFit":
        assert given.items is not None
        return ContentFit(given.items.weighted, self.evidence(histories))


def profiles(likes: SparseRows, features: SparseRows) -> SparseRows:
    """The direction of the sum of each row's liked items."""
    return SparseRows.from_scipy(likes.to_scipy() @ features.to_scipy()).unit_rows()


def shares_of_match(likes: SparseRows, features: SparseRows, listed: Listed) -> Shares:
    """What each liked item adds to the cosine of its row's profile with a listed item."""
    sums = SparseRows.from_scipy(likes.to_scipy() @ features.to_scipy())
    return through_sparse_rows(likes.scaled(rows=1 / sums.row_lengths()), features, features, listed)


@dataclass(frozen=True, eq=False)
class ContentFit(Fitted):
    features: SparseRows
    evidence: Evidence

    @functools.cached_property
    def _by_feature(self) -> SparseRows:
        return self.features.transposed()

    def _cosines(self, rows: SparseRows) -> SparseProducts:
        return SparseProducts(rows, np.arange(len(rows), dtype=np.int32), self._by_feature)

    def score(self, queries: Queries) -> SparseProducts:
        return self._cosines(profiles(self.evidence.of_queries(queries)[0], self.features))

    def explain(self, queries: Queries, listed: Listed) -> Explanation:
        return Explanation((shares_of_match(self.evidence.of_queries(queries)[0], self.features, listed),))

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        return self._cosines(self.features.take(items))

    def similar_to(self, described: Features) -> SparseProducts:
        return self._cosines(described.weighted.checked_against(self.features.n_columns))

    def suits(self, n_users: int, n_items: int) -> bool:
        return self.features.has_shape(n_items, self.features.n_columns)
