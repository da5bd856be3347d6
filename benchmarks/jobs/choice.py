"""`fit` with no model, on every real data set: against each model alone, and irspack's tuned iALS."""

import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

import penchant as pc
from benchmarks import datasets
from benchmarks.datasets import real
from benchmarks.harness import Row, run, scratch


class Case(NamedTuple):
    split: Callable[[], tuple[pc.Dataset, pc.Dataset]]
    budget: float | None = None
    repeats: str = "exclude"
    metric: str = "ndcg@20"
    rival: str | None = None
    """A model to tune, and to compare with user by user."""


def _fixed(name: str, **reading: object) -> tuple[pc.Dataset, pc.Dataset]:
    train, test = datasets.fixed_split(name)
    return pc.read(train, **reading), pc.read(test)


def _tweets() -> pc.Dataset:
    return pc.read(real("movietweetings/ratings.dat"), items=real("movietweetings/movies.dat"), liked=0)


def _books() -> pc.Dataset:
    return pc.read(real("book-crossing/BX-Book-Ratings.csv"), encoding="latin-1", rating=False)


CASES = {
    "gowalla": Case(lambda: _fixed("gowalla"), 300),
    "ml-1m-ultragcn": Case(lambda: _fixed("ml-1m-ultragcn")),
    "online-retail": Case(
        lambda: pc.split.by_time(datasets.online_retail(), "30d"), repeats="allow", rival="buy-again"
    ),
    "movietweetings": Case(lambda: pc.split.by_time(_tweets(), "14d"), rival="popular"),
    "citeulike-a": Case(
        lambda: _fixed("citeulike-a", items=real("citeulike-a/items.parquet")), 60, metric="recall@50"
    ),
    "ml-100k": Case(lambda: pc.split.random(pc.read(real("ml-100k")))),
    "ml-latest-small": Case(lambda: pc.split.by_time(pc.read(real("ml-latest-small")))),
    "ml-1m": Case(lambda: pc.split.random(pc.read(real("ml-1m")))),
    "lastfm": Case(lambda: pc.split.random(pc.read(real("lastfm/user_artists.dat")))),
    "book-crossing": Case(lambda: pc.split.random(_books())),
}


def choice() -> Iterator[Row]:
    """PENCHANT_BENCHMARK_SETS may name some of the sets, with spaces between."""
    for name in os.environ.get("PENCHANT_BENCHMARK_SETS", " ".join(CASES)).split():
        yield from _rows(name, CASES[name])


def _rows(name: str, case: Case) -> Iterator[Row]:
    (train, test), k = case.split(), int(case.metric.partition("@")[2])
    options = {"repeats": case.repeats, "metric": case.metric}

    def quality(result) -> str:
        return f"Recall@{k} {result[f'recall@{k}']:.4f}, NDCG@{k} {result[f'ndcg@{k}']:.4f}"

    def judge(what, **more):
        return pc.evaluate(what, test, k=k, metrics=["recall", "ndcg"], repeats=case.repeats, **more)

    started = time.perf_counter()
    chosen = pc.fit(train, budget=case.budget, **options)
    seconds, result = time.perf_counter() - started, judge(chosen)
    yield Row(name, f"penchant {chosen.model.label()}", seconds, quality=quality(result))

    tried = chosen.leaderboard.filter(metric=case.metric, status="done")["model"].to_list()
    singles = {label.partition(":")[0]: label for label in tried[::-1] if "×" not in label}
    labels = {*singles, *singles.values()}
    alone = {label: judge(pc.fit(train, _model(label), repeats=case.repeats)) for label in sorted(labels)}
    best = max(alone, key=lambda label: alone[label][case.metric])
    yield Row(name, f"penchant {best.partition(':')[0]}, the best alone", quality=quality(alone[best]))

    if case.rival:
        rival = judge(pc.tune(train, case.rival, trials=30, **options))
        gain = result.difference(rival, case.metric)
        paired = f"; the choice leads by {gain.value:.4f} ({gain.low:.4f} to {gain.high:.4f})"
        yield Row(name, f"penchant {case.rival}, tuned", quality=quality(rival) + paired)

    files = {part: scratch(f"{part}.parquet") for part in ("train", "test", "out")}
    users, items = train.user_ids, train.item_ids
    pl.DataFrame(
        dict(zip(("user_id", "item_id"), train.histories.likes.to_scipy().nonzero(), strict=True))
    ).write_parquet(files["train"])
    asked = np.flatnonzero(users.cast(pl.String).is_in(test.user_ids.cast(pl.String).implode()))
    pl.DataFrame({"user_id": asked}).write_parquet(files["test"])
    measured = run(
        "irspack", "tuned_ials", **files, seconds=seconds, k=k + 200, repeats=case.repeats == "allow"
    )
    lists = pl.read_parquet(files["out"])
    lists = lists.with_columns(user_id=users[lists["user_id"]], item_id=items[lists["item_id"]])
    if case.repeats == "exclude":  # irspack knew only the liked pairs
        lists = lists.join(train.to_frame(), ["user_id", "item_id"], "anti", maintain_order="left")
    # It has no answer for a new user, so those get the list that ours would fall back on.
    fallback = pc.fit(train, pc.models.Popular(half_life="auto")).recommend(test.user_ids, k)
    lists = lists.select(pl.col("user_id", "item_id").cast(pl.String), "rank")
    fallback = fallback.select(pl.col("user_id", "item_id").cast(pl.String), "rank")
    lists = pl.concat([lists, fallback.join(lists, "user_id", "anti")], how="vertical_relaxed")
    lists = lists.with_columns(rank=pl.col("rank").rank("ordinal").over("user_id"))
    yield Row(name, "irspack iALS, tuned", measured["seconds"], quality=quality(judge(lists, train=train)))


def _model(label: str) -> pc.models.Model:
    name, _, options = label.partition(":")
    settings = dict(option.split("=") for option in options.split(",") if option)
    return pc.models.named(name)(
        **{key: None if value == "None" else value for key, value in settings.items()}
    )
