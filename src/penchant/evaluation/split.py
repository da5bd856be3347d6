"""Ways to cut a data set into a training set and a test set.

Every row goes whole into one part. A part holds only its own users, and only its own items besides those
of the item table, so nothing about the test set reaches a model. A seed fixes the result, whatever the
order of the rows, except that ties go by position. Anonymous histories are split as users' are.
"""

import re
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.dataset import Dataset
from penchant.data.durations import nanoseconds
from penchant.data.events import Events
from penchant.data.outliers import time_range
from penchant.data.profile import as_datetime
from penchant.data.sequences import Sequences
from penchant.data.sparse import count_each, starts_of
from penchant.errors import PenchantError, quoted
from penchant.io.parse.times import parse_times
from penchant.io.read import as_dataset
from penchant.runtime.options import Count, Seed, checked, public

__all__ = [
    "Split",
    "by_time",
    "cold_items",
    "cold_users",
    "k_fold",
    "last_sessions",
    "leave_last",
    "random",
    "rolling",
]

_Share = Annotated[float, Meta(gt=0, lt=1)]


class Split(NamedTuple):
    train: Dataset
    test: Dataset


@public
def random(data: Any, test: float = 0.2, *, seed: int = 0, by_pair: bool = True) -> Split:
    """A random share for testing.

    All events of a (user, item) pair stay on one side. With `by_pair=False` they are assigned one by one,
    so that the test set holds repeats of training events.
    """
    data, test = as_dataset(data), checked("test", test, _Share)
    return cut(data, random_rows(data, test, seed, by_pair), f"at random, {test:.0%} for testing")


@public
def k_fold(data: Any, k: int = 5, *, seed: int = 0, by_pair: bool = True) -> list[Split]:
    """`k` random splits whose test sets together hold each row once."""
    data, k = as_dataset(data), checked("k", k, Annotated[int, Meta(ge=2, le=100)])
    fold = _shuffled_pairs(data, seed, by_pair)[0] % k
    return [cut(data, fold == number, f"at random, fold {number + 1} of {k}") for number in range(k)]


@public
def by_time(data: Any, test: float | str | date | timedelta = 0.2) -> Split:
    """The latest rows for testing: a share, a last stretch such as "30d", or all from a date on.

    Rows with equal times stay on one side, so a share is met as nearly as that allows. A stretch runs
    back from the last time that is no outlier.
    """
    data = as_dataset(data)
    start = _start_of_test(times_of(data), test)
    return cut(data, times_of(data) >= start, f"by time, testing from {as_datetime(start):%Y-%m-%d %H:%M}")


@public
def rolling(data: Any, k: int = 3, test: float | str | date | timedelta = 0.1) -> list[Split]:
    """`k` splits by time, the latest first. Each splits the training set of the one before."""
    if k != 1 and _is_date(test):
        raise PenchantError("A date gives one split. For several, give a share, or a length such as 30d.")
    splits = [by_time(data, test)]
    for _ in range(checked("k", k, Annotated[int, Meta(ge=1, le=100)]) - 1):
        splits.append(by_time(splits[-1].train, test))
    return splits


@public
def leave_last(data: Any, n: int = 1) -> Split:
    """Each user's last `n` rows for testing, where a basket counts as one. The first always stays to train.

    The order is by time and then by position, or by position alone if the data is `ordered`.
    """
    data, n = as_dataset(data), checked("n", n, Count)
    log, how = data.log, f"each user's last {n} for testing"
    if log.baskets is None:
        place, size = _places_in_history(log, _ranks(log))
        return cut(data, place >= np.maximum(size - min(n, len(log)), 1), how)
    sequences = Sequences.of(data.ordered_histories)
    back = sequences.steps_back()
    of_first = back[np.repeat(sequences.row_start[:-1], sequences.histories.events.row_counts)]
    held = back < np.minimum(of_first, min(n, len(log)))
    return cut(data, _marked_rows(sequences, held, len(log)), f"{how}, with a basket as one")


