"""A simulated site whose click rates are known, for measuring exploration."""

from collections.abc import Callable

import numpy as np
import polars as pl

import penchant as pc

OLD, NEW, USERS, K = 100, 60, 400, 10
Policy = Callable[[pc.Recommender, int], pl.DataFrame]


def no_exploration(rec: pc.Recommender, seed: int) -> pl.DataFrame:
    return rec.recommend(k=K)


def uniform(rec: pc.Recommender, seed: int) -> pl.DataFrame:
    """The last two places go to new items at random."""
    picks = OLD + np.random.default_rng(seed).random((USERS, NEW)).argsort(axis=1)[:, :2]
    tried = pl.DataFrame({"user_id": np.repeat(np.arange(USERS), 2), "item_id": picks.reshape(-1)})
    return pl.concat([rec.recommend(k=K - 2).select("user_id", "item_id"), tried])


def thompson(rec: pc.Recommender, seed: int) -> pl.DataFrame:
    return rec.recommend(k=K, explore=0.2, seed=seed)


def simulate(policy: Policy, rounds: int, seed: int) -> tuple[list[int], float]:
    """Each round's clicks, and the share of the last round's new rows that went to the good new items.

    Old items are clicked 2% to 8% of the time, more where the log has more of them. A tenth of the new items
    are clicked 20% of the time, and the rest 1%.
    """
    rng = np.random.default_rng(seed)
    rates = np.append(np.linspace(0.08, 0.02, OLD), rng.permutation(np.where(np.arange(NEW) % 10, 0.01, 0.2)))
    users, items = np.nonzero(rng.random((USERS, OLD)) < 4 * rates[:OLD])
    log, catalogue = {"user_id": users, "item_id": items}, {"item_id": np.arange(OLD + NEW)}
    rec, totals = pc.fit(pc.read(pl.DataFrame(log), items=pl.DataFrame(catalogue)), "ials"), []
    for number in range(rounds):
        shown = policy(rec, seed * rounds + number)["item_id"]
        clicked = shown.filter(rng.random(len(shown)) < rates[shown])
        rec = rec.observe(shown, clicked)
        totals.append(len(clicked))
    new = shown.filter(shown >= OLD)
    return totals, float(np.mean(rates[new] > 0.1)) if len(new) else 0.0
