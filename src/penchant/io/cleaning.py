"""From a table to a clean log, with a record of each row that is left out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.coding import Coded
from penchant.data.column_names import ROLES
from penchant.data.event_columns import Arrays
from penchant.data.event_types import EventTypes
from penchant.data.events import MAX_VALUE, Events
from penchant.data.groups import group_keys
from penchant.data.ids import Ids
from penchant.data.provenance import Provenance
from penchant.data.read_options import Detected, ReadOptions
from penchant.errors import NoRowsError, counted
from penchant.io.event_weights import (
    TypeColumn,
    default_types,
    has_written_weights,
    is_implicit,
    meeting_rule,
    weighed,
)
from penchant.io.id_cells import IdCells, blank_rows, coded_ids, rows_with, stripped_labels
from penchant.io.log_columns import LogColumns
from penchant.io.parse.numbers import parse_numbers, shown_mark
from penchant.io.parse.times import EPOCH_UNITS, parse_times, typical_year
from penchant.io.sources.fetching import fetch
from penchant.io.sources.layout import is_header, is_total
from penchant.io.sources.table import Table
from penchant.runtime import parallel

_SCIENTIFIC = r"^\d[.,]\d+[eE]\+\d+$"
_OUTLIER_RARITY = 1_000  # a rating off the scale is a typo only if it is rarer than one in this many


class _RowFilter:
    """The rows still kept, and a count of the others. A row counts under its first reason."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self.detected = Detected()
        self.kept = np.ones(provenance.rows_read, bool)
        self.laid_out = ~self.kept  # empty rows, headers and totals, which name nobody

    def drop(self, reason: str, rows: NDArray[np.bool_]) -> None:
        if rows.any():
            self.provenance = self.provenance.dropping(reason, np.count_nonzero(rows & self.kept))
            self.kept &= ~rows

    def note(self, *notes: str) -> None:
        self.provenance = self.provenance.noting(*notes)


def _drop_non_rows(
    row_filter: _RowFilter, users: Coded, items: Coded, roles: Mapping[str, str], groups: Iterable[Coded]
) -> None:
    """Drop the rows with no item, with no user, session or basket, and those that only lay the table out."""
    no_user, no_item = blank_rows(users), blank_rows(items)
    row_filter.drop("empty", no_user & no_item)
    user_text, item_text = stripped_labels(users), stripped_labels(items)
    header = rows_with(users, is_header(user_text, roles["user"])) & rows_with(
        items, is_header(item_text, roles["item"])
    )
    row_filter.drop("the header again", header)
    last = len(row_filter.kept) - 1 - int(np.argmax(row_filter.kept[::-1]))
    for coded, text in ((users, user_text), (items, item_text)):
        totals = rows_with(coded, is_total(text))
        if totals[last] and np.count_nonzero(totals) == 1:
            row_filter.drop("a line of totals", totals)
    row_filter.laid_out = ~row_filter.kept
    for coded in groups:
        no_user &= blank_rows(coded)
    row_filter.drop("no user", no_user)
    row_filter.drop("no item", no_item)


def _read_numbers(column: pl.Series, row_filter: _RowFilter, table: Table) -> NDArray[np.float32]:
    if table.separator is not None:
        table.shown_decimal = shown_mark(column) or table.shown_decimal
    with np.errstate(over="ignore"):  # too large for float32 is infinite, and is dropped as such
        return parse_numbers(column, row_filter.kept, table.decimal, table.place).astype(
            np.float32, copy=False
        )


def _read_feedback(
    columns: dict[str, pl.Series], row_filter: _RowFilter, table: Table, options: ReadOptions
) -> dict[str, NDArray[np.float32]]:
    """The ratings, and the weights before any event types count."""
    numbers: dict[str, NDArray[np.float32]] = {
        role: _read_numbers(columns.pop(role), row_filter, table)
        for role in ("rating", "weight")
        if role in columns
    }
    has_weights = "weight" in numbers or is_implicit(options)
    if "rating" in numbers and has_weights and not np.isfinite(numbers["rating"][row_filter.kept]).any():
        row_filter.note("The rating column is empty, and was not used.")
        del numbers["rating"]
    if options.prefer is not None:
        meets = meeting_rule(table, options.prefer, row_filter.kept)
        row_filter.note(
            f"{np.count_nonzero(meets & row_filter.kept):,} rows meet the rule {options.prefer}; "
            "the others are seen and not liked."
        )
        quantities = numbers.get("weight", np.float32(1))
        numbers["weight"] = np.where(np.isnan(quantities), np.float32(1), quantities) * meets
    return numbers


