"""A log together with what a server's event store has gathered since."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import extras
from penchant.data.account import Journaled, Position
from penchant.data.catalogue import Catalogue
from penchant.data.coding import Coded
from penchant.data.dataset import Dataset
from penchant.data.histories import Histories
from penchant.data.ids import Ids, as_ids
from penchant.data.log import Log
from penchant.data.merging import merged
from penchant.data.roles import plain
from penchant.errors import PenchantError, counted, quoted
from penchant.files import PathLike

if TYPE_CHECKING:
    from penchant.journal import Entry

_SCHEMA: dict[str, Any] = {"number": int, "kind": str, "user_id": str, "item_id": str}
_SCHEMA |= {"rating": pl.Float32, "weight": pl.Float32, "time": int, "event_id": str, "attributes": str}
_EVENTS = pl.col("kind").is_in(["event", "click"]) & pl.col("user_id").is_not_null()


def with_journal(
    data: Dataset, store: PathLike, model: tuple[Histories, pl.DataFrame, Position | None] | None = None
) -> Dataset:
    """For an update, `model` has its histories, its item table and the entries that it already holds."""
    extras.require("serve")
    from penchant.journal import Journal

    with closing(Journal(store)) as journal:
        position = Position(*journal.head())
        after = position.shared_with(model and model[2])
        # What was sent to the server overrules a table, also one that comes after it.
        kinds = ("forget",) if data.catalogue.table is None else ("forget", "item")
        earlier, entries = map(
            _frame, (journal.entries(0, after, kinds), journal.entries(after, position.number))
        )
    forgotten = entries.filter(kind="forget")["user_id"]
    data, events = (
        _without(data, pl.concat([earlier["user_id"].drop_nulls(), forgotten])),
        entries.filter(_EVENTS),
    )
    like = model[0] if model and len(model[0].events.values) else data if len(data) else None
    is_rated = like.scale is not None if like else events["rating"].is_not_null().any()
    usable = events.filter(pl.col("rating").is_not_null() == is_rated)
    notes = [f"Added {counted(usable.height, 'event')} from the store {journal.name}."]
    if usable.height < events.height:
        kind = "no" if is_rated else "a"
        notes.append(f"Left out {counted(events.height - usable.height, 'stored event')} with {kind} rating.")
    if usable.height:
        if like and not is_rated and usable["weight"].has_nulls():
            histories = like.histories if isinstance(like, Dataset) else like
            usable = usable.with_columns(pl.col("weight").fill_null(histories.typical_weight))
        data = _extended(data, usable, is_rated)
    changes = [
        (item, json.loads(text))
        for item, text in earlier.vstack(entries).filter(kind="item")["item_id", "attributes"].rows()
    ]
    if changes:
        data = _changed(data, item_changes(changes, model[1] if model else data.items))
    exposures = (
        entries.filter(pl.col("kind").is_in(["impression", "click"]))
        .group_by("item_id")
        .agg(impressions=(pl.col("kind") == "impression").sum(), clicks=(pl.col("kind") == "click").sum())
    )
    account = replace(data.account.noting(*notes), rows_read=data.account.rows_read + usable.height)
    log, items = data.catalogue.applied(data.log)
    return replace(
        data,
        log=log,
        items=items,
        account=replace(account, journaled=Journaled(position, forgotten, exposures)),
    )


def _frame(pages: "Iterable[Sequence[Entry]]") -> pl.DataFrame:
    frames = [pl.DataFrame(list(map(tuple, page)), _SCHEMA, orient="row") for page in pages]
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *frames])


def _without(data: Dataset, users: pl.Series) -> Dataset:
    if data.users is not None and len(users):
        table = data.users
        data = replace(
            data, users=table.filter(~np.isin(range(table.height), Ids(table["user_id"]).index(users)))
        )
    gone = np.isin(data.log.users, data.log.user_ids.index(users))
    if not gone.any():
        return data
    return replace(
        data.take(~gone), account=data.account.dropping("of forgotten users", np.count_nonzero(gone))
    )


def with_more(ids: Ids, texts: pl.Series) -> tuple[Ids, pl.Series]:
    """The ids with any new ones among `texts`, and `texts` as they spell them."""
    found = ids.index(texts)
    texts = texts.clone().scatter(np.flatnonzero(found >= 0), ids.take(found[found >= 0], "").cast(pl.String))
    if (found >= 0).all():
        return ids, texts
    new = texts.filter(found < 0).unique()
    as_numbers = as_ids(new, "The store")
    return ids.joined(Ids((as_numbers if as_numbers.cast(pl.String).equals(new) else new).sort())), texts


def _extended(data: Dataset, events: pl.DataFrame, is_rated: bool) -> Dataset:
    (user_ids, users), (item_ids, items) = (
        with_more(data.log.user_ids, events["user_id"]),
        with_more(data.log.item_ids, events["item_id"]),
    )
    old = data.log.with_ids(user_ids, item_ids)

    def both(before: NDArray[Any] | None, after: pl.Series) -> NDArray[Any]:
        added = after.to_numpy()
        return np.concatenate([np.ones(len(old), added.dtype) if before is None else before, added])

    log = Log(
        np.concatenate([old.users, user_ids.index(users)]),
        np.concatenate([old.items, item_ids.index(items)]),
        user_ids,
        item_ids,
        both(old.ratings, events["rating"]) if is_rated else None,
        None if is_rated else both(old.weights, events["weight"].fill_null(1)),
        both(old.times, events["time"]) if old.times is not None or not len(old) else None,
    )
    blanks = np.zeros(events.height, np.int32)
    in_log = {
        name: Coded(np.append(one.codes, blanks), one.labels) for name, one in data.catalogue.in_log.items()
    }
    return replace(data, log=log, catalogue=Catalogue(data.catalogue.table, in_log))


def _changed(data: Dataset, changes: pl.DataFrame) -> Dataset:
    """Attributes that stood in the log's rows move into the table, where a change can reach them."""
    old = data.catalogue.applied(data.log)[1] if data.catalogue.in_log else data.catalogue.table
    table = changes if old is None else merged(old, changes, Ids(changes["item_id"]))[0]
    return replace(data, catalogue=Catalogue(table))


