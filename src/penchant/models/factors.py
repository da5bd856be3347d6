"""What all factor models share once fitted: stored vectors, fold-in, and similar items."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError
from penchant.models.base import Fitted, Predictions, Queries
from penchant.models.shapes import Products, Vectors

Factors = Annotated[int, Meta(ge=1, le=4_096, description="The length of each user's and item's vector.")]
FrequencyScaling = Annotated[
    float,
    Meta(ge=0, le=1, description="Scales each vector's λ by (its count / the mean count) to this power."),
]


@dataclass(frozen=True, eq=False)
class FactorFit(Fitted):
    users: Vectors
    items: Vectors

    @abstractmethod
    def fold_in(self, histories: Histories) -> Vectors:
        """The best vector for each history, with the items held fixed."""

    def score(self, queries: Queries) -> Products:
        if queries.stored:
            return Products(self.users, queries.rows, self.items)
        folded = self.fold_in(queries.own_histories())
        return Products(folded, np.arange(len(queries), dtype=np.int32), self.items)

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        return Predictions(self.score(users).at(np.arange(len(items), dtype=np.int32), items))

    def similar(self, items: NDArray[np.int32]) -> Products | None:
        return Products(self.items.directions, items, self.items.directions) if self.items.width else None

    def vectors(self) -> tuple[Vectors, Vectors]:
        return self.users, self.items

    def suits(self, n_users: int, n_items: int) -> bool:
        width = self.items.width
        return self.users.has_shape(n_users, width) and self.items.has_shape(n_items, width)


def factor_bytes(histories: Histories, width: int) -> int:
    """The size of one set of vectors for all users and items."""
    return 4 * width * (histories.n_users + histories.n_items)


def standardised(ratings: SparseRows, centre: bool) -> tuple[SparseRows, float, float]:
    """The ratings less their mean, or 0, and over their spread around it; that mean; and that spread."""
    mean = float(ratings.values.mean(dtype=np.float64)) if centre else 0.0
    centred = ratings.values - np.float32(mean)
    unit = float(np.sqrt(np.einsum("i,i", centred, centred, dtype=np.float64) / len(centred))) or 1.0
    return ratings.with_values(centred / np.float32(unit)), mean, unit


def require_finite(*arrays: NDArray[np.floating] | float, mend: str) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise PenchantError(f"The fit diverged: its numbers grew without bound. {mend}")
