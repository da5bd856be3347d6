"""`penchant.read`: a log, and the tables that describe it, as one data set."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.catalogue import Catalogue, most_frequent
from penchant.data.attributes.feature_types import Kind
from penchant.data.attributes.update_times import AttributeTimes
from penchant.data.coding import Coded
from penchant.data.column_names import ROLES, Column, given_names, is_item_attribute
from penchant.data.dataset import Dataset
from penchant.data.events import Events
from penchant.data.ids import Ids
from penchant.data.provenance import Provenance
from penchant.data.read_options import OPTION_NAMES, DecimalMark, Detected, ReadOptions
from penchant.errors import PenchantError, no_such, warn
from penchant.io.attributes import match_ids, read_attributes, tidied
from penchant.io.cleaning import clean_log
from penchant.io.datasets.movielens import find_release, open_description
from penchant.io.event_weights import is_implicit
from penchant.io.events.replay import with_store
from penchant.io.id_cells import IdCells
from penchant.io.log_columns import LogColumns, find_columns
from penchant.io.parse.conditions import parse_rule
from penchant.io.saved_options import (
    COLUMN_OPTIONS,
    column_options,
    decimal_marks,
    first_that_reads,
    is_like,
    time_options,
)
from penchant.io.sources.fetching import fetch
from penchant.io.sources.layout import Hints
from penchant.io.sources.objects import is_sparse_matrix
from penchant.io.sources.open import modified_time, open_table
from penchant.io.sources.table import Table
from penchant.runtime import progress
from penchant.runtime.files import PathLike
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import public
lazy from penchant.io.datasets.download import movielens_zip

_Side = Literal["item", "user"]

_MOVIELENS = "movielens:"
_SIDES: tuple[_Side, ...] = ("item", "user")
_SOURCES = ("items", "users", "store")


@public
def read(
    source: Any = None,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    weight: Column = None,
    time: Column = None,
    session: Column = None,
    basket: Column = None,
    event: Column = None,
    ordered: bool | None = None,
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
        session, basket, event: Likewise, the columns of session ids, of basket or order ids, and of event
            types. A row with no user is kept if it has a session or a basket. With no user column the
            sessions stand as the users, and with `user=False` or a named `basket` the baskets may.
        ordered: Whether the rows are in the order of the events. Otherwise times give the order.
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
        event_weights: A weight for each event type. By default a view is 1, a cart 3 and a purchase 5.
        store: A server's event store, whose events and changes to items are added, and whose forgotten
            users are left out.
    """
    arguments = locals()
    return read_like(source, ReadOptions(), {name: arguments[name] for name in (*OPTION_NAMES, *_SOURCES)})


