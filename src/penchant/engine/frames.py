"""Lists as the long tables that callers get.

Building a frame is most of the cost of one user's list, so this keeps to Polars' cheapest calls. They
are also the ones that work after a fork.
"""

import functools
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.events import TYPE_WEIGHT, as_datetimes
from penchant.data.histories import Histories
from penchant.data.ids import Ids, gathered
from penchant.data.pairs import run_starts
from penchant.data.sequences import Sequences
from penchant.errors import in_field, no_such
from penchant.ranking.lists import Lists
from penchant.ranking.query_builder import nulls
from penchant.scoring.dense import Vectors

_FEW_ROWS = 50  # up to here, Polars takes a list sooner than an array
_OWN_COLUMNS = {"user_id", "query_id", "rank", "score", "source", "because", "reason"}


@functools.lru_cache(maxsize=64)
def _ranks(k: int) -> pl.Series:
    return pl.Series("rank", np.arange(1, k + 1, dtype=np.int32))


@functools.lru_cache(maxsize=64)
def _names(*sources: str) -> pl.Series:
    return pl.Series("source", sources, pl.String)


@functools.lru_cache(maxsize=64)
def _one_list(count: int, source: str = "") -> tuple[pl.Series, pl.Series]:
    return _ranks(count), _names(source).new_from_index(0, count)


def source_column(sources: Sequence[str], numbers: NDArray[np.integer]) -> pl.Series:
    return gathered(_names(*sources), numbers)


def attribute_columns(table: pl.DataFrame, names: str | Sequence[str] | None) -> list[pl.Series]:
    """The asked columns of an item or user table, renamed where a list has such a column itself."""
    key, *available = table.columns
    columns = []
    for name in dict.fromkeys([names] if isinstance(names, str) else () if names is None else names):
        if name != key and name not in available:
            with in_field("columns"):
                raise no_such("column", name, available, owner=f"The {key.removesuffix('_id')} table")
        if name != key:
            columns.append(table[name].alias(key.removesuffix("id") + name if name in _OWN_COLUMNS else name))
    return columns


def list_frame(
    lists: Lists, query_ids: pl.Series, ids: Ids, name: str, attributes: Sequence[pl.Series]
) -> pl.DataFrame:
    """A row for each place: the query's id, the id listed (as `name`), rank, score, source, attributes."""
    sources = lists.sources
    if len(lists.counts) == 1 and len(sources) <= 1:
        count = lists.counts.item()
        query_id, (rank, source) = query_ids.new_from_index(0, count), _one_list(count, *sources)
        listed, scores = lists.items[0, :count], lists.scores[0, :count]
    else:
        listed, ranks, scores, origins = lists.flattened()
        query_id = gathered(query_ids, np.repeat(np.arange(len(lists), dtype=np.uint32), lists.counts))
        rank = pl.Series("rank", ranks)
        if len(sources) <= 1:
            source = _names(*sources or [""]).new_from_index(0, len(listed))
        else:
            source = source_column(sources, origins)
    if len(listed) <= _FEW_ROWS:
        listed_ids = pl.Series(name, ids.listed(listed), pl.Int64) if ids.numeric else ids.take(listed, name)
        columns = [listed_ids, rank, pl.Series("score", scores.tolist(), pl.Float32), source]
    else:
        columns = [ids.take(listed, name), rank, pl.Series("score", scores), source]
    if attributes:
        columns += [gathered(attribute, listed) for attribute in attributes]
    return query_id.to_frame().hstack(columns, in_place=True)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One frame from several of one schema."""
    return functools.reduce(lambda top, rest: top.vstack(rest, in_place=True), frames)


def with_unknown(ranked: pl.DataFrame, query_id: pl.Series, unknown: pl.Series) -> pl.DataFrame:
    """One query's list, followed by ids that are not in the catalogue."""
    ids = pl.Series(list(dict.fromkeys(unknown.to_list())), dtype=unknown.dtype)
    count = len(ids)
    given = {
        query_id.name: query_id.new_from_index(0, count),
        "item_id": ids,
        "rank": _ranks(ranked.height + count).slice(ranked.height),
        "score": pl.Series(np.zeros(count, np.float32)),
        "source": _names("fallback:unknown").new_from_index(0, count),
    }
    tail = [given.get(column.name, nulls(column, count)).alias(column.name) for column in ranked]
    return pl.DataFrame([top.cast(rest.dtype).append(rest) for top, rest in zip(ranked, tail, strict=True)])


