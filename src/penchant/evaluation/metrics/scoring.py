"""Computing every metric and cut-off from lists and ground truth, overall and by segment."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.evaluation.metrics import formulas
from penchant.evaluation.metrics.definitions import METRICS
from penchant.evaluation.metrics.formulas import ListMatrix, PerUser, RelevanceJudgments
from penchant.evaluation.metrics.truth import GroundTruth

# Comparing items by their users costs as much as those users are many, for every list.
MAX_CO_OCCURRENCE_LISTS = 5_000


@dataclass(frozen=True, eq=False)
class Segment:
    """Some users, or some of each user's relevant items, scored separately."""

    name: str
    per_list: pl.DataFrame
    share_of_lists: float | None = None

    @property
    def users(self) -> int:
        return self.per_list["user_id"].n_unique()


@dataclass(frozen=True, eq=False)
class MetricScorer:
    truth: GroundTruth
    listed: ListMatrix
    cutoffs: Sequence[int]

    @functools.cached_property
    def judged(self) -> RelevanceJudgments:
        return RelevanceJudgments.of(self.listed, self.truth.relevant)

    def per_list(self, names: Sequence[str]) -> pl.DataFrame:
        """`user_id`, the number of `relevant` items, and a column for each metric and cut-off."""
        formula_of = {
            name: self._formula(name) for name in names if METRICS[name].kind in ("accuracy", "list")
        }
        return self._frame(self.judged, formula_of)

    def overall(self, names: Sequence[str]) -> dict[str, float]:
        """The metrics of all lists together. With no training set, the catalogue is every item seen."""
        size = self.truth.catalogue_size or max(self.truth.relevant.n_columns, int(self.listed.max()) + 1)
        return {
            f"{name}@{k}": getattr(formulas, name)(formulas.exposure(self.listed, k, size))
            for name in names
            if METRICS[name].kind == "catalogue"
            for k in self.cutoffs
        }

    def groups(self) -> Iterator[Segment]:
        truth, training, relevant = self.truth, self.truth.training, self.truth.relevant
        if training is None:
            return
        everyone, sizes = self._accuracy(self.judged), truth.history_sizes
        kinds = {"new users": sizes == 0, "returning users": sizes > 0}
        short, long = "light users", "heavy users"
        if truth.prefixes is not None:
            sizes, short, long = truth.prefixes.lengths(training), "short histories", "long histories"
        median = np.median(sizes[sizes > 0]) if sizes.any() else 0
        for name, members in (kinds | {short: (sizes > 0) & (sizes <= median), long: sizes > median}).items():
            yield Segment(name, everyone.filter(members))

        def part(name: str, is_relevant: NDArray[np.bool_], is_listed: NDArray[np.bool_]) -> Segment:
            per_list = self._accuracy(
                RelevanceJudgments(relevant.where(is_relevant), self.judged.grades * is_listed)
            )
            filled = self.listed >= 0
            return Segment(
                name,
                per_list.filter(pl.col("relevant") > 0),
                float(is_listed[filled].mean()) if filled.any() else None,
            )

        head, is_old = (
            truth.per_item(marks, self.listed).astype(bool)
            for marks in (training.head, training.seen.column_counts > 0)
        )
        for name, items in (("head items", head), ("tail items", is_old & ~head), ("new items", ~is_old)):
            yield part(name, items[relevant.columns], items[self.listed])
        if truth.repeats == "allow":
            again = truth.repeats_among(self.listed)
            yield part("repeats", truth.is_repeat, again)
            yield part("discoveries", ~truth.is_repeat, ~again)

    def _accuracy(self, judged: RelevanceJudgments) -> pl.DataFrame:
        return self._frame(judged, {"ndcg": judged.ndcg, "recall": judged.recall})

    def _frame(
        self, judged: RelevanceJudgments, formula_of: dict[str, Callable[[int], PerUser]]
    ) -> pl.DataFrame:
        columns = [self.truth.user_ids, pl.Series("relevant", judged.relevant.row_counts)]
        columns += [
            pl.Series(f"{name}@{k}", formula(k), nan_to_null=True)
            for name, formula in formula_of.items()
            for k in self.cutoffs
        ]
        return pl.DataFrame(columns)

    def _formula(self, name: str) -> Callable[[int], PerUser]:
        truth, training, listed = self.truth, self.truth.training, self.listed
        if METRICS[name].kind == "accuracy":
            return getattr(self.judged, name)
        if name == "uniqueness":
            return functools.partial(formulas.uniqueness, listed)
        assert training is not None
        if name == "serendipity":
            popular = np.vstack(
                [
                    training.popular_lists(some, max(self.cutoffs), truth.repeats)
                    for _, some in truth.batches()
                ]
            )
            return lambda k: formulas.serendipity(listed, k, self.judged, popular)
        if name == "diversity":
            step = 1 if training.categories else -(-len(listed) // MAX_CO_OCCURRENCE_LISTS)
            sampled = np.where(np.arange(len(listed))[:, None] % step == 0, listed, np.int32(-1))
            return lambda k: formulas.diversity(sampled, k, training.item_vectors)
        item_users = truth.per_item(training.seen.column_counts, listed).astype(np.int64)
        if name == "novelty":
            return lambda k: formulas.novelty(listed, k, item_users, training.histories.n_users)
        return lambda k: formulas.popularity(listed, k, item_users)


def errors_per_user(test: Dataset, predictions: NDArray[np.floating], names: Sequence[str]) -> pl.DataFrame:
    """`user_id`, the number of test `ratings`, and that user's own RMSE and MAE."""
    assert test.log.ratings is not None
    errors = np.abs(predictions.astype(np.float64) - test.log.ratings)
    counts, absolute, squared = (
        np.bincount(test.log.users, weights, test.n_users) for weights in (None, errors, errors**2)
    )
    rated = counts > 0
    means = {"rmse": np.sqrt(squared[rated] / counts[rated]), "mae": absolute[rated] / counts[rated]}
    return pl.DataFrame(
        {"user_id": test.user_ids.filter(rated), "ratings": counts[rated]}
        | {name: means[name] for name in names if name in means}
    )
