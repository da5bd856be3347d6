"""`penchant.read`: a log, and the tables that describe it, as one data set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import progress
from penchant.data import roles
from penchant.data.account import Account
from penchant.data.attributes import match_ids, read_attributes
from penchant.data.behaviour import Behaviour, event_columns
from penchant.data.catalogue import Catalogue, most_frequent, tidied
from penchant.data.cleaning import Spelling, clean_log
from penchant.data.coding import Coded
from penchant.data.dataset import Dataset
from penchant.data.fetching import fetch
from penchant.data.ids import Ids
from penchant.data.journaled import with_journal
from penchant.data.kinds import Kind
from penchant.data.layout import Hints
from penchant.data.log import Log
from penchant.data.movielens import find_release, open_description
from penchant.data.objects import is_sparse_matrix
from penchant.data.roles import Column
from penchant.data.sources import open_table
from penchant.data.table import Table, require_polars_threads
from penchant.errors import PenchantError, warn
from penchant.files import PathLike
from penchant.options import checked, public

_MOVIELENS = "movielens:"


@public
def read(
    source: Any = None,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    weight: Column = None,
    time: Column = None,
    items: Any = None,
    users: Any = None,
    item_features: Mapping[str, Kind] | None = None,
    user_features: Mapping[str, Kind] | None = None,
    encoding: str | None = None,
    table_encoding: str | None = None,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    time_format: str | None = None,
    liked: float | None = None,
    prefer: str | None = None,
    event: str | int | None = None,
    event_weights: Mapping[Any, float] | None = None,
    store: PathLike | None = None,
) -> Dataset:
    """Read a log of ratings, purchases or clicks. `summary()` on the result says what was done.

    Args:
        source: A file, a pattern, "-" for standard input, a MovieLens folder or zip, a pandas, Polars
            or Arrow frame, or a SciPy sparse matrix. With none, the data set is the tables alone.
        user, item, rating, weight, time: Each column's name, or its position from 1. Usual names are
            recognised; False takes no such column. A rating is explicit feedback, a weight is the
            strength of implicit feedback, and with neither each row is one event.
        items, users: Tables of attributes, in any form that `source` may have.
        item_features, user_features: The kind of feature that some of their columns are, where it is not
            the one inferred: "number", "category", "labels", "text", "embedding", or "filter" for none.
        encoding: Of text files. The default is UTF-8.
        table_encoding: Of the item and user tables, if it differs.
        header: Whether the log has a header, where its first line does not show that.
        decimal: The decimal mark, where the numbers do not show it.
        day_first: Whether 01/02/2024 is in February, where the dates do not show that.
        time_format: A strptime format, or the unit of epoch times: "s", "ms", "us" or "ns".
        liked: The lowest rating that counts as a like. The default is 70% of the way up the scale.
        prefer: A rule for the rows that count as likes, such as "watch_time>60 or completed=1".
        event, event_weights: The column of event types, and a weight for each type.
        store: A server's event store, whose events and changes to items are added, and whose forgotten
            users are left out.
    """
    require_polars_threads()
    if isinstance(event_weights, Mapping):
        event_weights = {
            str(kind): checked(f"The weight of {kind}", value, float) for kind, value in event_weights.items()
        }
    behaviour = Behaviour(prefer, event, checked("event_weights", event_weights, dict[str, float] | None))
    spelling = Spelling(
        checked("day_first", day_first, bool | None), checked("time_format", time_format, str | None)
    )
    liked = checked("liked", liked, float | None)
    if behaviour and rating is None:
        rating = False
    if is_sparse_matrix(source) and rating:
        rating = 3
    asked = {"user": user, "item": item, "rating": rating, "weight": weight, "time": time}
    names = roles.given_names(*asked.values(), *behaviour.names())
    hints = Hints(
        checked("encoding", encoding, str | None),
        checked("header", header, bool | None),
        names,
        checked("decimal", decimal, Literal[".", ","] | None),
    )
    if isinstance(source, str) and source.lower().startswith(_MOVIELENS):
        from penchant.data.download import movielens_zip

        source = movielens_zip(source[len(_MOVIELENS) :])

    with progress.task("Reading"):
        release = find_release(source)
        if source is not None:
            data = _read_log(
                release.ratings(hints) if release else open_table(source, hints), asked, spelling, behaviour
            )
        elif items is None and users is None and store is None:
            raise PenchantError(
                "There is nothing to read. Give a log, or an item table (--items, or items= in Python)."
            )
        else:
            names_given = {role: name for role, name in asked.items() if isinstance(name, str)}
            data = Dataset(Log.empty(), pl.DataFrame(), account=Account("no log", columns=names_given))
        described: dict[str, Table | None] = {}
        for role, given in (("item", items), ("user", users)):
            if given is not None:
                described[role] = open_description(
                    given,
                    replace(hints, header=None, is_log=False, encoding=table_encoding or hints.encoding),
                )
            elif release:
                described[role] = release.items() if role == "item" else release.users()
        if is_sparse_matrix(source):
            rows, columns = (Ids(pl.Series("item_id", np.arange(size))) for size in source.shape)
            data = replace(
                data, log=data.log.with_ids(rows, columns), catalogue=Catalogue(columns.values.to_frame())
            )
        chosen = {
            side: checked(f"{side}_features", kinds or {}, dict[str, str])
            for side, kinds in (("item", item_features), ("user", user_features))
        }
        meaning: dict[str, Any] = {
            role: name for role, name in asked.items() if name is False or name in names
        }
        meaning |= {"prefer": prefer, "event": event, "event_weights": event_weights, "day_first": day_first}
        account = replace(
            data.account, options={name: value for name, value in meaning.items() if value is not None}
        )
        data = _described(replace(data, account=account, liked=liked, chosen_kinds=chosen), described)
        if store is not None:
            data = with_journal(data, store)
    if item_features or user_features:  # a kind that does not fit its column is an error now, not at the fit
        data.kinds("item")
        data.kinds("user")
    return data


@public
def movielens(name: str = "100k") -> Dataset:
    """A MovieLens release, downloaded once: 100k, 1m, 10m, 20m, 25m, 32m, latest or latest-small."""
    return read(f"{_MOVIELENS}{name}")


def as_dataset(data: Any) -> Dataset:
    return data if isinstance(data, Dataset) else read(data)


def _read_log(table: Table, asked: Mapping[str, Column], spelling: Spelling, behaviour: Behaviour) -> Dataset:
    """The log alone, with any item attributes that stand in its rows."""
    used, notes = behaviour.columns(table), []
    columns = roles.assign(table, asked, taken=used)
    log, kept, account = clean_log(table, columns, spelling, behaviour)
    spare = [name for name in table.columns if name not in (*columns.values(), *used)]
    in_log = _attributes_in_log(table, [name for name in spare if roles.is_item_attribute(name)], log, kept)
    if in_log:
        notes.append(f"Each item has its most frequent {', '.join(in_log)} from the log.")
    if log.ratings is not None and log.weights is not None:
        notes.append(
            f"Models learn from the ratings. To use {columns['weight']} instead, name it as the weight."
        )
    if log.ratings is None and (types := [name for name in event_columns(table) if name in spare]):
        notes.append(
            f"Every {types[0]} counts the same. Weigh them with --event-weights (event_weights= in Python)."
        )
    account = replace(account.noting(*notes), unused=tuple(name for name in spare if name not in in_log))
    return Dataset(log, pl.DataFrame(), account=account, catalogue=Catalogue(in_log=in_log))


def _attributes_in_log(table: Table, names: list[str], log: Log, kept: NDArray[np.bool_]) -> dict[str, Coded]:
    """Those of the named columns that mostly follow the item, as a customer's name would not."""
    columns = fetch(table, {f"attribute {name}": name for name in names}).values() if names else ()
    coded = {column.name: tidied(Coded.of(column).keep(kept), column.name, table) for column in columns}
    return {
        name: values
        for name, values in coded.items()
        if most_frequent(log.items, values, len(log.item_ids))[1] >= 0.5
    }


def _described(data: Dataset, tables: Mapping[str, Table | None]) -> Dataset:
    """With the item and user tables read, matched against the log, and joined to it."""
    account, frames = data.account, {}
    for role, table in tables.items():
        if table is not None:
            frame, notes = read_attributes(table, role, account.columns.get(role))
            if not len(data):
                frames[role], account = frame, account.noting(*notes)
                continue
            frames[role], match, is_poor = match_ids(
                frame, data.log.item_ids if role == "item" else data.log.user_ids, role
            )
            account = account.noting(*notes, match)
            if is_poor:
                warn(match)
    catalogue = replace(data.catalogue, table=frames.get("item", data.catalogue.table))
    log, items = catalogue.applied(data.log)
    return replace(data, log=log, items=items, users=frames.get("user"), account=account, catalogue=catalogue)