def history_frame(
    histories: Histories, query_ids: pl.Series, item_ids: Ids, attributes: Sequence[pl.Series]
) -> pl.DataFrame:
    """In order of the events, unless the histories have only times, or nothing, to tell it."""
    events, has_order = histories.events, histories.order is not None or histories.types is not None
    entries = Sequences.of(histories).entries if has_order else slice(None)
    rows, items = events.entry_rows(), events.columns[entries]
    columns = [
        gathered(query_ids, rows),
        item_ids.take(items, "item_id"),
        pl.Series("rating" if histories.scale else "weight", events.values[entries]),
    ]
    if histories.times is not None:
        columns.append(as_datetimes(histories.times[entries]))
    for name, keys in (("session", histories.sessions), ("basket", histories.baskets)):
        if keys is not None:
            columns.append(_numbered(name, rows, keys[entries]))
    if histories.types is not None and (types := histories.event_types) is not None:
        names = pl.Series("event_type", [*types.names, None], pl.String)
        columns.append(gathered(names, types.indices(histories.types[entries]) % len(names)))
        if not histories.scale:
            columns.append(pl.Series(TYPE_WEIGHT, types.weights_of(histories.types[entries])))
    taken = {column.name for column in columns}
    for attribute in attributes:
        name = f"item_{attribute.name}" if attribute.name in taken else attribute.name
        columns.append(gathered(attribute, items).alias(name))
    return pl.DataFrame(columns)


def _numbered(name: str, rows: NDArray[np.int32], keys: NDArray[np.int64]) -> pl.Series:
    """Each row's groups from 1, as they first appear. A model keeps only hashes of their ids."""
    named, numbers = np.flatnonzero(keys), np.full(len(keys), np.nan)
    named = named[np.lexsort((keys[named], rows[named]))]
    is_first = run_starts(rows[named], keys[named])
    firsts = np.sort(named[is_first])
    own_firsts = named[is_first][np.cumsum(is_first) - 1]
    numbers[named] = firsts.searchsorted(own_firsts) - rows[firsts].searchsorted(rows[named]) + 1
    return pl.Series(name, numbers, nan_to_null=True).cast(pl.Int32)


def vector_frame(vectors: Vectors, ids: Ids, name: str) -> pl.DataFrame:
    known = np.flatnonzero(vectors.known[: len(ids)])  # anonymous histories follow the users
    columns = [ids.take(known, name), pl.Series("offset", vectors.offsets[known])]
    return pl.DataFrame(columns + ([pl.Series("vector", vectors.factors[known])] if vectors.width else []))


def weight_frame(
    query_ids: pl.Series, users: Vectors, rows: NDArray[np.int32], names: NDArray[np.str_]
) -> pl.DataFrame:
    """Each user's intercept, and then their weights from the largest in size down."""
    weights = np.column_stack([users.offsets[rows], users.factors[rows]])
    order = np.argsort(-np.abs(weights) - np.append(np.inf, np.zeros(len(names))), axis=1, kind="stable")
    query_id = query_ids[np.repeat(np.arange(len(rows), dtype=np.uint32), weights.shape[1])]
    features = pl.Series("feature", np.append("(intercept)", names)[order].ravel().tolist(), pl.String)
    return pl.DataFrame(
        [query_id, features, pl.Series("weight", np.take_along_axis(weights, order, 1).ravel())]
    )