@public
def last_sessions(data: Any, test: float | str | date | timedelta = 0.1) -> Split:
    """The latest sessions, whole, for testing: a share of them, a last stretch such as "7d", or from a date.

    A session counts by its last event, so no training event is later than the start of the test period. A
    share of `ordered` data goes by position. With no session ids, a gap of 30 minutes starts a session.
    """
    data = as_dataset(data)
    if not data.has_order:
        raise PenchantError(
            "A split by sessions needs the order of the events. Name the time column with --time-col, or "
            "give --ordered if the rows are in order (time= and ordered= in Python)."
        )
    by_position = data.log.ordered and not (_is_length(test) or _is_date(test))
    sequences = Sequences.of(data.ordered_histories)
    rows, sessions = _log_rows(sequences), _session_numbers(sequences)
    ends = np.full(int(sessions.max(initial=-1)) + 1, np.iinfo(np.int64).min)
    np.maximum.at(ends, sessions, rows.astype(np.int64) if by_position else times_of(data)[rows])
    start = _start_of_test(ends, test)
    is_held = ends >= start
    how = f"by session, testing the last {np.count_nonzero(is_held):,} of {len(ends):,}"
    how += "" if by_position else f", from {as_datetime(start):%Y-%m-%d %H:%M}"
    return cut(data, _marked_rows(sequences, is_held[sessions], len(data)), how)


@public
def cold_users(data: Any, test: float = 0.2, *, known: int = 0, seed: int = 0) -> Split:
    """A random share of the users for testing, apart from each one's first `known` rows.

    Anonymous histories stay in the training set, unless the data has no users.
    """
    data, test, known = as_dataset(data), checked("test", test, _Share), checked("known", known, Seed)
    log = data.log
    held = rows_of_some(log.users, log.n_histories, test, seed, among_first=data.n_users or None)
    if known:
        order = _ranks(log) if data.has_order else _shuffled_pairs(data, seed, True)[0]
        held &= _places_in_history(log, order)[0] >= known
    return cut(
        data, held, f"{test:.0%} of users for testing" + f", with {known} of their rows known" * bool(known)
    )


@public
def cold_items(data: Any, test: float = 0.2, *, seed: int = 0) -> Split:
    """A random share of the items for testing. They stay in the training catalogue, with no rows."""
    data, test = as_dataset(data), checked("test", test, _Share)
    described = replace(data, catalogue=replace(data.catalogue, table=data.items))
    return cut(
        described, rows_of_some(data.log.items, data.n_items, test, seed), f"{test:.0%} of items for testing"
    )


def cut(data: Dataset, held: NDArray[np.bool_], how: str) -> Split:
    if held.all() or not held.any():
        raise PenchantError(
            f"Splitting {len(data):,} rows ({how}) leaves none to {'train' if held.any() else 'test'} on."
        )
    parts = []
    for rows, name in ((~held, "training"), (held, "test")):
        provenance = replace(
            data.provenance, source=f"the {name} part of {data.provenance.source}", split=how, from_store=None
        )
        parts.append(
            replace(data, provenance=provenance.dropping("in the other part", np.count_nonzero(~rows))).take(
                rows
            )
        )
    return Split(*parts)


def random_rows(data: Dataset, share: float, seed: int, by_pair: bool) -> NDArray[np.bool_]:
    places, count = _shuffled_pairs(data, seed, by_pair)
    return places < _how_many(share, count)


def _how_many(share: float, count: int) -> int:
    return int(np.clip(round(share * count), 1, max(count - 1, 1)))


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(checked("seed", seed, Seed))


def _shuffled_pairs(data: Dataset, seed: int, by_pair: bool) -> tuple[NDArray[np.int32], int]:
    """Each row's place in a shuffle of the pairs, or of the rows, and how many places there are."""
    log = data.log
    order = pairs.pair_order(log.users, log.items)
    starts = (
        pairs.run_starts(log.users[order], log.items[order])
        if by_pair and log.ratings is None
        else np.ones(len(log), bool)
    )
    shuffle = np.arange(np.count_nonzero(starts), dtype=np.int32)
    _generator(seed).shuffle(shuffle)
    places = np.empty(len(log), np.int32)
    places[order] = shuffle if starts.all() else shuffle[np.cumsum(starts) - 1]
    return places, len(shuffle)


