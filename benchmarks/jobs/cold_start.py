"""Features, new items, new users and updates. Settings were chosen on cuts of the training sets."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import penchant as pc
from benchmarks import datasets
from benchmarks.contenders import timed
from benchmarks.harness import Row, row, run, scratch

_LIGHTFM = {"epochs": 10, "options": {"no_components": 128}}  # the best of eight settings on other new items


def tags() -> Iterator[Row]:
    train, test = datasets.fixed_split("citeulike-a")
    data = pc.read(train, items=datasets.real("citeulike-a/items.parquet"))
    # This split trains on each user's ten lowest ids. The tuning held out the higher ones among those.
    tuned = pc.models.Hybrid(factors=128, feature_penalty=1.5, content_weight=0.4, popularity_damping=0.7)
    for model in ("ials", "item-knn", "content", "hybrid", tuned):
        seconds, rec = timed(lambda model=model: pc.fit(data, model), runs=2)
        recall = pc.evaluate(rec, test, k=50, metrics="recall")["recall"]
        yield Row("citeulike-a", f"penchant {rec.model.label()}", seconds, quality=f"Recall@50 {recall:.4f}")


def new_items() -> Iterator[Row]:
    whole = pl.concat(map(pl.read_parquet, datasets.fixed_split("citeulike-a")))
    is_new = (np.random.default_rng(0).random(whole["item_id"].max() + 1) < 0.2)[whole["item_id"]]
    files = {
        "train": datasets.kept("citeulike-a-old.parquet", lambda: whole.filter(~is_new)),
        "test": datasets.kept("citeulike-a-new.parquet", lambda: whole.filter(is_new)),
        "items": datasets.real("citeulike-a/items.parquet"),
        "out": scratch("lists.parquet"),
    }
    for label, options in (
        ("lightfm", _LIGHTFM),
        ("penchant content", {"model": "content"}),
        ("penchant hybrid", {"model": "hybrid"}),
    ):
        measured = run(label.split()[0], "new_items", **files, **options)
        result = pc.evaluate(files["out"], files["test"], k=50, metrics=["recall", "ndcg"])
        yield row(
            "citeulike-a, 20% of items new",
            label,
            measured,
            f"Recall@50 {result['recall']:.4f}, NDCG@50 {result['ndcg']:.4f}",
        )


def _movielens_100k() -> pc.Dataset:
    return pc.read(datasets.real("ml-100k"))


def no_harm() -> Iterator[Row]:
    sets = {
        "ML-100K": _movielens_100k(),
        "ml-latest-small": pc.read(
            datasets.real("ml-latest-small/ratings.csv"), items=datasets.real("ml-latest-small/movies.csv")
        ),
        "online-retail": datasets.online_retail(),
    }
    for name, data in sets.items():
        train, test = pc.split.by_time(data, 0.2) if name == "online-retail" else pc.split.random(data, 0.2)
        plain = pc.evaluate(pc.fit(train, "ials"), test, metrics="ndcg")
        yield Row(name, "penchant ials", quality=f"NDCG@10 {plain['ndcg']:.4f}")
        noise = np.random.default_rng(0).integers(50, size=train.items.height)
        noisy = train.items.with_columns(noise=pl.Series([f"n{number}" for number in noise]))
        for label, items in (("hybrid", train.items), ("hybrid, with a noise column", noisy)):
            rec = pc.fit(pc.read(train.to_frame(), items=items, users=train.users), "hybrid")
            result = pc.evaluate(rec, test, metrics="ndcg")
            gain = result.difference(plain, "ndcg")
            yield Row(
                name,
                f"penchant {label}",
                quality=f"NDCG@10 {result['ndcg']:.4f}; gain {gain.low:+.4f} to {gain.high:+.4f}",
            )


def new_users() -> Iterator[Row]:
    """A fifth of the users are new. Each shows some of ten random likes, and the rest are sought."""
    data = _movielens_100k()
    log, rng = data.to_frame(), np.random.default_rng(0)
    newcomers = rng.permutation(log["user_id"].unique().sort())[: data.n_users // 5]
    is_new = pl.col("user_id").is_in(newcomers)
    train = pc.read(log.filter(~is_new), items=data.items, users=data.users.filter(~is_new))
    likes = log.filter(is_new, pl.col("rating") >= data.scale.liked).sample(fraction=1, shuffle=True, seed=0)
    likes = likes.with_columns(place=pl.int_range(pl.len()).over("user_id")).filter(
        pl.len().over("user_id") > 10
    )
    spare, sought = likes.filter(pl.col("place") < 10), likes.filter(pl.col("place") >= 10).drop("place")
    for model in ("popular", "ials", "ease", "hybrid"):
        rec, curve = pc.fit(train, model), []
        for known in (0, 1, 3, 5, 10):
            lists = []
            for (user,), own in spare.group_by("user_id"):
                attributes = data.users.filter(user_id=user).drop("user_id").row(0, named=True)
                shown = rec.recommend(
                    history=own["item_id"][:known],
                    features=attributes if model == "hybrid" else None,
                    exclude=own["item_id"],
                )
                lists.append(shown.with_columns(user_id=user))
            curve.append(
                pc.evaluate(pl.concat(lists), sought, metrics="ndcg", liked=data.scale.liked)["ndcg"]
            )
        yield Row(
            "ML-100K, NDCG@10 with 0, 1, 3, 5, 10 items",
            f"penchant {model}",
            quality=", ".join(f"{value:.3f}" for value in curve),
        )


def update() -> Iterator[Row]:
    train, test = map(pl.read_parquet, datasets.events("ml10m"))
    is_new = np.random.default_rng(1).random(train.height) < 0.01
    new, old = train.filter(is_new), pc.read(train.filter(~is_new))
    test = test.filter(pl.col("user_id").is_in(new["user_id"].unique().implode()))
    for model in ("ials", "item-knn", "ease"):
        before = pc.fit(old, model)
        for label, work, runs in (
            ("refit", lambda model=model: pc.fit(train, model), 1),
            ("update", lambda before=before: before.update(new), 2),
        ):
            seconds, rec = timed(work, runs)
            ndcg = pc.evaluate(rec, test, metrics="ndcg")["ndcg"]
            yield Row(
                f"ml10m, 1% new rows, {model}",
                "penchant update" if label == "update" else label,
                seconds,
                quality=f"NDCG@10 {ndcg:.4f}",
            )