def item_changes(changes: Sequence[tuple[str, Mapping[str, Any]]], like: pl.DataFrame) -> pl.DataFrame:
    """A row for each item, with the last value given for each attribute, under the column names of `like`.

    A value that no longer suits its column, because the table was made anew since, is left out.
    """
    names = {plain(name): name for name in like.columns[1:]}
    types, cells = dict(like.schema), dict[str, dict[str, Any]]()
    ids, texts = with_more(Ids(like.to_series()), pl.Series([item for item, _ in changes], dtype=pl.String))
    for item, (_, attributes) in zip(texts, changes, strict=True):
        for given, value in attributes.items():
            name = names.setdefault(plain(given), given)
            try:
                cell = as_cell(value, types.get(name))
            except PenchantError:
                continue
            types[name] = cell.dtype if cell.dtype.is_float() else types.get(name, cell.dtype)
            cells.setdefault(name, {})[item] = cell.to_list()[0]
    keys = ids.take(np.unique(ids.index(texts)), "item_id")
    order = keys.cast(pl.String).to_list()
    return pl.DataFrame(
        [
            keys,
            *(
                pl.Series(name, [*map(column.get, order)], types[name], strict=False)
                for name, column in cells.items()
            ),
        ]
    )


def as_cell(value: Any, dtype: pl.DataType | None) -> pl.Series:
    """A JSON value as the one cell of a column of this type, or of a new column."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    try:
        if dtype is None or dtype == pl.Null:
            return pl.Series([value], dtype=pl.List(pl.String) if value == [] else None)
        if dtype == pl.String:
            return pl.Series(["|".join(value)] if isinstance(value, list) else [str(value)])
        if dtype == pl.Boolean and value in (0, 1):
            return pl.Series([bool(value)])
        if dtype.is_numeric() and (is_number or isinstance(value, bool)):
            is_whole = dtype.is_integer() and value == int(value)
            return pl.Series([value]).cast(dtype if is_whole or dtype.is_float() else pl.Float64)
        if dtype == pl.List(pl.String) and isinstance(value, str):
            return pl.Series([[part.strip() for part in value.split("|")]])
        if dtype.is_nested() and isinstance(value, list):
            return pl.Series([value]).cast(dtype)
        if dtype.is_temporal() and isinstance(value, str):
            return pl.Series([value]).str.to_datetime().cast(dtype)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        pass
    raise PenchantError(f"This column holds {dtype or 'new'} values, and cannot take {quoted(value)}.")
