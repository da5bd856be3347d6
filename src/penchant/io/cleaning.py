"""From a table to a clean log, with a record of each row that is left out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.coding import Coded
from penchant.data.event_columns import Arrays
from penchant.data.events import MAX_VALUE, Events
from penchant.data.ids import PLAIN_NUMBER, Ids
from penchant.data.provenance import Provenance
from penchant.data.read_options import Detected, ReadOptions
from penchant.data.sparse import count_each
from penchant.errors import NoRowsError, counted
from penchant.io.event_weights import EventWeights
from penchant.io.parse.escaping import unescaped
from penchant.io.parse.numbers import MISSING, parse_numbers, shown_mark
from penchant.io.parse.times import EPOCH_UNITS, parse_times, typical_year
from penchant.io.sources.fetching import fetch
from penchant.io.sources.layout import is_header, is_total
from penchant.io.sources.table import Table
from penchant.runtime import parallel

_ENOUGH_TO_TELL = 20  # distinct ids, to tell that "NULL" is not one of them
_SCIENTIFIC = r"^\d[.,]\d+[eE]\+\d+$"
_COULD_BE_NAMES = ["na", "null", "none", "nat", "guest", "anonymous", "unknown", "undefined"]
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


def _rows_with(coded: Coded, labels: pl.Series) -> NDArray[np.bool_]:
    """Which rows hold one of the marked labels."""
    marked = np.flatnonzero(labels.fill_null(False).to_numpy())
    return np.isin(coded.codes, marked) if len(marked) else np.zeros(len(coded.codes), bool)


def _text(coded: Coded) -> pl.Series:
    is_text = coded.labels.dtype == pl.String
    return coded.labels.str.strip_chars() if is_text else pl.Series(dtype=pl.String)


def _blank(coded: Coded) -> NDArray[np.bool_]:
    if coded.labels.dtype.is_float():
        return _rows_with(coded, coded.labels.fill_nan(None).is_null())
    if coded.labels.dtype != pl.String:
        return _rows_with(coded, coded.labels.is_null())
    text = _text(coded)
    blank = (text == "").fill_null(True)
    lower = text.str.to_lowercase()
    marker = (lower.is_in(MISSING + _COULD_BE_NAMES) | lower.str.contains(r"^#[a-z/0]+[!?]$")) & ~blank
    others = text.filter(~(marker | blank))
    if marker.any() and len(others):
        # "NA" can be somebody's name. But not among many numbers, nor as the busiest of many ids.
        among_numbers = others.str.contains(rf"^{PLAIN_NUMBER}(\.0)?$").all()
        if len(others) < _ENOUGH_TO_TELL:
            return _rows_with(coded, blank | (marker & ~lower.is_in(_COULD_BE_NAMES) & among_numbers))
        counts = pl.Series(count_each(coded.codes, len(text)))
        is_busiest = counts > counts.filter(~(marker | blank)).max()
        blank |= marker & (
            is_busiest | (among_numbers & lower.is_in(MISSING)) | ~lower.is_in(_COULD_BE_NAMES)
        )
    return _rows_with(coded, blank)


def _drop_non_rows(row_filter: _RowFilter, users: Coded, items: Coded, roles: Mapping[str, str]) -> None:
    """Drop the rows that name no user or no item, and those that only lay the table out."""
    no_user, no_item = _blank(users), _blank(items)
    row_filter.drop("empty", no_user & no_item)
    user_text, item_text = _text(users), _text(items)
    header = _rows_with(users, is_header(user_text, roles["user"])) & _rows_with(
        items, is_header(item_text, roles["item"])
    )
    row_filter.drop("the header again", header)
    last = len(row_filter.kept) - 1 - int(np.argmax(row_filter.kept[::-1]))
    for coded, text in ((users, user_text), (items, item_text)):
        totals = _rows_with(coded, is_total(text))
        if totals[last] and np.count_nonzero(totals) == 1:
            row_filter.drop("a line of totals", totals)
    row_filter.laid_out = ~row_filter.kept
    row_filter.drop("no user", no_user)
    row_filter.drop("no item", no_item)


def coded_ids(column: pl.Series, table: Table) -> Coded:
    coded = Coded.of(column)
    is_guarded = table.separator is not None and coded.labels.dtype == pl.String
    return Coded(coded.codes, unescaped(coded.labels, is_id=True)) if is_guarded else coded


def _read_numbers(column: pl.Series, row_filter: _RowFilter, table: Table) -> NDArray[np.float32]:
    if table.separator is not None:
        table.shown_decimal = shown_mark(column) or table.shown_decimal
    with np.errstate(over="ignore"):  # too large for float32 is infinite, and is dropped as such
        return parse_numbers(column, row_filter.kept, table.decimal, table.place).astype(
            np.float32, copy=False
        )


def _read_feedback(
    columns: dict[str, pl.Series], behaviour: EventWeights, row_filter: _RowFilter, table: Table
) -> dict[str, NDArray[np.float32]]:
    """The ratings and the weights. Rows that lack the one that models learn from are dropped."""
    numbers: dict[str, NDArray[np.float32]] = {
        role: _read_numbers(columns.pop(role), row_filter, table)
        for role in ("rating", "weight")
        if role in columns
    }
    if behaviour:
        weights, notes = behaviour.weights(table, row_filter.kept)
        row_filter.provenance = row_filter.provenance.noting(*notes)
        row_filter.drop("no event type", np.isnan(weights))
        quantity = numbers.get("weight", np.float32(1))  # a view has no quantity, and is one view
        quantity = np.where(np.isnan(quantity), np.float32(1), quantity)
        numbers["weight"] = weights * np.where(
            weights < 0, np.abs(quantity), quantity
        )  # a refund of −1 is one refund
    if len(numbers) > 1 and not np.isfinite(numbers["rating"][row_filter.kept]).any():
        row_filter.provenance = row_filter.provenance.noting("The rating column is empty, and was not used.")
        del numbers["rating"]
    for role in list(numbers)[:1]:
        if not (in_range := (numbers[role] >= -MAX_VALUE) & (numbers[role] <= MAX_VALUE)).all():
            row_filter.drop(f"a blank or infinite {role}", ~np.isfinite(numbers[role]))
            row_filter.drop(f"a {role} beyond ±{MAX_VALUE:g}", ~in_range & row_filter.kept)
    if "rating" in numbers and row_filter.kept.any():
        _drop_rating_outliers(numbers["rating"], row_filter)
    return numbers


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
        row_filter.provenance = row_filter.provenance.noting("The time column is empty, and was not used.")
        return None
    if times.nanoseconds.has_nulls():
        row_filter.drop("no time", times.nanoseconds.is_null().to_numpy())
    if times.read_as:
        row_filter.provenance = row_filter.provenance.noting(f"Times were read as {times.read_as}.")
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


def clean_log(
    table: Table, roles: Mapping[str, str], options: ReadOptions, behaviour: EventWeights
) -> tuple[Events, NDArray[np.bool_], Provenance, Detected]:
    """The table's usable rows, which rows those are, their provenance, and how the times were written."""
    as_text = ("rating", "weight") * (table.decimal == ",")
    as_text += ("time",) * (options.time_format not in (None, *EPOCH_UNITS))
    columns = fetch(table, roles, as_text)
    users, items = (coded_ids(columns.pop(role), table) for role in ("user", "item"))
    row_filter = _RowFilter(Provenance(table.name, len(users.codes), dict(roles), notes=table.notes))
    _drop_non_rows(row_filter, users, items, roles)

    numbers = _read_feedback(columns, behaviour, row_filter, table)
    times = _read_times(columns.pop("time"), row_filter, table, options) if "time" in columns else None

    kept = row_filter.kept
    if not kept.any():
        reasons = ", ".join(f"{reason} ({rows:,})" for reason, rows in row_filter.provenance.dropped.items())
        raise NoRowsError(f"{table.name} has no usable rows: {reasons}. Check the columns {dict(roles)}.")
    if not kept.all():
        for noun, coded in (("user", users), ("item", items)):
            if lost := np.count_nonzero(
                coded.keep(~_blank(coded) & ~row_filter.laid_out).used() & ~coded.keep(kept).used()
            ):
                row_filter.provenance = row_filter.provenance.noting(
                    f"{counted(int(lost), noun)} had only rows that were dropped."
                )
        users, items = users.keep(kept), items.keep(kept)
    (user_indices, user_ids), (item_indices, item_ids) = parallel.run(
        lambda coded, role: coded.indexed(f"The column {roles[role]} of {table.name}"),
        [(users, "user"), (items, "item")],
    )
    del users, items
    row_filter.provenance = row_filter.provenance.noting(
        *_id_warnings(user_ids, "user"), *_id_warnings(item_ids, "item")
    )
    read = {"ratings": numbers.get("rating"), "weights": numbers.get("weight"), "times": times}
    rows = slice(None) if kept.all() else kept
    kept_columns: Arrays = {name: column[rows] for name, column in read.items() if column is not None}
    log = Events(
        user_indices,
        item_indices,
        user_ids=user_ids,
        item_ids=item_ids,
        ordered=bool(options.ordered),
        **kept_columns,
    )
    if log.ratings is not None and pairs.count_repeats(log.users, log.items):
        latest = pairs.latest_of_pairs(log.users, log.items, log.times)
        replaced = np.zeros(len(kept), bool)
        replaced[kept] = ~latest
        row_filter.drop("replaced by a later rating of the same item", replaced)
        log = log.take(latest)
    year = typical_year(log.times) if row_filter.detected.epoch_unit and log.times is not None else None
    return log, row_filter.kept, row_filter.provenance, replace(row_filter.detected, year=year)
