"""Every question that a fitted model can answer, in indices: the model first, then the fallback."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.base import Fitted, Model, Predictions, Queries
from penchant.models.content.content_similarity import ContentFit
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.fallback import Fallback
from penchant.ranking.filters import Allowed
from penchant.ranking.ivf import IVFIndex
from penchant.ranking.lists import Lists
from penchant.ranking.rerank.trees import TreeReranker
from penchant.runtime.options import Repeats
from penchant.scoring.base import Rankable
from penchant.scoring.dense import Vectors, as_products


@dataclass(frozen=True, eq=False)
class Ranker:
    model: Model
    fitted: Fitted
    fallback: Fallback
    histories: Histories
    index: IVFIndex | None = None
    similar_index: IVFIndex | None = None

    @functools.cached_property
    def scorer(self) -> Fitted | TreeReranker:
        """What gives the final scores: the reranking stage if there is one, or else the fitted model."""
        return TreeReranker.of(self.fitted) or self.fitted

    def searched_vectors(self) -> tuple[Vectors, Vectors] | None:
        """The item vectors of lists and of similar items, if both are products of vectors."""
        nobody = np.full(1, -1, np.int32)
        scores = as_products(self.scorer.score(Queries(self.histories, nobody, True)))
        similar = as_products(self.fitted.similar(nobody + 1))
        if scores and similar and similar.items.known.any():
            return scores.items, similar.items
        return None

    def _add_model(
        self, lists: Lists, scores: Rankable, exclusions: Exclusions, allowed: Allowed, index: IVFIndex | None
    ) -> None:
        if index is not None and (products := as_products(scores)):
            index.fill(lists, self.model.source, products, exclusions, allowed)
            if lists.full:
                return
        lists.add_best(self.model.source, scores, exclusions, allowed)

    def recommend(
        self, queries: Queries, k: int, allowed: Allowed, repeats: Repeats, excluded: Exclusions | None = None
    ) -> Lists:
        if repeats == "only":
            histories = queries.own_histories().consumed
            seen = histories.matrix()
            seen = seen if allowed is None else seen.where(allowed[seen.columns])
            return self.rank(
                queries, excluded.taken_from(seen) if excluded else seen, k, histories.not_liked()
            )
        rows = queries.rows if repeats == "exclude" else np.full(len(queries), -1, np.int32)
        lists, exclusions = (
            Lists(len(rows), k),
            Exclusions(queries.histories.consumed.events, rows[:, None]).plus(excluded),
        )
        self._add_model(lists, self.scorer.score(queries), exclusions, allowed, self.index)
        if not lists.full:
            if repeats == "allow":  # a repeat may be filler, but never one that the user did not like
                exclusions = Exclusions.of(queries.own_histories().not_liked()).plus(excluded)
            lists.add_best(self.fallback.source, self.fallback.popular.score(queries), exclusions, allowed)
        return lists

    def rank(
        self, queries: Queries, candidates: SparseRows, k: int, no_filler: SparseRows | None = None
    ) -> Lists:
        """The best of each query's own candidates. Those in `no_filler` are kept from the fallback."""
        lists = Lists(len(queries), k)
        scores = self.scorer.score(queries).at(candidates.entry_rows(), candidates.columns)
        lists.add_best_of(self.model.source, candidates.with_values(scores))
        rest = candidates.where(np.isnan(scores))
        if no_filler is not None:
            rest = Exclusions.of(no_filler).taken_from(rest)
        if len(rest.columns):
            lists.add_best_of(
                self.fallback.source, rest.with_values(self.fallback.popular.items.offsets[rest.columns])
            )
        return lists

    def similar(
        self,
        items: NDArray[np.int32],
        k: int,
        allowed: Allowed,
        content: Callable[[], ContentFit | None],
        described: Features | None = None,
        excluded: Exclusions | None = None,
    ) -> Lists:
        """Items like `items` or, where those are all −1, like the rows of `described`.

        After the model come the items with the most alike features, if `content` has any, then popularity.
        """
        lists, rows = Lists(len(items), k), np.where(items < 0, items, _each(len(items)))
        itself = Exclusions.of(SparseRows.one_each(items, self.histories.n_items), rows).plus(excluded)
        if described is None and (scores := self.fitted.similar(items)) is not None:
            self._add_model(lists, scores, itself, allowed, self.similar_index)
        if not lists.full and (features := content()) is not None:
            source = self.model.source if features is self.fitted else "fallback:content"
            lists.add_best(
                source,
                features.similar(items) if described is None else features.similar_to(described),
                itself,
                allowed,
            )
        if not lists.full:
            nobody = Queries(self.histories, np.full(len(items), -1, np.int32), stored=True)
            lists.add_best(self.fallback.source, self.fallback.popular.score(nobody), itself, allowed)
        return lists

    def audience(self, item: int, k: int, allowed: Allowed, repeats: Repeats) -> Lists:
        """One list, of users. The fallback is the users with the most events."""
        consumed, counts = self.histories.consumed, self.histories.events.row_counts
        events = consumed.events
        entries = np.flatnonzero(events.columns == item)
        owners = events.row_start.searchsorted(entries, side="right") - 1
        has_it = np.zeros(len(events), bool)
        has_it[owners] = True
        eligible = np.ones_like(has_it) if repeats == "allow" else has_it == (repeats == "only")
        eligible &= (counts > 0) | self.model.reads_user_features  # nothing else is known of them
        users = np.flatnonzero(eligible if allowed is None else eligible & allowed).astype(np.int32)

        everyone = self.scorer.score(Queries(self.histories, users, stored=True))
        scores = everyone.at(_each(len(users)), np.full(len(users), item, np.int32))
        candidates = SparseRows(np.array([0, len(users)]), users, scores, len(events))
        lists = Lists(1, k)
        lists.add_best_of(self.model.source, candidates)
        if not lists.full:
            not_liked = np.setdiff1d(owners, owners[consumed.event_likes()[entries] > 0])
            rest = candidates.where(np.isnan(scores) & ~np.isin(users, not_liked) & (counts[users] > 0))
            lists.add_best_of("fallback:active", rest.with_values(counts[rest.columns] / counts.sum()))
        return lists

    def predict(
        self, users: NDArray[np.int32], items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> tuple[Predictions, list[str], NDArray[np.bool_]]:
        """Each pair's prediction, the model's and the fallback's names, and which the fallback made.

        On ratings, a prediction is always a rating on their scale, whatever the model.
        """
        scale = self.histories.scale
        if scale is None or self.model.predicts_ratings:
            predictions = self.scorer.predict(Queries(self.histories, users, stored=True), items, times)
        else:
            predictions = Predictions(np.full(len(users), np.nan, np.float32))
        unknown = np.isnan(predictions.values)
        source, predictions.values[unknown] = self.fallback.predict(users[unknown], items[unknown])
        if scale is not None:
            predictions.values.clip(scale.low, scale.high, out=predictions.values)
        return predictions, [self.model.prediction_source, source], unknown

    def validate(self) -> bool:
        histories = self.histories
        return (
            histories.validate()
            and self.fitted.validate(histories.n_users, histories.n_items)
            and self.fallback.validate(histories)
            and self._has_valid_indexes()
        )

    def _has_valid_indexes(self) -> bool:
        indexes = (self.index, self.similar_index)
        if not any(indexes):
            return True
        sides = self.searched_vectors()
        return sides is not None and all(
            one and one.validate(side) for one, side in zip(indexes, sides, strict=True)
        )


def _each(count: int) -> NDArray[np.int32]:
    return np.arange(count, dtype=np.int32)
