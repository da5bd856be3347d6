"""RP³β: a three-step random walk from the user, held back from popular items.

    weight(j → i) = Σ over users u of P(j → u)^alpha × P(u → i)^alpha, over popularity(i)^beta

A step's probability is its edge's share of the weight that leaves its node.

Paudel et al., "Updatable, Accurate, Diverse, and Scalable Recommendations" (2016).
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.context import FitContext
from penchant.models.neighbours.item_weights import ItemWeightsFit, Neighbors
from penchant.models.neighbours.outliers import without_outliers
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import RankingModel
from penchant.scoring.sparse import SparseProducts


@dataclass(frozen=True, kw_only=True)
class RP3Beta(RankingModel):
    """A short random walk over users and items."""

    name = "rp3beta"
    search_priority = 7
    memory_advice = "Use fewer neighbors."

    neighbors: Neighbors = 200
    alpha: Annotated[float, Meta(gt=0, le=3, description="The power of each step's probability.")] = 0.7
    beta: Annotated[float, Meta(ge=0, le=2, description="How strongly popular items are held back.")] = 0.4

    def memory(self, histories: Histories) -> int:
        return 20 * histories.n_items * min(self.neighbors, histories.n_items)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return super().search_space(space) | {
            "neighbors": space.step("neighbors", [50, 100, 200, 400, 800]),
            "alpha": space.between("alpha", 0.3, 1.2),
            "beta": space.between("beta", 0, 0.8),
        }

    def fit(self, histories: Histories, context: FitContext) -> ItemWeightsFit:
        event_weighting = self.event_weighting(histories)
        by_user = without_outliers(event_weighting.likes(histories))
        by_item, each = by_user.transposed(), np.arange(by_user.n_columns, dtype=np.int32)
        # A user's total is folded into the first step, so that the second stays all 1s on plain events.
        first = self._powered(by_item).scaled(columns=_safe(by_user.row_sums()) ** -self.alpha)
        popularity = _safe(by_item.row_sums())
        walk = SparseProducts(
            first,
            each,
            self._powered(by_user),
            row_sizes=popularity**self.alpha,
            column_sizes=popularity**self.beta,
        )
        return ItemWeightsFit(walk.pruned(self.neighbors, itself=each), event_weighting)

    def _powered(self, rows: SparseRows) -> SparseRows:
        return rows if rows.is_binary else rows.with_values(rows.values**self.alpha)


def _safe(totals: np.ndarray) -> np.ndarray:
    return np.where(totals > 0, totals, 1)