def read_like(source: Any, earlier: ReadOptions, arguments: Mapping[str, Any]) -> Dataset:
    """`read` with these arguments. For the others, a fit's `earlier` options apply where they suit."""
    require_polars_threads()
    for name in arguments.keys() - {*OPTION_NAMES, *_SOURCES}:
        raise no_such("option", name, (*OPTION_NAMES, *_SOURCES), owner="read")
    items, users, store = (arguments.get(name) for name in _SOURCES)
    given = ReadOptions.of({name: value for name, value in arguments.items() if name not in _SOURCES})
    earlier = earlier.without(arguments)
    options = replace(earlier, **given.given())
    if is_implicit(options) and options.rating is None:
        given, options = replace(given, rating=False), replace(options, rating=False)
    if is_sparse_matrix(source) and options.rating:
        given = replace(given, rating=3)
    names = named_columns(options)
    hints = log_hints(earlier, given)
    if isinstance(source, str) and source.lower().startswith(_MOVIELENS):
        source = movielens_zip(source[len(_MOVIELENS) :])

    with progress.task("Reading"):
        release = find_release(source)
        if source is not None:
            data = _read_log(release.ratings(hints) if release else open_table(source, hints), earlier, given)
        elif items is None and users is None and store is None:
            raise PenchantError(
                "There is nothing to read. Give a log, or an item table (--items, or items= in Python)."
            )
        else:
            named = {role: name for role in ROLES if isinstance(name := getattr(options, role), str)}
            options = replace(options, detected={"log": earlier.detected.get("log", Detected())})
            data = Dataset(
                Events.empty(), pl.DataFrame(), provenance=Provenance("no log", 0, named, options=options)
            )
        described: dict[_Side, Table | None] = {}
        for side, table in zip(_SIDES, (items, users), strict=True):
            if table is not None:
                table_hints = Hints(
                    given.table_encoding or (None if earlier.table_encoding else given.encoding),
                    names=names,
                    decimal=given.decimal,
                    is_log=False,
                    earlier_encoding=earlier.table_encoding or earlier.encoding,
                )
                described[side] = open_description(table, table_hints)
            elif release:
                described[side] = release.items() if side == "item" else release.users()
        if is_sparse_matrix(source):
            rows, columns = (Ids(pl.Series("item_id", np.arange(size))) for size in source.shape)
            data = replace(
                data, log=data.log.with_ids(rows, columns), catalogue=Catalogue(columns.values.to_frame())
            )
        data = replace(data, liked=options.liked, chosen_kinds=options.feature_kinds())
        data = _described(data, described, earlier)
        if data.catalogue.table is not None:
            data = replace(data, item_times=AttributeTimes.of(data.catalogue.table, modified_time(items)))
        if store is not None:
            data = with_store(data, store)
    if options.item_features or options.user_features:  # a kind that does not fit is an error now
        data.kinds("item")
        data.kinds("user")
    return data


@public
def movielens(name: str = "100k") -> Dataset:
    """A MovieLens release, downloaded once: 100k, 1m, 10m, 20m, 25m, 32m, latest or latest-small."""
    return read(f"{_MOVIELENS}{name}")


def as_dataset(data: Any) -> Dataset:
    return data if isinstance(data, Dataset) else read(data)


def log_hints(earlier: ReadOptions, given: ReadOptions) -> Hints:
    return Hints(
        given.encoding,
        given.header,
        named_columns(replace(earlier, **given.given())),
        given.decimal,
        earlier=earlier.detected.get("log"),
        earlier_encoding=earlier.encoding,
        earlier_header=earlier.header,
    )


def named_columns(options: ReadOptions) -> list[str]:
    in_rule = parse_rule(options.prefer).columns if options.prefer is not None else ()
    return [*given_names(*(getattr(options, name) for name in COLUMN_OPTIONS)), *in_rule]


def _read_log(table: Table, earlier: ReadOptions, given: ReadOptions) -> Dataset:
    """The log alone. Its provenance holds the options that it was read with."""
    remembered = replace(earlier, **given.given())
    options = replace(remembered, **column_options(table, earlier, given))
    fit, cells = earlier.detected.get("log"), IdCells(table)
    columns = find_columns(table, options, cells.values, fit)
    allows_new_types = given.event_weights is None

    def attempt(columns: LogColumns, choice: tuple[DecimalMark | None, dict[str, Any]]) -> Dataset:
        table.decimal, for_times = choice
        for_times = {name: value for name, value in for_times.items() if getattr(given, name) is None}
        data, found = _cleaned(cells, columns, replace(options, **for_times), allows_new_types)
        found = replace(layout_of(table, found), roles=columns.roles)
        # Another source's options are those that it took, so that later ones like it take them too.
        kept = remembered
        if not is_like(table, fit):
            decimal = options.decimal and table.decimal
            time_format = options.time_format and for_times.get("time_format", given.time_format)
            kept = replace(options, header=given.header, decimal=decimal, time_format=time_format)
        return replace(
            data, provenance=replace(data.provenance, options=replace(kept, detected={"log": found}))
        )

    marks = decimal_marks(table, earlier, "log")
    choices = list(product(marks, time_options(table, columns.roles.get("time"), earlier)))
    try:
        return first_that_reads(choices, functools.partial(attempt, columns))
    except PenchantError as error:
        # A column that nobody asked for must not fail the read, as it would by keeping a line of subtotals.
        groups = columns.roles.keys() & {"session", "basket"}
        if groups and all(getattr(options, role) is None for role in groups):
            note = f"The rows with no user were dropped, since one cannot be read. {error}"
            columns = replace(columns, keeps_anonymous=False, notes=[*columns.notes, note])
            with contextlib.suppress(PenchantError):
                return first_that_reads(choices, functools.partial(attempt, columns))
        raise


