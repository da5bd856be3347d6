"""EASE: one ridge regression for each item on all the others, solved in closed form.

Minimises Σ w_user ‖x − x B‖² + Σ λ_item ‖B's row‖² over the users' rows x, with a diagonal of 0. With
P = (Xᵀ W X + Λ)⁻¹, the solution is B[j, i] = −P[j, i] / P[i, i].

Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019). The penalty that grows with popularity
is the dropout of his "Autoencoders that don't overfit towards the Identity" (2020).
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows, starts_of
from penchant.errors import PenchantError
from penchant.kernels.sparse_products import add_upper_gram
from penchant.models.context import FitContext
from penchant.models.neighbours.inversion import invert_upper
from penchant.models.neighbours.item_weights import ItemWeightsFit
from penchant.models.neighbours.outliers import without_outliers
from penchant.models.search_space import SearchSpace, rounded
from penchant.models.weighting import RankingModel
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count, NonNegative

_ROWS_PER_CHUNK = 128
_MAX_SHARED_ITEMS = 6_000  # beyond, the inverse takes far longer than the Gram matrix
_LEAST_PENALTY = 1e-5  # of each diagonal entry, which keeps a singular matrix invertible in float32


@dataclass(frozen=True, kw_only=True)
class EASE(RankingModel):
    """A linear model from each item to every other."""

    name = "ease"
    search_priority = 5
    memory_advice = (
        "Drop rare items with prepare's min_item, or choose graph, rp3beta or ials, which need far less."
    )

    regularization: Annotated[
        NonNegative | None, Meta(description="λ. By default it follows the size of the data.")
    ] = None
    user_damping: Annotated[
        float,
        Meta(
            ge=0, le=1, description="Weighs each user by (their count / the mean count) to minus this power."
        ),
    ] = 0.5
    popularity_penalty: Annotated[
        NonNegative, Meta(description="Adds this times an item's popularity to its λ.")
    ] = 0.6
    neighbors: Annotated[
        Count | None, Meta(description="How many of its largest weights each item keeps. None keeps all.")
    ] = 1_000

    def memory(self, histories: Histories) -> int:
        count = _matrix_size(histories)
        return 4 * count**2 + 16 * count * min(self.neighbors or count, count)

    def operations(self, histories: Histories) -> float:
        return float(_matrix_size(histories)) ** 3 / 64  # dense algebra is that much faster

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options = super().search_space(space)
        likes = without_outliers(
            replace(self, **options).event_weighting(space.histories).likes(space.histories)
        )
        usual = _default_strength(likes, likes.with_values(likes.values**2).column_sums())
        return options | {
            "regularization": rounded(usual * space.scale("regularization", 0.1, 5)),
            "user_damping": space.step("user_damping", [0, 0.25, 0.5, 0.75, 1]),
            "popularity_penalty": space.scale("popularity_penalty", 0.1, 5),
        }

    def fit(self, histories: Histories, context: FitContext) -> ItemWeightsFit:
        event_weighting = self.event_weighting(histories)
        likes = without_outliers(event_weighting.likes(histories))
        used = np.flatnonzero(likes.column_counts).astype(np.int32)
        counts = np.zeros(likes.n_columns, np.int64)
        if not len(used):
            return ItemWeightsFit(
                SparseRows(starts_of(counts), used, likes.values, len(counts)), event_weighting
            )
        renumbered = (np.cumsum(likes.column_counts > 0, dtype=np.int32) - 1)[likes.columns]
        with progress.task("Fitting ease"):
            likes = SparseRows(likes.row_start, renumbered, likes.values, len(used))
            if context.cache is None or len(used) > _MAX_SHARED_ITEMS:
                gram = self._gram(likes)
            else:
                gram = context.once(
                    (self.name, event_weighting, self.user_damping), lambda: self._gram(likes)
                ).copy()
            inverse = self._inverse(likes, gram)
            chunks = parallel.run(
                _largest_weights,
                parallel.spans(len(used), _ROWS_PER_CHUNK),
                inverse,
                self.neighbors or len(used),
            )
        del inverse, gram
        counts[used], columns, values = map(np.concatenate, zip(*chunks, strict=True))
        return ItemWeightsFit(
            SparseRows(starts_of(counts), used[columns], values, len(counts)), event_weighting
        )

    def _gram(self, likes: SparseRows) -> NDArray[np.float32]:
        """The upper triangle of Xᵀ W X."""
        user_weights = (np.maximum(likes.row_counts, 1) / likes.typical_count) ** -self.user_damping
        by_item, mirrors = likes.transposed_with_order()
        gram = np.zeros((likes.n_columns, likes.n_columns), np.float32)
        parallel.run(
            add_upper_gram,
            parallel.spans(len(gram), 32),
            *by_item.scaled(columns=user_weights).arrays,
            mirrors.astype(np.int64, copy=False),
            *(likes.row_start, likes.columns, likes.values[:0] if likes.is_binary else likes.values, gram),
        )
        return gram

    def _inverse(self, likes: SparseRows, gram: NDArray[np.float32]) -> NDArray[np.float32]:
        """The upper triangle of P, computed in the Gram matrix's own memory."""
        popularity = gram.diagonal().astype(np.float64)
        strength = (
            _default_strength(likes, popularity) if self.regularization is None else self.regularization
        )
        penalties = np.maximum(
            strength + self.popularity_penalty * popularity, _LEAST_PENALTY * popularity.clip(1e-6)
        )
        np.fill_diagonal(gram, popularity + np.minimum(penalties, 1e7 * popularity.max()))
        try:
            invert_upper(gram, "Inverting")
        except np.linalg.LinAlgError:
            raise PenchantError("The ease model's matrix cannot be inverted. Raise regularization.") from None
        return gram


def _matrix_size(histories: Histories) -> int:
    return int(np.count_nonzero(without_outliers(histories.likes).column_counts))


def _default_strength(likes: SparseRows, popularity: NDArray[np.float64]) -> float:
    """λ of the size that chance co-occurrence reaches, in the units of the weights."""
    per_item = len(likes.values) / likes.n_columns
    return float(
        max(0.5 * (likes.typical_count**0.5 + per_item**0.5) ** 2, 200) * popularity.mean() / per_item
    )


def _largest_weights(
    start: int, stop: int, inverse: NDArray[np.float32], keep: int
) -> tuple[NDArray[np.generic], ...]:
    """For some rows of B: how many weights each keeps, their columns, and their values."""
    rows = inverse[start:stop].copy()
    rows[:, :start] = np.ascontiguousarray(inverse[:start, start:stop]).T
    square = np.triu(rows[:, start:stop], 1)
    rows[:, start:stop] = square + square.T
    rows /= -inverse.diagonal()
    sizes = np.abs(rows)
    largest_dropped = np.partition(sizes, -keep - 1, axis=1)[:, -keep - 1, None] if keep < len(inverse) else 0
    kept = np.flatnonzero(sizes > largest_dropped)
    row_ends = np.arange(len(rows) + 1) * len(inverse)
    counts = np.diff(kept.searchsorted(row_ends))
    return counts, (kept - np.repeat(row_ends[:-1], counts)).astype(np.int32), rows.take(kept)