def _read_types(
    column: TypeColumn,
    numbers: dict[str, NDArray[np.float32]],
    row_filter: _RowFilter,
    table: Table,
    options: ReadOptions,
    allows_new_types: bool,
) -> tuple[NDArray[np.int32], EventTypes]:
    """Each row's type, and the types' weights, which are also put into `numbers`."""
    roles, keys = row_filter.provenance.columns, column.keys()
    written = column.written_weights(table, row_filter.kept) if has_written_weights(table, roles) else None
    if options.event_weights is None:
        types = written or default_types(column.names(row_filter.kept))
    else:
        if not allows_new_types:
            column.require_weights(options.event_weights, row_filter.kept)
        types = EventTypes.of(options.event_weights).including(column.names(row_filter.kept))
        row_filter.drop("no event type", keys == 0)
    if "rating" not in numbers or options.event_weights is not None:
        before = written if roles.get("weight") == "weight" else None
        numbers["weight"] = weighed(numbers.get("weight"), keys, types, before)
    return keys, types


def _drop_unusable_feedback(numbers: dict[str, NDArray[np.float32]], row_filter: _RowFilter) -> None:
    """Drop the rows that lack what models learn from."""
    for role in list(numbers)[:1]:
        if not (in_range := (numbers[role] >= -MAX_VALUE) & (numbers[role] <= MAX_VALUE)).all():
            row_filter.drop(f"a blank or infinite {role}", ~np.isfinite(numbers[role]))
            row_filter.drop(f"a {role} beyond ±{MAX_VALUE:g}", ~in_range & row_filter.kept)
    if "rating" in numbers and row_filter.kept.any():
        _drop_rating_outliers(numbers["rating"], row_filter)


def _drop_rating_outliers(ratings: NDArray[np.float32], row_filter: _RowFilter) -> None:
    """One 45 among stars would stretch the scale, and leave nothing liked."""
    step = len(ratings) // 20_000 + 1
    sample = ratings[::step][row_filter.kept[::step]]
    if len(sample) < _OUTLIER_RARITY:
        return
    top = np.quantile(sample, 1 - 1 / _OUTLIER_RARITY, method="lower")
    if top > 0 and 4 <= len(np.unique(sample[sample <= top])) <= 21:
        above = ratings[(ratings > top) & row_filter.kept]
        if len(above) and above.min() > 2 * top:  # counts, unlike stars, have no such gap
            row_filter.drop(
                f"a rating far above the scale's top of {top:g}, such as {above[0]:g}", ratings > top
            )


def _read_times(
    column: pl.Series, row_filter: _RowFilter, table: Table, options: ReadOptions
) -> NDArray[np.int64] | None:
    times = parse_times(column, row_filter.kept, table.place, options.day_first, options.time_format)
    row_filter.detected = Detected(day_first=times.day_first, epoch_unit=times.epoch_unit)
    if times.nanoseconds.null_count() == len(column):
        row_filter.note("The time column is empty, and was not used.")
        return None
    if times.nanoseconds.has_nulls():
        row_filter.drop("no time", times.nanoseconds.is_null().to_numpy())
    if times.read_as:
        row_filter.note(f"Times were read as {times.read_as}.")
    return (times.nanoseconds.fill_null(0) if times.nanoseconds.has_nulls() else times.nanoseconds).to_numpy()


def _id_warnings(ids: Ids, noun: str) -> Iterator[str]:
    """Notes on ids that another program seems to have respelt."""
    if ids.numeric:
        return
    if len(rounded := ids.values.filter(ids.values.str.contains(_SCIENTIFIC))):
        yield (
            f"{counted(len(rounded), noun + ' id')}, such as {rounded[0]}, may have been rounded by a "
            "spreadsheet, which makes different ids equal. Export that column as text."
        )
    pointed = ids.values.filter(ids.values.str.ends_with(".0"))
    if len(twins := pointed.filter(pointed.str.strip_suffix(".0").is_in(ids.values.implode()))):
        yield f"Ids such as {twins[0][:-2]} and {twins[0]} count as two {noun}s ({len(twins):,} such pairs)."


