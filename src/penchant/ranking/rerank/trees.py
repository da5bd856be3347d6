"""The stage after scoring that reranks a blend's sums with boosted trees; see `models.trees`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.jit import Matrix
from penchant.models.base import Fitted, Predictions, Queries, predicted_scores
from penchant.models.blend import BlendFit
from penchant.models.trees import MAX_LOG_LIFT, lifts, pair_features, user_features
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.base import Excluded, ItemMask, TopK
from penchant.scoring.sums import Sums


@dataclass(frozen=True, eq=False)
class TreeReranker:
    """Answers `score`, `explain` and `predict` in place of the blend that it reranks."""

    blend: BlendFit
    trees: Matrix
    item_features: Matrix

    @classmethod
    def of(cls, fitted: Fitted) -> TreeReranker | None:
        if isinstance(fitted, BlendFit) and fitted.trees is not None and fitted.item_features is not None:
            return cls(fitted, fitted.trees, fitted.item_features)
        return None

    def score(self, queries: Queries) -> Reranked:
        users = user_features(queries, self.item_features)
        return Reranked(self.blend.member_scores(queries), self.trees, users, self.item_features)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """The blend's explanation, times each item's lift."""
        scores, summed = self.score(queries), self.blend.explain(queries, listed)
        pairs = np.repeat(np.arange(len(listed), dtype=np.int32), listed.shape[1]), listed.reshape(-1)
        lift = lifts(self.trees, scores.features(scores.sums.parts_at(*pairs), *pairs)).reshape(listed.shape)
        parts = tuple(part.scaled(lift) for part in summed.parts)
        return Explanation(parts, summed.baseline * lift, summed.exact)

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        if self.blend.rater:
            return self.blend.predict(users, items, times)
        return predicted_scores(self.score, users, items)


@dataclass(frozen=True, eq=False)
class Reranked:
    """Each sum times its lift. Where the sum is not above 0, there is no score."""

    sums: Sums
    """With a part for each member."""
    trees: Matrix
    users: Matrix
    items: Matrix

    def features(
        self, parts: Sequence[NDArray[np.float32]], positions: NDArray[np.integer], items: NDArray[np.integer]
    ) -> Matrix:
        return pair_features(parts, self.users[positions], self.items[items])

    def _lifted(self, features: Matrix) -> NDArray[np.float32]:
        return features[:, 0] * lifts(self.trees, features)

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        scores = self._lifted(self.features(self.sums.parts_at(positions, items), positions, items))
        return np.where(scores > 0, scores, np.float32(np.nan))

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        """The candidates are the items whose sum, with the largest lift, could enter the list."""

        def fill(start: int, stop: int) -> None:
            positions, n_items = np.arange(start, stop, dtype=np.int32), len(self.items)
            layers = self.sums.layers(positions)
            totals = sum(layers[1:], layers[0].copy())

            def scores_at(rows: NDArray[np.integer], items: NDArray[np.integer]) -> NDArray[np.float32]:
                return self._lifted(
                    self.features([one[rows, items] for one in layers], positions[rows], items)
                )

            first_stage = TopK(stop - start, lists.k)
            first_stage.add_rows(0, totals, (excluded[0], excluded[1][start:stop]), allowed)
            best = first_stage.padded()
            reached = scores_at(np.arange(best.size) // lists.k, best.reshape(-1).clip(0))
            floors = np.where(best[:, -1] < 0, 0, reached.reshape(best.shape).min(axis=1))
            could_enter = totals[:, :n_items] > floors[:, None] * np.float32(0.999 / np.exp(MAX_LOG_LIFT))
            candidates = np.divmod(
                np.flatnonzero(could_enter if allowed is None else could_enter & allowed), n_items
            )
            totals[candidates] = scores_at(*candidates)
            lists.add_rows(start, totals, excluded, allowed)

        lists.in_blocks(fill)
