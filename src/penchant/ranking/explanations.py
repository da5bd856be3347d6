"""Why each item is listed: the largest attributions of its score, and a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.column_names import title_column
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.io.write import flat
from penchant.kernels.attribution import largest_amounts
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Queries
from penchant.ranking.lists import Lists
from penchant.ranking.ranker import Ranker
from penchant.ranking.rerank.diversity import EXPLORE
from penchant.runtime import parallel
from penchant.runtime.forking import require_polars_threads
from penchant.scoring.attribution import Attributions

BASELINE, REST = "(baseline)", "(the rest)"

_CAUSES = 3
_WORTH_NAMING = 0.25  # of the largest share
_MAX_CELLS = 3e7
_BY_SOURCE = {
    EXPLORE: "Something that few have seen yet, shown to learn whether people like it",
    "fallback:popular": "A fallback, not personal: popular with other users",
    "fallback:trending": "A fallback, not personal: popular lately",
}
_GENERAL = "Well liked by other users"


@dataclass(frozen=True, eq=False)
class Causes:
    """A row for each place of each list. A cause is an item, or past the items a feature, or −1."""

    causes: NDArray[np.int32]
    amounts: NDArray[np.float32]
    baseline: NDArray[np.float32]
    is_liked: NDArray[np.bool_]
    """False for a low rating or, without ratings, for an item that was viewed and not bought."""
    is_rated: bool
    exact: bool


def causes_of(ranker: Ranker, queries: Queries, lists: Lists) -> Causes:
    """The few largest attributions of each row that the model chose."""
    k, histories = lists.k, queries.histories
    listed = np.where(lists.filled() & lists.came_from(ranker.model.source), lists.items, np.int32(-1))
    causes, amounts = (
        np.full((listed.size, _CAUSES), -1, np.int32),
        np.zeros((listed.size, _CAUSES), np.float32),
    )
    baseline, is_liked = np.zeros(listed.shape, np.float32), np.ones(causes.shape, bool)

    def explain(start: int, stop: int) -> bool:
        some, rows = queries.take(slice(start, stop)), slice(start * k, stop * k)
        explanation = ranker.scorer.explain(some, listed[start:stop])
        baseline[start:stop] = explanation.baseline
        if explanation.parts:
            whole = _merged(explanation.parts, histories.n_items)
            arrays = (*whole.causes.arrays[:2], whole.amounts, k, causes[rows].reshape(-1), amounts[rows])
            largest_amounts(*arrays, padded_zeros(1, 1))
            if histories.scale or histories.is_browsing is not None:
                is_liked[rows] = _are_liked(some.own_histories(), causes[rows])
        return explanation.exact

    sizes = np.where(
        queries.rows < 0, 0, histories.events.row_counts[queries.rows] if histories.n_users else 0
    )
    cells = np.append(0, np.cumsum((sizes + 16) * max(k, 16)))
    with parallel.single_threaded_blas():
        if ranker.fitted.explains_in_bulk:
            exact = [explain(*span) for span in parallel.row_spans(cells, int(_MAX_CELLS))]
        else:
            exact = parallel.run(explain, parallel.row_spans(cells, int(_MAX_CELLS) // 32))
    is_other = listed.reshape(-1) < 0  # a model may explain −1 as its last item
    causes[is_other], amounts[is_other] = -1, 0
    return Causes(causes, amounts, baseline.reshape(-1), is_liked, histories.scale is not None, all(exact))


def _merged(parts: Sequence[Attributions], n_items: int) -> Attributions:
    """One entry for each cause of each query, with features numbered after the items."""
    first = parts[0].causes
    if not any(part.of_features for part in parts) and all(
        part.causes.has_entries_of(first) for part in parts
    ):
        return Attributions(first, sum((part.amounts for part in parts[1:]), parts[0].amounts))
    width = n_items + max(part.causes.n_columns for part in parts)
    keys = [
        part.causes.entry_rows() * np.int64(width) + part.causes.columns + n_items * part.of_features
        for part in parts
    ]
    distinct = np.unique(np.concatenate(keys))
    amounts = padded_zeros(len(distinct), parts[0].amounts.shape[1])
    for part, own in zip(parts, keys, strict=True):
        amounts[distinct.searchsorted(own)] += part.amounts
    row_start = distinct.searchsorted(np.arange(len(first) + 1) * width).astype(np.int64)
    return Attributions(
        SparseRows(row_start, (distinct % width).astype(np.int32), amounts[:, 0], width), amounts
    )


def _are_liked(histories: Histories, causes: NDArray[np.int32]) -> NDArray[np.bool_]:
    queries = np.repeat(
        np.arange(histories.n_users, dtype=np.int32), causes.size // max(histories.n_users, 1)
    )
    pairs = histories.not_liked() if histories.scale else histories.consumed.matrix()
    is_there = pairs.as_ones().at(queries, causes.reshape(-1)).reshape(causes.shape) != 0
    return ~is_there if histories.scale else is_there


class ReasonFormatter:
    """Turns causes into the columns `because` and `reason`, with one item table's ids and titles."""

    def __init__(self, items: pl.DataFrame, features: Sequence[str]) -> None:
        require_polars_threads()
        ids, column = items["item_id"], title_column(items.columns[1:])
        titles = "item " + ids.cast(pl.String)
        if column is not None:
            titles = flat(items[column]).cast(pl.String).str.strip_chars().replace("", None).fill_null(titles)
        others = pl.Series("feature", [*features, BASELINE, REST], pl.String)
        self._n_items, self._names = len(ids), pl.concat([titles, others]).rechunk()
        self._ids = ids.extend_constant(None, len(others)).rechunk()
        self._features = pl.concat([others.clear(len(ids)), others]).rechunk()

    def columns(self, found: Causes, lists: Lists, model: str) -> list[pl.Series]:
        require_polars_threads()
        places = np.flatnonzero(lists.filled())

        def kept(array: NDArray[Any]) -> NDArray[Any]:
            return array[places] if len(places) < len(array) else array

        causes, amounts, baseline, is_liked = map(
            kept, (found.causes, found.amounts, found.baseline, found.is_liked)
        )
        scores, items, origins, is_own = (
            kept(part.reshape(-1))
            for part in (lists.scores, lists.items, lists.origins, lists.came_from(model))
        )
        baseline = np.where(is_own, baseline, scores)
        rest = scores - baseline - amounts.sum(axis=1)
        rest[np.abs(rest) <= 1e-5 * np.abs(scores)] = 0
        reasons = [_BY_SOURCE.get(source, _GENERAL) for source in lists.sources]
        return [
            self._because(causes, np.column_stack([amounts, baseline, rest])),
            self._sentences(causes, amounts, is_liked, items, reasons, origins, found.is_rated, found.exact),
        ]

    def _because(self, causes: NDArray[np.int32], amounts: NDArray[np.float32]) -> pl.Series:
        count, last = len(causes), len(self._names)
        causes = np.column_stack(
            [causes, np.broadcast_to(np.array([last - 2, last - 1], np.int32), (count, 2))]
        )
        kept = amounts != 0
        kept[:, -2] |= ~kept.any(axis=1)
        entries = SparseRows.from_places(causes, amounts, kept, last)
        picks = entries.columns.view(np.uint32)
        because = pl.DataFrame([self._ids[picks], self._features[picks], pl.Series("share", entries.values)])
        rows = pl.DataFrame(
            [pl.Series("row", entries.entry_rows()).set_sorted(), because.to_struct("because")]
        )
        return rows.group_by("row", maintain_order=True).agg("because")["because"]

    def _sentences(
        self,
        causes: NDArray[np.int32],
        amounts: NDArray[np.float32],
        is_liked: NDArray[np.bool_],
        items: NDArray[np.int32],
        plain: list[str],
        origins: NDArray[np.uint8],
        is_rated: bool,
        exact: bool,
    ) -> pl.Series:
        """Each is an opening, one or two names of the same kind, and perhaps a caveat."""
        first, second = causes[:, 0], causes[:, 1]
        is_feature, is_again = causes[:, :2] >= self._n_items, first == items
        has_first = (first >= 0) & ~is_again
        has_second = has_first & (second >= 0) & (second != items) & (is_feature[:, 0] == is_feature[:, 1])
        has_second &= amounts[:, 1] >= _WORTH_NAMING * amounts[:, 0]
        all_liked = is_liked[:, 0] & (is_liked[:, 1] | ~has_second)
        openings = ["Because you had it before", "Because your ratings favour its ", "Because you liked "]
        openings += ["Because of how you rated " if is_rated else "Because you looked at "]
        openings += ["Because you looked at it before", *plain]
        again = np.where(is_liked[:, 0] | is_rated, 0, 4)
        opening = np.select(
            [first < 0, is_again, is_feature[:, 0], all_liked], [origins.astype(int) + 5, again, 1, 2], 3
        )
        names, blank = self._names.extend_constant("", 1), len(self._names)
        pieces = [
            pl.Series(openings)[opening.astype(np.uint32)],
            names[np.where(has_first, first, blank).view(np.uint32)],
            pl.Series(["", " and "])[has_second.astype(np.uint32)],
            names[np.where(has_second, second, blank).view(np.uint32)],
        ]
        if not exact:
            pieces.append(pl.Series(["", " (approximately)"])[(first >= 0).astype(np.uint32)])
        return pl.select(reason=pl.concat_str(pieces)).to_series()