def _indexed(
    coded: Coded, kept: NDArray[np.bool_], may_be_blank: bool, where: str
) -> tuple[NDArray[np.int32], Ids]:
    """Each kept row's index among the ids, or −1 for a blank."""
    blank = blank_rows(coded)[kept] if may_be_blank else None
    coded = coded if kept.all() else coded.keep(kept)
    if blank is None or not blank.any():
        return coded.indexed(where)
    indices = np.full(len(blank), -1, np.int32)
    indices[~blank], ids = coded.keep(~blank).indexed(where)
    return indices, ids


def clean_log(
    cells: IdCells, found: LogColumns, options: ReadOptions, allows_new_types: bool
) -> tuple[Events, NDArray[np.bool_], Provenance, Detected]:
    """The table's usable rows, which rows those are, their provenance, and how the times were written.

    Unless `allows_new_types`, any `event_weights` have to name every type.
    """
    table, roles = cells.table, found.roles
    as_text = ("rating", "weight") * (table.decimal == ",")
    as_text += ("time",) * (options.time_format not in (None, *EPOCH_UNITS))
    columns = fetch(table, {role: roles[role] for role in ROLES if role in roles}, as_text)
    users, items = (coded_ids(columns.pop(role), table) for role in ("user", "item"))
    row_filter = _RowFilter(Provenance(table.name, len(users.codes), dict(roles), notes=table.notes))
    groups = {role: cells[roles[role]] for role in ("session", "basket") if role in roles}
    _drop_non_rows(row_filter, users, items, roles, groups.values() if found.keeps_anonymous else ())

    numbers, keys, types = _read_feedback(columns, row_filter, table, options), None, None
    if "event" in roles:
        column = TypeColumn.of(roles["event"], cells[roles["event"]])
        keys, types = _read_types(column, numbers, row_filter, table, options, allows_new_types)
    _drop_unusable_feedback(numbers, row_filter)
    times = _read_times(columns.pop("time"), row_filter, table, options) if "time" in columns else None

    kept = row_filter.kept
    if not kept.any():
        reasons = ", ".join(f"{reason} ({rows:,})" for reason, rows in row_filter.provenance.dropped.items())
        raise NoRowsError(f"{table.name} has no usable rows: {reasons}. Check the columns {dict(roles)}.")
    if not kept.all():
        for noun, coded in (("user", users), ("item", items)):
            if lost := np.count_nonzero(
                coded.keep(~blank_rows(coded) & ~row_filter.laid_out).used() & ~coded.keep(kept).used()
            ):
                row_filter.note(f"{counted(int(lost), noun)} had only rows that were dropped.")
    (user_indices, user_ids), (item_indices, item_ids), *of_groups = parallel.run(
        lambda role, coded: _indexed(
            coded, kept, bool(groups) and role != "item", f"The column {roles[role]} of {table.name}"
        ),
        [("user", users), ("item", items), *groups.items()],
    )
    del users, items
    row_filter.note(*_id_warnings(user_ids, "user"), *_id_warnings(item_ids, "item"))
    read = {"ratings": numbers.get("rating"), "weights": numbers.get("weight"), "times": times, "types": keys}
    rows = slice(None) if kept.all() else kept
    kept_columns: Arrays = {name: column[rows] for name, column in read.items() if column is not None}
    for role, (indices, ids) in zip(groups, of_groups, strict=True):
        kept_columns |= {f"{role}s": np.append(group_keys(ids.values), 0)[indices], f"{role}_ids": ids}
    log = Events(
        user_indices,
        item_indices,
        user_ids=user_ids,
        item_ids=item_ids,
        ordered=bool(options.ordered),
        event_types=types,
        **kept_columns,
    ).with_anonymous_numbered()
    if log.ratings is not None and pairs.count_repeats(log.users, log.items):
        latest = pairs.latest_of_pairs(log.users, log.items, None if log.ordered else log.times)
        replaced = np.zeros(len(kept), bool)
        replaced[kept] = ~latest
        row_filter.drop("replaced by a later rating of the same item", replaced)
        log = log.take(latest)
    year = typical_year(log.times) if row_filter.detected.epoch_unit and log.times is not None else None
    return log, row_filter.kept, row_filter.provenance, replace(row_filter.detected, year=year)
