"""The metrics for one list, or a few, of any ids. They share their formulas with `evaluate`.

`relevant` is a collection of items, or `{item: grade}`. With no `k`, the whole list counts.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from penchant.data.sparse import SparseRows, starts_of
from penchant.errors import PenchantError
from penchant.evaluation.metrics import formulas
from penchant.evaluation.metrics.formulas import ListMatrix, RelevanceJudgments
from penchant.runtime.options import Count, checked, public

__all__ = [
    "average_precision", "coverage", "dcg", "diversity", "f1", "gini", "hit_rate", "mae",
    "mean_average_precision", "mrr", "ndcg", "novelty", "popularity", "precision", "recall", "rmse",
    "serendipity", "uniqueness",
]  # fmt: skip

Items = Iterable[Hashable]
Relevant = Items | Mapping[Any, float]

_HIGHEST_GRADE = 1_000  # 2 to this power still fits a float


class _Batch:
    """Lists of ids as a matrix of indices."""

    def __init__(self, lists: Iterable[Items], k: int | None) -> None:
        self.index_of: dict[str, int] = {}
        rows = [self.indices(items) for items in lists]
        width = max(map(len, rows), default=0)
        self.k: int = max(width, 1) if k is None else checked("k", k, Count)
        self.listed: ListMatrix = np.array(
            [row + [-1] * (width - len(row)) for row in rows], np.int32
        ).reshape(len(rows), width)

    def indices(self, items: Items) -> list[int]:
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise PenchantError(f"Give a list of items, and not {items!r}.")
        return [self.index_of.setdefault(str(item), len(self.index_of)) for item in items]

    def sparse(self, rows: Sequence[Mapping[int, float]], n_columns: int) -> SparseRows:
        columns = np.array([column for row in rows for column in row], np.int32)
        values = np.array([value for row in rows for value in row.values()], np.float32)
        return SparseRows(starts_of(np.array([len(row) for row in rows], int)), columns, values, n_columns)

    def judged(self, relevant: Iterable[Relevant], graded: bool = False) -> RelevanceJudgments:
        rows = [
            dict(zip(self.indices(row), _numbers(row.values()), strict=True))
            if isinstance(row, Mapping)
            else dict.fromkeys(self.indices(row), 1.0)
            for row in relevant
        ]
        if len(rows) != len(self.listed):
            raise PenchantError(f"There are {len(self.listed)} lists and {len(rows)} sets of relevant items.")
        matrix = self.sparse(rows, len(self.index_of))
        if graded and matrix.values.max(initial=0) > _HIGHEST_GRADE:
            raise PenchantError(f"A grade is above {_HIGHEST_GRADE:,}. Take the logarithm of counts first.")
        return RelevanceJudgments.of(self.listed, matrix.where(matrix.values > 0))

    def counts(self, by_item: Mapping[Any, int]) -> Any:
        by_text = {str(item): count for item, count in by_item.items()}
        return np.array([*(by_text.get(item, 0) for item in self.index_of), 0])


def _numbers(values: Iterable[float]) -> Any:
    try:
        return np.asarray_chkfinite(list(values), float)
    except TypeError, ValueError:
        raise PenchantError("Grades and ratings must be finite numbers.") from None


def _accuracy(name: str, recommended: Items, relevant: Relevant, k: int | None) -> float:
    batch = _Batch([recommended], k)
    return float(getattr(batch.judged([relevant], graded="dcg" in name), name)(batch.k)[0])


def _by_grades(name: str, ranked: Iterable[Any], relevant: Relevant | int | None, k: int | None) -> float:
    if isinstance(relevant, int):  # as in ndcg(grades, 5)
        relevant, k = None, relevant
    if relevant is None:
        relevant = dict(enumerate(ranked))
        ranked = list(relevant)
    return _accuracy(name, ranked, relevant, k)


@public
def precision(recommended: Items, relevant: Relevant, k: int | None = None) -> float:
    return _accuracy("precision", recommended, relevant, k)


@public
def recall(recommended: Items, relevant: Relevant, k: int | None = None, *, capped: bool = False) -> float:
    """Hits over the relevant items or, if `capped`, over at most `k` of them."""
    return _accuracy("recall_capped" if capped else "recall", recommended, relevant, k)


@public
def f1(recommended: Items, relevant: Relevant, k: int | None = None) -> float:
    return _accuracy("f1", recommended, relevant, k)


@public
def hit_rate(recommended: Items, relevant: Relevant, k: int | None = None) -> float:
    return _accuracy("hit_rate", recommended, relevant, k)


@public
def mrr(recommended: Items, relevant: Relevant, k: int | None = None) -> float:
    return _accuracy("mrr", recommended, relevant, k)


@public
def average_precision(recommended: Items, relevant: Relevant, k: int | None = None) -> float:
    return _accuracy("map", recommended, relevant, k)


@public
def mean_average_precision(
    lists: Iterable[Items], relevant: Iterable[Relevant], k: int | None = None
) -> float:
    """Over the lists whose users have anything relevant."""
    batch = _Batch(lists, k)
    judged = batch.judged(relevant)
    return float(judged.map(batch.k).sum() / max(int(np.count_nonzero(judged.relevant.row_counts)), 1))


@public
def dcg(ranked: Iterable[Any], relevant: Relevant | None = None, k: int | None = None) -> float:
    """Of grades in ranked order or, with `relevant`, of items."""
    return _by_grades("dcg", ranked, relevant, k)


@public
def ndcg(
    ranked: Iterable[Any], relevant: Relevant | None = None, k: int | None = None, *, linear: bool = False
) -> float:
    """Of grades in ranked order or, with `relevant`, of items. The gain is 2^grade − 1, unless `linear`."""
    return _by_grades("ndcg_linear" if linear else "ndcg", ranked, relevant, k)


@public
def serendipity(recommended: Items, relevant: Relevant, popular: Items, k: int | None = None) -> float:
    """`popular` is the list that popularity would have given this user."""
    batch = _Batch([recommended], k)
    obvious = np.array([batch.indices(popular)], np.int32)
    return float(formulas.serendipity(batch.listed, batch.k, batch.judged([relevant]), obvious)[0])


@public
def uniqueness(recommended: Items, k: int | None = None) -> float:
    batch = _Batch([recommended], k)
    return float(formulas.uniqueness(batch.listed, batch.k)[0])


@public
def diversity(recommended: Items, features: Mapping[Any, Collection[Any]], k: int | None = None) -> float:
    """`features` gives each item a vector of numbers, or a collection of labels such as genres."""
    batch, by_text = _Batch([recommended], k), {str(item): value for item, value in features.items()}
    column_of: dict[Any, int] = {}
    rows: list[dict[int, Any]] = []
    for item in batch.index_of:
        described = by_text.get(item, ())
        described = described.split("|") if isinstance(described, str) else described
        is_vector = not isinstance(described, set | frozenset) and not any(
            isinstance(one, str) for one in described
        )
        entries = enumerate(described) if is_vector else ((str(label), 1) for label in described)
        rows.append({column_of.setdefault(key, len(column_of)): value for key, value in entries})
    return float(formulas.diversity(batch.listed, batch.k, batch.sparse(rows, len(column_of)).unit_rows())[0])


@public
def popularity(recommended: Items, item_users: Mapping[Any, int], k: int | None = None) -> float:
    """`item_users` is the number of training users who had each item."""
    batch = _Batch([recommended], k)
    return float(formulas.popularity(batch.listed, batch.k, batch.counts(item_users))[0])


@public
def novelty(recommended: Items, item_users: Mapping[Any, int], n_users: int, k: int | None = None) -> float:
    """`item_users` is the number of the `n_users` training users who had each item."""
    batch = _Batch([recommended], k)
    return float(
        formulas.novelty(batch.listed, batch.k, batch.counts(item_users), checked("n_users", n_users, Count))[
            0
        ]
    )


def _exposures(lists: Iterable[Items], catalogue: int | Items, k: int | None) -> Any:
    batch = _Batch(lists, k)
    if isinstance(catalogue, Iterable):
        members = sorted(set(batch.indices(catalogue)))
        if not members:
            raise PenchantError("The catalogue is empty.")
        return formulas.exposure(batch.listed, batch.k, len(batch.index_of))[members]
    if len(batch.index_of) > checked("catalogue", catalogue, Count):
        raise PenchantError(
            f"The lists hold {len(batch.index_of):,} items, more than a catalogue of {catalogue:,}."
        )
    return formulas.exposure(batch.listed, batch.k, int(catalogue))


@public
def coverage(lists: Iterable[Items], catalogue: int | Items, k: int | None = None) -> float:
    """`catalogue` is its size, or its items."""
    return formulas.coverage(_exposures(lists, catalogue, k))


@public
def gini(lists: Iterable[Items], catalogue: int | Items, k: int | None = None) -> float:
    """`catalogue` is its size, or its items."""
    return formulas.gini(_exposures(lists, catalogue, k))


def _errors(predicted: Iterable[float], actual: Iterable[float]) -> Any:
    guesses, truths = _numbers(predicted), _numbers(actual)
    if guesses.shape != truths.shape or not guesses.size:
        raise PenchantError(f"There are {guesses.size} predictions and {truths.size} ratings.")
    return guesses - truths


@public
def rmse(predicted: Iterable[float], actual: Iterable[float]) -> float:
    return formulas.rmse(_errors(predicted, actual))


@public
def mae(predicted: Iterable[float], actual: Iterable[float]) -> float:
    return formulas.mae(_errors(predicted, actual))
