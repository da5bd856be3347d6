"""The figures that describe a data set: its shape, ratings, times, long tail and repeats."""

from dataclasses import dataclass
from datetime import datetime, timedelta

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
class Profile:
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
    """The share of events that repeat a (user, item) pair, returns aside."""
    returns: int
    ratings: dict[str, int] | None
    """The rows with each rating, or in each range."""
    liked: float | None
    liked_share: float | None
    period: Period | None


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


def profile_of(log: Events, scale: Scale | None) -> Profile:
    n_users, n_items = len(log.user_ids), len(log.item_ids)
    per_user, per_item = count_each(log.users, log.n_histories)[:n_users], count_each(log.items, n_items)
    per_item = np.sort(per_item[per_item > 0])[::-1]
    repeats = 0 if scale else pairs.count_repeats(log.users, log.items)
    n_pairs, cells = len(log) - repeats, max(n_users * n_items, 1)
    returns = 0
    if not scale and log.weights is not None and not (positive := log.weights > 0).all():
        returns = int(np.count_nonzero(log.weights < 0))
        repeat_share = pairs.count_repeats(log.users[positive], log.items[positive]) / max(
            int(positive.sum()), 1
        )
    else:
        repeat_share = repeats / max(len(log), 1)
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
        repeat_share=repeat_share,
        returns=returns,
        ratings=None if log.ratings is None else _histogram(log.ratings),
        liked=scale.liked if scale else None,
        liked_share=None
        if scale is None or log.ratings is None
        else float(scale.is_liked(log.ratings).mean()),
        period=None if log.times is None else _period(log.times),
    )
