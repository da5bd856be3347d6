"""What rules, dials and reasons cost, in accuracy and in time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import penchant as pc
from benchmarks import clicks, datasets
from benchmarks.contenders import timed
from benchmarks.harness import Row


def dials() -> Iterator[Row]:
    for name, (train, test), repeats in (
        ("ML-100K", pc.split.random(pc.read(datasets.real("ml-100k"))), "exclude"),
        ("online-retail", pc.split.by_time(datasets.online_retail(), "30d"), "exclude"),
    ):
        for each in pc.dials(pc.fit(train, "ials", repeats=repeats), test).iter_rows(named=True):
            changes = [f"{key} {each[f'{key}_change']:+.1%}" for key in ("ndcg", "diversity", "coverage")]
            yield Row(name, f"penchant {each['dial']}={each['setting']}", quality=", ".join(changes))


def exploration() -> Iterator[Row]:
    for policy in (clicks.no_exploration, clicks.uniform, clicks.thompson):
        totals, good = zip(*(clicks.simulate(policy, 20, seed) for seed in range(10, 20)), strict=True)
        quality = f"{np.sum(totals) / 10:,.0f} clicks; {np.mean(good):.0%} of the last new rows are good ones"
        yield Row("20 rounds, mean of 10 seeds", f"penchant {policy.__name__}", quality=quality)


def rules() -> Iterator[Row]:
    train, rng = datasets.events("ml10m")[0], np.random.default_rng(0)
    items = pl.read_parquet(train)["item_id"].unique().sort().to_frame()
    brands, prices = rng.integers(40, size=items.height), rng.integers(100, size=items.height)
    items = items.with_columns(brand=pl.Series([f"b{brand}" for brand in brands]), price=prices)
    data, capped = pc.read(train, items=items), {"where": "price<50", "max_per": {"brand": 2}}
    for model in ("ials", "item-knn", "ease"):
        rec = pc.fit(data, model)
        for label, options in {
            "plain": {},
            "where": {"where": "price<50"},
            "where, max_per": capped,
            "where, max_per, diversity": capped | {"diversity": 0.3},
            "where, max_per, diversity, explain": capped | {"diversity": 0.3, "explain": True},
        }.items():
            seconds, _ = timed(lambda rec=rec, options=options: rec.recommend(**options), runs=2)
            yield Row(f"ml10m, all users, {model}", f"penchant {label}", seconds)
