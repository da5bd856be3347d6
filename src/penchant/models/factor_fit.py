"""What all factor models share once fitted: stored vectors, fold-in, and similar items."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError
from penchant.models.base import Fitted, Predictions, Queries
from penchant.models.context import Update
from penchant.scoring.attribution import Explanation, ListedItems, by_similarity
from penchant.scoring.dense import Products, Vectors

Factors = Annotated[int, Meta(ge=1, le=4_096, description="The length of each user's and item's vector.")]
FrequencyScaling = Annotated[
    float,
    Meta(ge=0, le=1, description="Scales each vector's λ by (its count / the mean count) to this power."),
]


@dataclass(frozen=True, eq=False)
class FactorFit(Fitted):
    users: Vectors
    items: Vectors
    rates: ClassVar[bool] = False
    """Whether scores are ratings, so that an item's offset is its bias."""

    @abstractmethod
    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        """The best vector for each history, with the items held fixed."""

    def score(self, queries: Queries) -> Products:
        if queries.stored and len(self.users.known):  # an update may have forgotten every user
            return Products(self.users, queries.rows, self.items)
        folded = self.fold_in(queries.own_histories(), queries.features)
        return Products(folded, np.arange(len(queries), dtype=np.int32), self.items)

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        return Predictions(self.score(users).at(np.arange(len(items), dtype=np.int32), items))

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """With no closed form for a vector, its part goes to the liked items most like the listed one."""
        scores = FactorFit.score(self, queries)
        baseline = scores.offsets_at(listed)
        if not self.items.width:
            return Explanation(baseline=baseline)
        likes, products = queries.own_histories().likes, scores.products_at(listed)
        likes = likes.where(self.items.known[likes.columns]).as_ones()
        baseline += products * (likes.row_counts == 0)[:, None]
        attributions = by_similarity(likes, self.items.directions.padded, listed, products)
        return Explanation((attributions,), baseline, exact=False)

    def updated(self, update: Update) -> Self | None:
        """Refresh the touched users, then place the touched items that no fit has seen. Others stay."""
        grown, new = self.grown(update), update.unfitted_items
        blank = Vectors.of(
            np.zeros((len(new), grown.items.width)), np.zeros(len(new)), np.zeros(len(new), bool)
        )
        grown = replace(grown, items=grown.items.with_rows(new, blank)).with_users_refreshed(update)
        if not len(new):
            return grown
        return replace(
            grown, items=grown.items.with_rows(new, grown.fold_in_items(update, new))
        ).with_users_refreshed(update, only_unknown=True)

    def grown(self, update: Update) -> Self:
        """With a place for each new user and item."""
        return replace(
            self, users=update.users.of_vectors(self.users), items=update.items.of_vectors(self.items)
        )

    def with_users_refreshed(self, update: Update, only_unknown: bool = False) -> Self:
        rows, described = update.touched_users, update.context.users
        rows = rows[~self.users.known[rows]] if only_unknown else rows
        if not len(rows):
            return self
        folded = self.fold_in(
            update.histories.take(rows), None if described is None else described.take(rows)
        )
        return replace(self, users=self.users.with_rows(rows, folded))

    def fold_in_items(self, update: Update, new: NDArray[np.int32]) -> Vectors:
        """Each new item as the mean of the items that its fans like, held back while they are few."""
        likes = update.histories.likes
        fans = of_items(likes, new)
        others = likes.take(fans.columns)
        others = others.where(self.items.known[others.columns])
        shares = others.as_ones().scaled(rows=1 / np.maximum(others.row_counts, 1)).to_scipy()
        by_fan = SparseRows(
            fans.row_start,
            np.arange(len(fans.columns), dtype=np.int32),
            np.ones_like(fans.values),
            len(fans.columns),
        )
        mix = by_fan.scaled(rows=1 / (fans.row_counts + 2.0)).to_scipy() @ shares
        if update.biases is not None and self.rates:
            return Vectors.of(
                mix @ self.items.factors, update.biases.items.offsets[new], update.biases.items.known[new]
            )
        return Vectors.of(
            mix @ self.items.factors,
            np.full(len(new), np.median(self.items.offsets)),
            np.diff(mix.indptr) > 0,
        )

    def similar(self, items: NDArray[np.int32]) -> Products | None:
        return Products(self.items.directions, items, self.items.directions) if self.items.width else None

    def vectors(self) -> tuple[Vectors, Vectors]:
        return self.users, self.items

    def validate(self, n_users: int, n_items: int) -> bool:
        width = self.items.width
        return self.users.has_shape(n_users, width) and self.items.has_shape(n_items, width)


def of_items(by_user: SparseRows, items: NDArray[np.int32]) -> SparseRows:
    """Some items' rows of the transpose, without transposing the rest."""
    is_wanted = np.zeros(by_user.n_columns, bool)
    is_wanted[items] = True
    return by_user.where(is_wanted[by_user.columns]).transposed().take(items)


def factor_bytes(histories: Histories, width: int) -> int:
    """The size of one set of vectors for all users and items."""
    return 4 * width * (histories.n_users + histories.n_items)


def standardised(ratings: SparseRows, centre: bool) -> tuple[SparseRows, float, float]:
    """The ratings less their mean, or 0, and over their spread around it; that mean; and that spread."""
    mean = float(ratings.values.mean(dtype=np.float64)) if centre else 0.0
    centred = ratings.values - np.float32(mean)
    unit = float(np.sqrt(np.einsum("i,i", centred, centred, dtype=np.float64) / len(centred))) or 1.0
    return ratings.with_values(centred / np.float32(unit)), mean, unit


def require_finite(*arrays: NDArray[np.floating] | float, fix: str) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise PenchantError(f"The fit diverged: its numbers grew without bound. {fix}")
