"""How alike two items are, whatever the model: by their labels if they have any, else by who had them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.tables import label_rows
from penchant.data.column_names import title_column
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows, side_by_side
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.spectral import Gram
from penchant.runtime import parallel
from penchant.runtime.forking import require_polars_threads

_MAX_LABELS = 1_000  # a text column with more values than this, or than half its items, is no category
_WIDTH = 128
_MAX_EVENTS = 1_500_000


def categories_of(items: pl.DataFrame) -> list[str]:
    """The columns that hold labels which items share."""

    def is_category(column: pl.Series) -> bool:
        if column.dtype == pl.List(pl.String):
            return bool(column.list.len().sum())
        is_text = column.dtype == pl.String and not title_column([column.name])
        return is_text and 1 < column.drop_nulls().n_unique() <= min(_MAX_LABELS, column.count() / 2)

    require_polars_threads()
    return [column.name for column in items.get_columns()[1:] if is_category(column)]


def sparse_vectors(items: pl.DataFrame, histories: Histories) -> SparseRows:
    """A unit vector for each item, so that a product is a cosine."""
    if categories := categories_of(items):
        return side_by_side([label_rows(items[name]) for name in categories]).unit_rows()
    return histories.matrix().as_ones().transposed().unit_rows()


def dense_vectors(items: pl.DataFrame, histories: Histories) -> NDArray[np.float32]:
    """Short padded vectors with nearly the same products, from an even sample of the users of a long log."""
    if by_labels := categories_of(items):
        vectors = sparse_vectors(items, histories)
    else:
        step = len(histories.events.columns) // _MAX_EVENTS + 1
        vectors = sparse_vectors(items, histories.take(np.arange(0, histories.n_users, step, dtype=np.int32)))
    if by_labels or vectors.n_columns <= _WIDTH:
        # The commonest labels get an axis each. The rest share them, with signs that cancel on average.
        ranks = np.argsort(np.argsort(-vectors.column_counts, kind="stable"))
        signs = np.where(ranks < _WIDTH, 1, np.random.default_rng(0).choice([-1, 1], len(ranks)))
        dense = padded_zeros(len(vectors), min(vectors.n_columns, _WIDTH))
        places = vectors.entry_rows(), ranks[vectors.columns] % _WIDTH
        np.add.at(dense, places, vectors.scaled(columns=signs).values)
        return dense
    with parallel.single_threaded_blas():
        axes, sizes = Gram(vectors.transposed()).leading(_WIDTH, np.random.default_rng(0), rounds=1)
    return padded(axes * np.sqrt(sizes).astype(np.float32))
