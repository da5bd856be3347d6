"""Synthetic logs in the shapes of well-known data, for timing only.

Activity and popularity have heavy tails, and each user mixes two of 64 tastes, so that models have
something to learn. Accuracy on these logs says nothing about real data.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

_TASTES = 64


class Shape(NamedTuple):
    """The item of rank r is drawn in proportion to (r + head)^−tail."""

    users: int
    items: int
    rows: int
    tail: float
    head: int


SHAPES = {
    "ml1m": Shape(6_040, 3_706, 1_000_000, tail=1.6, head=250),
    "ml10m": Shape(69_878, 10_677, 10_000_000, tail=1.9, head=350),
    "ml20m": Shape(138_493, 26_744, 20_000_000, tail=1.9, head=380),
    "shop": Shape(500_000, 100_000, 5_000_000, tail=0.9, head=30),
    "large": Shape(1_000_000, 100_000, 50_000_000, tail=1.1, head=100),
    "catalogue": Shape(400_000, 1_000_000, 20_000_000, tail=0.7, head=1_000),
    "even-catalogue": Shape(400_000, 1_000_000, 20_000_000, tail=0.0, head=1),
}


def synthetic_log(shape: Shape, seed: int = 0) -> pl.DataFrame:
    """Up to `shape.rows` distinct pairs with ratings and times, in order of time."""
    rng = np.random.default_rng(seed)
    activity = np.exp(1.1 * rng.standard_normal(shape.users))
    activity *= 1.2 * shape.rows / activity.sum()  # a fifth more, since some draws repeat
    draws = activity.astype(int).clip(2, shape.items // 2)
    popularity = (rng.permutation(shape.items) + float(shape.head)) ** -shape.tail
    user_bias, item_bias = rng.normal(0, 0.4, shape.users), rng.normal(0, 0.4, shape.items)
    first_share = rng.binomial(draws, 0.5)
    shares, tastes = (
        np.concatenate([first_share, draws - first_share]),
        rng.integers(_TASTES, size=2 * shape.users),
    )

    parts = []
    for taste in range(_TASTES):
        members = np.flatnonzero(tastes == taste)
        users = np.repeat(members % shape.users, shares[members])
        affinity = rng.standard_normal(shape.items)
        cumulative = np.cumsum(popularity * np.exp(affinity))
        items = cumulative.searchsorted(rng.random(len(users)) * cumulative[-1])
        ratings = rng.normal(3.2 + user_bias[users] + item_bias[items] + 0.4 * affinity[items], 0.7)
        parts.append(
            pl.DataFrame(
                {
                    "user_id": (users + 1).astype(np.int32),
                    "item_id": (items + 1).astype(np.int32),
                    "rating": ratings.round().clip(1, 5).astype(np.float32),
                    "timestamp": 1_500_000_000 + rng.integers(200_000_000, size=len(users)),
                }
            )
        )
    log = pl.concat(parts).sort("timestamp", maintain_order=True)
    return log.filter(pl.struct("user_id", "item_id").is_first_distinct()).head(shape.rows)
