"""Ways to cut a data set into a training set and a test set.

Every row goes whole into one part. A part holds only its own users, and only its own items besides those
of the item table, so nothing about the test set reaches a model. A seed fixes the result, whatever the
order of the rows, except that ties go by position.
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
from penchant.data.outliers import time_range
from penchant.data.profile import as_datetime
from penchant.data.sparse import count_each, starts_of
from penchant.errors import PenchantError, quoted
from penchant.io.parse.times import parse_times
from penchant.io.read import as_dataset
from penchant.runtime.options import Count, Seed, checked, public

__all__ = ["Split", "by_time", "cold_items", "cold_users", "k_fold", "leave_last", "random", "rolling"]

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
    """Each user's last `n` rows for testing: by time, then by position. One row always stays to train."""
    data, n = as_dataset(data), checked("n", n, Count)
    log = data.log
    place, size = _places_in_history(log.users, _ranks(log.times, len(log)), data.n_users)
    return cut(data, place >= np.maximum(size - min(n, len(log)), 1), f"each user's last {n} for testing")


@public
def cold_users(data: Any, test: float = 0.2, *, known: int = 0, seed: int = 0) -> Split:
    """A random share of the users for testing, apart from each one's first `known` rows."""
    data, test, known = as_dataset(data), checked("test", test, _Share), checked("known", known, Seed)
    log = data.log
    held = rows_of_some(log.users, data.n_users, test, seed)
    if known:
        order = _shuffled_pairs(data, seed, True)[0] if log.times is None else _ranks(log.times, len(log))
        held &= _places_in_history(log.users, order, data.n_users)[0] >= known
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


def rows_of_some(indices: NDArray[np.int32], size: int, share: float, seed: int) -> NDArray[np.bool_]:
    """Which rows belong to a random share of the users, or items, that have any."""
    present = np.flatnonzero(count_each(indices, size))
    chosen = np.zeros(size, bool)
    chosen[_generator(seed).permutation(present)[: _how_many(share, len(present))]] = True
    return chosen[indices]


def _ranks(times: NDArray[np.int64] | None, count: int) -> NDArray[np.int32]:
    """Each row's place in order of time, then of position."""
    ranks = np.arange(count, dtype=np.int32)
    if times is not None:
        ranks[np.argsort(times, kind="stable")] = ranks.copy()
    return ranks


def _places_in_history(
    users: NDArray[np.int32], ranks: NDArray[np.int32], n_users: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, its place among its user's rows by rank, and how many rows that user has."""
    counts = count_each(users, n_users)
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