def layout_of(table: Table, found: Detected) -> Detected:
    return replace(
        found,
        columns=tuple(table.columns),
        has_header=table.has_header,
        separator=table.separator,
        decimal=(table.decimal or table.shown_decimal) if table.separator else None,
    )


def _cleaned(
    cells: IdCells, columns: LogColumns, options: ReadOptions, allows_new_types: bool
) -> tuple[Dataset, Detected]:
    """With any item attributes that stand in the log's rows."""
    table, roles, notes = cells.table, columns.roles, list(columns.notes)
    log, kept, provenance, detected = clean_log(cells, columns, options, allows_new_types)
    spare = [name for name in table.columns if name not in (*roles.values(), *columns.others)]
    in_log = _attributes_in_log(table, [name for name in spare if is_item_attribute(name)], log, kept)
    if in_log:
        notes.append(f"Each item has its most frequent {', '.join(in_log)} from the log.")
    if log.ratings is not None and log.weights is not None:
        notes.append(
            f"Models learn from the ratings. To use {roles['weight']} instead, name it as the weight."
        )
    provenance = replace(
        provenance.noting(*notes), unused=tuple(name for name in spare if name not in in_log)
    )
    return Dataset(log, pl.DataFrame(), provenance=provenance, catalogue=Catalogue(in_log=in_log)), detected


def _attributes_in_log(
    table: Table, names: list[str], log: Events, kept: NDArray[np.bool_]
) -> dict[str, Coded]:
    """Those of the named columns that mostly follow the item, as a customer's name would not."""
    columns = fetch(table, {f"attribute {name}": name for name in names}).values() if names else ()
    coded = {column.name: tidied(Coded.of(column).keep(kept), column.name, table) for column in columns}
    return {
        name: values
        for name, values in coded.items()
        if most_frequent(log.items, values, len(log.item_ids))[1] >= 0.5
    }


def _attributes(
    table: Table, role: str, in_log: str | None, decimal: DecimalMark | None
) -> tuple[pl.DataFrame, list[str]]:
    table.decimal = decimal
    return read_attributes(table, role, in_log)


def _described(data: Dataset, tables: Mapping[_Side, Table | None], earlier: ReadOptions) -> Dataset:
    """With the item and user tables read, matched against the log, and joined to it."""
    provenance, frames = data.provenance, {}
    for role, table in tables.items():
        if table is not None:
            read_with = functools.partial(_attributes, table, role, provenance.columns.get(role))
            frame, notes = first_that_reads(decimal_marks(table, earlier, role), read_with)
            detected = provenance.options.detected | {role: layout_of(table, Detected())}
            provenance = replace(provenance, options=replace(provenance.options, detected=detected))
            ids = data.log.item_ids if role == "item" else data.log.user_ids
            if not len(ids):
                frames[role], provenance = frame, provenance.noting(*notes)
                continue
            frames[role], match, is_poor = match_ids(frame, ids, role)
            provenance = provenance.noting(*notes, match)
            if is_poor:
                warn(match)
    catalogue = replace(data.catalogue, table=frames.get("item", data.catalogue.table))
    log, items = catalogue.applied(data.log)
    return replace(
        data, log=log, items=items, users=frames.get("user"), provenance=provenance, catalogue=catalogue
    )
