"""From a table to a clean log: one array for each role, and an account of each row left out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.account import Account
from penchant.data.coding import Coded
from penchant.data.fetching import fetch
from penchant.data.ids import PLAIN_NUMBER, Ids
from penchant.data.numbers import MISSING, parse_numbers
from penchant.data.table import Table
from penchant.data.times import EPOCH_UNITS, parse_times
from penchant.errors import PenchantError

A = TypeVar("A", bound=np.ndarray)

_ENOUGH_TO_TELL = 20  # distinct ids, to tell that "NULL" is not one of them
_LONG_CODE = 16  # characters, as in UUIDs and hashes


@dataclass(frozen=True)
class Spelling:
    """What the user said about how numbers and times are written. None leaves it to the cells."""

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    time_format: str | None = None


@dataclass(frozen=True, eq=False)
class Log:
    """Rows in their input order. Users and items are indices into `user_ids` and `item_ids`."""

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    user_ids: Ids
    item_ids: Ids
    ratings: NDArray[np.float32] | None = None
    weights: NDArray[np.float32] | None = None
    times: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.users)

    def keep(self, rows: NDArray[np.bool_]) -> "Log":
        """Some rows, with the same ids."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            ratings=_kept(self.ratings, rows),
            weights=_kept(self.weights, rows),
            times=_kept(self.times, rows),
        )

    def with_ids(self, user_ids: Ids, item_ids: Ids) -> "Log":
        """The same rows, indexed by other id tables that hold every id in use."""
        return replace(
            self,
            users=_reindexed(self.users, self.user_ids, user_ids),
            items=_reindexed(self.items, self.item_ids, item_ids),
            user_ids=user_ids,
            item_ids=item_ids,
        )


def _reindexed(indices: NDArray[np.int32], old: Ids, new: Ids) -> NDArray[np.int32]:
    return indices if old.values.equals(new.values) else new.index(old.values)[indices]


def _kept(values: A | None, rows: NDArray[np.bool_]) -> A | None:
    return values if values is None or rows.all() else values[rows]  # type: ignore[return-value]


class _Sieve:
    """The rows still kept, and the account of the others. A row counts under its first reason."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.kept = np.ones(account.rows_read, bool)

    def drop(self, reason: str, rows: NDArray[np.bool_]) -> None:
        if rows.any():
            self.account = self.account.dropping(reason, np.count_nonzero(rows & self.kept))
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
    marker = text.str.to_lowercase().is_in(MISSING).fill_null(True)
    others = text.filter(~marker)
    if (marker & ~blank).any() and len(others) >= _ENOUGH_TO_TELL:
        # "NA" can be somebody's name, but not among ids that are all numbers or all long codes.
        lengths = others.str.len_bytes()
        all_codes = lengths.n_unique() == 1 and lengths[0] >= _LONG_CODE
        if all_codes or others.str.contains(rf"^{PLAIN_NUMBER}(\.0)?$").all():
            blank = marker
    return _rows_with(coded, blank)


def _drop_non_rows(sieve: _Sieve, users: Coded, items: Coded, roles: Mapping[str, str]) -> None:
    """Drop the rows that name no user or no item, and those that only lay the table out."""
    no_user, no_item = _blank(users), _blank(items)
    sieve.drop("empty", no_user & no_item)
    user_text, item_text = _text(users), _text(items)
    header = _rows_with(users, user_text == roles["user"]) & _rows_with(items, item_text == roles["item"])
    sieve.drop("the header again", header)
    last = len(sieve.kept) - 1 - int(np.argmax(sieve.kept[::-1]))
    for coded, text in ((users, user_text), (items, item_text)):
        totals = _rows_with(coded, text.str.contains(r"(?i)^(grand )?totals?:?$"))
        if totals[last] and np.count_nonzero(totals) == 1:
            sieve.drop("a line of totals", totals)
    sieve.drop("no user", no_user)
    sieve.drop("no item", no_item)


def clean_log(
    table: Table, roles: Mapping[str, str], spelling: Spelling, weights: NDArray[np.float32] | None = None
) -> tuple[Log, NDArray[np.bool_], Account]:
    """The table's usable rows, which rows those are, and the account.

    `weights` stands in for the weight column, with one value for each row of the table.
    """
    as_text = ("rating", "weight") * (spelling.decimal == ",")
    as_text += ("time",) * (spelling.time_format not in (None, *EPOCH_UNITS))
    columns = fetch(table, roles, as_text)
    users, items = Coded.of(columns.pop("user")), Coded.of(columns.pop("item"))
    sieve = _Sieve(Account(table.name, len(users.codes), dict(roles), notes=table.notes))
    _drop_non_rows(sieve, users, items, roles)

    numbers = {} if weights is None else {"weight": weights}
    for role in {"rating", "weight"} & columns.keys():
        parsed = parse_numbers(columns.pop(role), sieve.kept, spelling.decimal, table.place)
        with np.errstate(over="ignore"):
            numbers[role] = (
                parsed.astype(np.float32, copy=False) * numbers[role]
                if role in numbers
                else parsed.astype(np.float32, copy=False)
            )
    for role, values in sorted(numbers.items()):
        if not np.isfinite(values[sieve.kept]).any() and len(numbers) > 1:
            sieve.account = sieve.account.noting(f"The {role} column is empty, and was not used.")
            del numbers[role]
        else:
            sieve.drop(f"a blank or infinite {role}", ~np.isfinite(values))

    times = None
    if "time" in columns:
        when = parse_times(
            columns.pop("time"), sieve.kept, table.place, spelling.day_first, spelling.time_format
        )
        if when.nanoseconds.null_count() == len(when.nanoseconds):
            sieve.account = sieve.account.noting("The time column is empty, and was not used.")
        else:
            sieve.drop("no time", when.nanoseconds.is_null().to_numpy())
            times = when.nanoseconds.fill_null(0).to_numpy()
            if when.read_as:
                sieve.account = sieve.account.noting(f"Times were read as {when.read_as}.")

    kept = sieve.kept
    if not kept.any():
        reasons = ", ".join(f"{reason} ({rows:,})" for reason, rows in sieve.account.dropped.items())
        raise PenchantError(f"{table.name} has no usable rows: {reasons}. Check the columns {dict(roles)}.")
    if not kept.all():
        users, items = users.keep(kept), items.keep(kept)
    user_indices, user_ids = users.indexed(f"The column {roles['user']} of {table.name}")
    item_indices, item_ids = items.indexed(f"The column {roles['item']} of {table.name}")
    log = Log(
        user_indices,
        item_indices,
        user_ids,
        item_ids,
        _kept(numbers.get("rating"), kept),
        _kept(numbers.get("weight"), kept),
        _kept(times, kept),
    )
    if log.ratings is not None and pairs.count_repeats(log.users, log.items):
        latest = pairs.latest_of_pairs(log.users, log.items, log.times)
        replaced = np.zeros(len(kept), bool)
        replaced[kept] = ~latest
        sieve.drop("replaced by a later rating of the same item", replaced)
        log = log.keep(latest)
    return log, sieve.kept, sieve.account