def rows_of_some(
    indices: NDArray[np.int32], size: int, share: float, seed: int, among_first: int | None = None
) -> NDArray[np.bool_]:
    """Which rows belong to a random share of the users, or items, that have any."""
    present = np.flatnonzero(count_each(indices, size)[:among_first])
    chosen = np.zeros(size, bool)
    chosen[_generator(seed).permutation(present)[: _how_many(share, len(present))]] = True
    return chosen[indices]


def _log_rows(sequences: Sequences) -> NDArray[np.int32]:
    """For each event of a data set's `ordered_histories`, its row in the log."""
    assert sequences.histories.order is not None
    return sequences.histories.order[sequences.entries] - np.int32(1)


def _marked_rows(sequences: Sequences, events: NDArray[np.bool_], n_rows: int) -> NDArray[np.bool_]:
    marked = np.zeros(n_rows, bool)
    marked[_log_rows(sequences)[events]] = True
    return marked


def _session_numbers(sequences: Sequences) -> NDArray[np.integer]:
    """Each event's session, from 0. One that a user left and came back to, by its id, has one number."""
    starts, histories = sequences.starts_session(), sequences.histories
    runs = np.cumsum(starts) - 1
    if histories.sessions is None:
        return runs
    keys, users = histories.sessions[sequences.entries[starts]], histories.events.entry_rows()[starts]
    order = np.lexsort((keys, users))
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(pairs.run_starts(users[order], keys[order]) | (keys[order] == 0)) - 1
    return numbers[runs]


def _ranks(log: Events) -> NDArray[np.int32]:
    """Each row's place in the order of the events."""
    ranks = np.arange(len(log), dtype=np.int32)
    if log.times is not None and not log.ordered:
        ranks[np.argsort(log.times, kind="stable")] = ranks.copy()
    return ranks


def _places_in_history(log: Events, ranks: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, its place among its history's rows by rank, and how many rows that history has."""
    users, counts = log.users, count_each(log.users, log.n_histories)
    places = np.empty(len(users), np.int64)
    places[pairs.pair_order(users, ranks)] = np.arange(len(users))
    return places - starts_of(counts)[users], counts[users]


def times_of(data: Dataset) -> NDArray[np.int64]:
    if data.log.times is None:
        raise PenchantError(
            "A split by time needs times, and this data has none. Name the column with --time-col "
            "(time= in Python), or split at random."
        )
    return data.log.times


def _is_length(test: object) -> bool:
    return isinstance(test, timedelta) or (
        isinstance(test, str) and bool(re.fullmatch(r"\s*[\d.]+\s*[a-zA-Z]+\s*", test))
    )


def _is_date(test: object) -> bool:
    is_text = isinstance(test, str) and not re.fullmatch(r"\s*[-+]?\d{0,7}(\.\d*)?\s*", test)
    return isinstance(test, date) or (is_text and not _is_length(test))


def _start_of_test(times: NDArray[np.int64], test: Any) -> int:
    if _is_length(test):
        first, last = time_range(times)
        start = last - nanoseconds(test, "test") + 1
        return start if start > first else int(times.min())  # the training set needs more than outliers
    if _is_date(test):
        try:
            return int(parse_times(pl.Series("test", [test]), np.ones(1, bool), lambda _: "").nanoseconds[0])
        except PenchantError, TypeError:
            raise PenchantError(
                f"test cannot be {quoted(test)}. Give a share such as 0.2, a length such as "
                "30d, or a date such as 2024-01-31."
            ) from None
    wanted = len(times) - _how_many(checked("test", test, _Share), len(times))
    at = int(np.partition(times, wanted)[wanted])
    before, through = np.count_nonzero(times < at), np.count_nonzero(times <= at)
    later_is_nearer = before == 0 or through - wanted < wanted - before
    return int(times[times > at].min()) if later_is_nearer and through < len(times) else at
