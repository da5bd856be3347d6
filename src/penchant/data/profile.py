"""The figures that describe a data set: its shape, ratings, times, types, long tail and repeats."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.events import Events
from penchant.data.outliers import time_range
from penchant.data.scale import Scale
from penchant.data.sparse import count_each

_MAX_BARS = 12
_TIME_BINS = 48
TAIL_STEPS = (0.01, 0.05, 0.1, 0.2, 0.5)
_HEAD_SHARE = 0.2


def head_items(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The most popular fifth of the items that anybody had."""
    head = np.zeros(len(counts), bool)
    head[np.argsort(-counts, kind="stable")[: max(round(_HEAD_SHARE * np.count_nonzero(counts)), 1)]] = True
    return head


@dataclass(frozen=True)
class Spread:
    least: int
    median: float
    most: int


@dataclass(frozen=True)
class Period:
    first: datetime
    last: datetime
    rows: list[int]
    """The rows in each of some equal stretches of time."""
    outliers: int
    """The rows before `first` or after `last`, whose times lie far from all others."""


@dataclass(frozen=True)
class TypeCount:
    rows: int
    weight: float | None
    """None on ratings, where types weigh nothing."""


@dataclass(frozen=True)
class Profile:
    """The figures on users and pairs leave anonymous histories out."""

    rows: int
    users: int
    items: int
    items_with_rows: int
    pairs: int
    density: float
    sparsity: float
    sparse_bytes: int
    dense_bytes: int
    rows_per_user: Spread
    rows_per_item: Spread
    users_by_rows: dict[int, int]
    """For 1, 2, 4 and so on, the users with at least that many rows and under twice as many."""
    long_tail: dict[float, float]
    """For some shares of the most popular items, their share of the rows."""
    repeat_share: float
    """The share of events that repeat a (user, item) pair, returns aside. Of purchases, if `has_browsing`."""
    returns: int
    ratings: dict[str, int] | None
    """The rows with each rating, or in each range."""
    liked: float | None
    liked_share: float | None
    period: Period | None
    anonymous_rows: int
    anonymous_histories: int
    sessions: int | None
    """The distinct session ids, if there is such a column."""
    baskets: int | None
    event_types: dict[str, TypeCount] | None
    """The commonest first. Rows with a blank type are under ""."""
    has_browsing: bool
    """Whether there are both purchases and events that fall short of one, such as views."""
    order: Literal["rows", "times"] | None
    """What gives the order of the events."""


def as_datetime(nanoseconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=int(nanoseconds) // 1_000)


def _spread(counts: NDArray[np.int64]) -> Spread:
    return (
        Spread(int(counts.min()), float(np.median(counts)), int(counts.max()))
        if len(counts)
        else Spread(0, 0, 0)
    )


def _histogram(ratings: NDArray[np.float32]) -> dict[str, int]:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) <= _MAX_BARS:
        return {f"{value:g}": int(count) for value, count in zip(values, counts, strict=True)}
    counts, edges = np.histogram(values.astype(np.float64), 10, weights=counts)
    return {f"{edges[n]:.4g} to {edges[n + 1]:.4g}": int(count) for n, count in enumerate(counts)}


def _period(times: NDArray[np.int64]) -> Period:
    first, last = time_range(times)
    counts = np.histogram(times, _TIME_BINS, (first, max(last, first + 10**9)))[0]
    return Period(as_datetime(first), as_datetime(last), counts.tolist(), len(times) - int(counts.sum()))


def _distinct(keys: NDArray[np.int64] | None) -> int | None:
    return None if keys is None else int(np.count_nonzero(np.unique(keys)))


def _type_counts(log: Events) -> dict[str, TypeCount] | None:
    if log.types is None or (types := log.event_types) is None:
        return None
    counts = np.bincount(types.indices(log.types) + 1, minlength=len(types.names) + 1)
    names, weights = ("", *types.names), (types.unit, *types.weights)
    return {
        names[n]: TypeCount(int(counts[n]), weights[n] if log.ratings is None else None)
        for n in np.argsort(-counts, kind="stable")
        if counts[n]
    }


def _browsing(log: Events) -> NDArray[np.bool_] | None:
    if log.types is None or log.event_types is None or log.ratings is not None:
        return None
    return browsing if (browsing := log.event_types.is_browsing(log.types)).any() else None


def _repeat_share(log: Events, repeats: int) -> float:
    """`repeats` counts those among all the rows."""
    counted = np.True_ if log.weights is None or log.ratings is not None else log.weights > 0
    if (browsing := _browsing(log)) is not None:
        counted = counted & ~browsing
    if counted.all():
        return repeats / max(len(log), 1)
    return pairs.count_repeats(log.users[counted], log.items[counted]) / max(int(counted.sum()), 1)


def profile_of(log: Events, scale: Scale | None) -> Profile:
    n_users, n_items = len(log.user_ids), len(log.item_ids)
    of_users = log if log.n_histories == n_users else log.take(~log.is_anonymous)
    per_user, per_item = count_each(of_users.users, n_users), count_each(log.items, n_items)
    per_item = np.sort(per_item[per_item > 0])[::-1]
    repeats = 0 if scale else pairs.count_repeats(of_users.users, of_users.items)
    n_pairs, cells = len(of_users) - repeats, max(n_users * n_items, 1)
    covered = np.cumsum(per_item) / max(len(log), 1)
    return Profile(
        rows=len(log),
        users=n_users,
        items=n_items,
        items_with_rows=len(per_item),
        pairs=n_pairs,
        density=n_pairs / cells,
        sparsity=1 - n_pairs / cells,
        sparse_bytes=8 * n_pairs + 4 * (n_users + 1),
        dense_bytes=4 * cells,
        rows_per_user=_spread(per_user[per_user > 0]),
        rows_per_item=_spread(per_item),
        users_by_rows={
            2**power: int(users)
            for power, users in enumerate(np.bincount(np.log2(per_user[per_user > 0]).astype(int)))
        },
        long_tail={
            step: float(covered[int(step * len(per_item)) - 1])
            for step in TAIL_STEPS
            if step * len(per_item) >= 1
        },
        repeat_share=_repeat_share(of_users, repeats),
        returns=0 if scale or log.weights is None else int(np.count_nonzero(log.weights < 0)),
        ratings=None if log.ratings is None else _histogram(log.ratings),
        liked=scale.liked if scale else None,
        liked_share=None
        if scale is None or log.ratings is None
        else float(scale.is_liked(log.ratings).mean()),
        period=None if log.times is None else _period(log.times),
        anonymous_rows=len(log) - len(of_users),
        anonymous_histories=log.n_histories - n_users,
        sessions=_distinct(log.sessions),
        baskets=_distinct(log.baskets),
        event_types=_type_counts(log),
        has_browsing=_browsing(log) is not None,
        order="rows" if log.ordered else None if log.times is None else "times",
    )
