"""What evaluation knows of the training part: who had what, how popular items are, and how alike."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.roles import title_column
from penchant.data.sparse import SparseRows, starts_of
from penchant.models.base import Queries
from penchant.models.given import Given
from penchant.models.popular import Popular
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker, Repeats

HEAD_SHARE = 0.2
_MOST_LABELS = 1_000  # a text column with more values than this, or than half its items, is no category


@dataclass(frozen=True, eq=False)
class Training:
    histories: Histories
    user_ids: Ids
    items: pl.DataFrame

    @classmethod
    def of(cls, data: Dataset) -> "Training":
        return cls(data.histories, data.log.user_ids, data.items)

    @functools.cached_property
    def item_ids(self) -> Ids:
        return Ids(self.items["item_id"])

    @functools.cached_property
    def seen(self) -> SparseRows:
        """A 1 for each pair that occurs."""
        pairs = self.histories.matrix()
        return pairs.as_ones()

    @functools.cached_property
    def head(self) -> NDArray[np.bool_]:
        """The most popular fifth of the items that anybody had."""
        counts = self.seen.column_counts
        head = np.zeros(len(counts), bool)
        head[np.argsort(-counts, kind="stable")[: max(round(HEAD_SHARE * np.count_nonzero(counts)), 1)]] = (
            True
        )
        return head

    @functools.cached_property
    def categories(self) -> list[str]:
        """The item columns that hold labels which items share."""

        def is_category(column: pl.Series) -> bool:
            if column.dtype == pl.List(pl.String):
                return bool(column.list.len().sum())
            is_text = column.dtype == pl.String and not title_column([column.name])
            return is_text and 1 < column.drop_nulls().n_unique() <= min(_MOST_LABELS, column.count() / 2)

        return [column.name for column in self.items.drop("item_id") if is_category(column)]

    @functools.cached_property
    def item_vectors(self) -> SparseRows:
        """A unit vector for each item: of its labels if there are any, else of the users who had it."""
        if not self.categories:
            return self.seen.transposed().unit_rows()
        labels = pl.concat(
            pl.DataFrame({"label": self.items[name], "column": position})
            .with_row_index("item")
            .pipe(_one_label_a_row)
            for position, name in enumerate(self.categories)
        )
        entries = (
            labels.drop_nulls()
            .unique()
            .select("item", code=pl.struct("column", "label").rank("dense") - 1)
            .sort("item", "code")
        )
        counts, codes = (
            np.bincount(entries["item"].to_numpy(), minlength=self.items.height),
            entries["code"].to_numpy().astype(np.int32),
        )
        return SparseRows(
            starts_of(counts), codes, np.ones(len(codes), np.float32), int(codes.max()) + 1
        ).unit_rows()

    def popular_lists(self, rows: NDArray[np.int32], k: int, repeats: Repeats) -> NDArray[np.int32]:
        """What popularity would list for the users at `rows`."""
        fitted = Popular().fit(self.histories, Given())
        ranker = Ranker(Popular(), fitted, Fallback(fitted, False, None), self.histories)
        lists = ranker.recommend(
            Queries(self.histories, rows, stored=True), min(k, self.items.height), None, repeats
        )
        return np.where(lists.filled(), lists.items, np.int32(-1))


def _one_label_a_row(labels: pl.DataFrame) -> pl.DataFrame:
    return labels.explode("label") if labels["label"].dtype == pl.List else labels
