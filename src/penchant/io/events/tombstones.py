"""Forgotten users. A tombstone has a hash of the id and the time, which is enough to refuse their rows."""

import time
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.checkpoints import user_key
from penchant.data.dataset import Dataset
from penchant.data.durations import DAY

NEVER = np.iinfo(np.int64).min

_FURTHEST_ZONE = 14 * DAY // 24  # a local time with no offset is read as UTC, and so up to this much late


def joined(*tombstones: pl.DataFrame | None) -> pl.DataFrame | None:
    """`store_id, user_key, time`, with each user's latest."""
    given = [one for one in tombstones if one is not None and one.height]
    if not given:
        return None
    return pl.concat(given).group_by("store_id", "user_key").max().sort("store_id", "user_key")


def times_forgotten(users: pl.Series, tombstones: pl.DataFrame | None) -> NDArray[np.int64]:
    """When each of these users was forgotten, or NEVER."""
    times = np.full(len(users), NEVER)
    for (store_id,), some in () if tombstones is None else tombstones.group_by("store_id"):
        by_key = dict(some.select("user_key", "time").rows())
        found = (by_key.get(user_key(user, str(store_id)), NEVER) for user in users.to_list())
        times = np.maximum(times, np.fromiter(found, np.int64, len(users)))
    return times


def without_forgotten(data: Dataset, tombstones: pl.DataFrame | None) -> Dataset:
    """Without their attributes and rows, but for rows whose time shows that they came afterwards."""
    if tombstones is None:
        return data
    if (table := data.users) is not None:
        data = replace(data, users=table.filter(times_forgotten(table["user_id"], tombstones) == NEVER))
    forgotten_at, times = times_forgotten(data.user_ids, tombstones), data.log.times
    gone = np.append(forgotten_at != NEVER, False).take(data.log.users, mode="clip")
    if times is not None:
        when, since = times[gone] - _FURTHEST_ZONE, forgotten_at[data.log.users[gone]]
        gone[gone] = (when <= since) | (when > time.time_ns())
    if not gone.any():
        return data
    provenance = data.provenance.dropping("of forgotten users", np.count_nonzero(gone))
    return replace(data.take(~gone), provenance=provenance)
