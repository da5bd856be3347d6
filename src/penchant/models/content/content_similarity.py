"""Content similarity: items whose features are like those of what the user liked.

A user's profile is the sum of their liked items' feature vectors, and an item's score is its cosine with
that. It needs no other user, so it works for new items and with no log at all.

A cosine favours items that say little about themselves. `detail` and `rarity` tilt it: each of the scored
item's features is multiplied by (its count of features / the mean)^detail × idf^rarity.

Lops, de Gemmis and Semeraro, "Content-based Recommender Systems" (2011).
"""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features, idf_of
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.base import Fitted, Queries
from penchant.models.context import FitContext
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import EventWeighting, RankingModel
from penchant.scoring.attribution import Attributions, Explanation, ListedItems, through_sparse_rows
from penchant.scoring.sparse import SparseProducts


@dataclass(frozen=True, kw_only=True)
class ContentSimilarity(RankingModel):
    """Items with features like those that the user liked."""

    name = "content"
    search_priority = 4
    needs_log = False
    needs_features = True

    detail: Annotated[
        float, Meta(ge=0, le=1, description="From 0 to 1, how far items with many features are lifted.")
    ] = 0.0
    rarity: Annotated[
        float, Meta(ge=0, le=4, description="How much more a match on a rare feature counts, as a power.")
    ] = 0.0

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        tilts = {"detail": space.between("detail", 0, 0.5), "rarity": space.between("rarity", 0, 2)}
        return super().search_space(space) | tilts

    def fit(self, histories: Histories, context: FitContext) -> ContentFit:
        assert context.items is not None
        return ContentFit(context.items.weighted, self.event_weighting(histories), self.detail, self.rarity)


def profiles(likes: SparseRows, features: SparseRows) -> SparseRows:
    """The direction of the sum of each row's liked items."""
    return SparseRows.from_scipy(likes.to_scipy() @ features.to_scipy()).unit_rows()


def match_attributions(
    likes: SparseRows, features: SparseRows, aims: SparseRows, listed: ListedItems
) -> Attributions:
    """What each liked item adds to the product of its row's profile with a listed item's row of `aims`."""
    sums = SparseRows.from_scipy(likes.to_scipy() @ features.to_scipy())
    return through_sparse_rows(likes.scaled(rows=1 / sums.row_lengths()), features, aims, listed)


def _matches(rows: SparseRows, by_feature: SparseRows) -> SparseProducts:
    return SparseProducts(rows, np.arange(len(rows), dtype=np.int32), by_feature)


@dataclass(frozen=True, eq=False)
class ContentFit(Fitted):
    tag = "content"

    features: SparseRows
    event_weighting: EventWeighting
    detail: float = 0.0
    rarity: float = 0.0

    @functools.cached_property
    def _tilted(self) -> SparseRows:
        features = self.features
        if not (self.detail or self.rarity) or not len(features.values):
            return features
        idf = idf_of(features.column_counts, len(features))
        return features.scaled(
            rows=(features.row_counts / features.row_counts.mean()) ** self.detail,
            columns=(idf / np.average(idf, weights=features.column_counts)) ** self.rarity,
        )

    @functools.cached_property
    def _by_feature(self) -> SparseRows:
        return self.features.transposed()

    @functools.cached_property
    def _tilted_by_feature(self) -> SparseRows:
        return self._by_feature if self._tilted is self.features else self._tilted.transposed()

    def score(self, queries: Queries) -> SparseProducts:
        user_profiles = profiles(self.event_weighting.of_queries(queries)[0], self.features)
        return _matches(user_profiles, self._tilted_by_feature)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        likes = self.event_weighting.of_queries(queries)[0]
        return Explanation((match_attributions(likes, self.features, self._tilted, listed),))

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        return _matches(self.features.take(items), self._by_feature)

    def similar_to(self, described: Features) -> SparseProducts:
        return _matches(described.weighted.checked_against(self.features.n_columns), self._by_feature)

    def validate(self, n_users: int, n_items: int) -> bool:
        return self.features.has_shape(n_items, self.features.n_columns)
