"""A million users on one machine, a million items, and Spark."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import penchant as pc
from benchmarks import datasets
from benchmarks.contenders import per_call, timed
from benchmarks.harness import Row, row, run, scratch
from benchmarks.jobs.factors import OBJECTIVES

_SETTINGS = {"factors": 64, "confidence": 20, "regularization": 100, "iterations": 10}
_PASSES = {"mf": 3, "ials": 3, "hybrid": 3, "bpr": 3, "bayes-mf": 5}


def _large() -> list[Path]:
    """Only a tenth of the rows of the first 50,000 users are held back, so 49.7 million are left."""
    log = pl.scan_parquet(datasets.synthetic("large")).select("user_id", "item_id")
    is_held = (pl.col("user_id") <= 50_000) & (pl.int_range(pl.len()) % 10 == 0)
    return [
        datasets.kept(f"large-{name}.parquet", log.filter(rows).collect)
        for name, rows in (("most", ~is_held), ("held", is_held))
    ]


def million_users() -> Iterator[Row]:
    """From a Parquet file to every user's top 10 in another. Each row is one event."""
    (train, test), model, out = _large(), scratch("large.penchant"), scratch("lists.parquet")

    def quality() -> str:
        lists = pl.scan_parquet(out).filter(pl.col("user_id") <= 50_000).collect()
        return f"NDCG@10 {pc.evaluate(lists, test, metrics='ndcg')['ndcg']:.4f}"

    yield row(
        "large",
        "implicit",
        run("implicit", "end_to_end", blas_threads=1, train=train, out=out, **_SETTINGS),
        quality(),
    )
    settings = [f"{name}={value}" for name, value in _SETTINGS.items()]
    steps = [
        run(
            "penchant",
            "command",
            arguments=["fit", train, "--model", "ials", "--set", *settings, "-o", model],
        ),
        run("penchant", "command", arguments=["recommend", model, "--all", "-o", out]),
    ]
    seconds, peak = sum(step["seconds"] for step in steps), max(step["peak_mb"] or 0 for step in steps)
    yield Row("large", "penchant", seconds, peak, f"{quality()}; fit {steps[0]['seconds']:.0f} s")


def million_users_choice() -> Iterator[Row]:
    model = scratch("large.penchant")
    measured = run("penchant", "command", arguments=["fit", datasets.synthetic("large"), "-o", model])
    yield row("large, with no options", "penchant", measured, pc.load(model).verdict)


def growth() -> Iterator[Row]:
    """Each model's fit, to the first users of `large`, with ratings, times and an item table."""
    whole = datasets.synthetic("large")
    for millions in (1, 10, 50):
        cut = pl.scan_parquet(whole).filter(pl.col("user_id") <= 20_000 * millions)
        log = whole if millions == 50 else datasets.kept(f"large-{millions}.parquet", cut.collect)
        for name in os.environ.get("PENCHANT_BENCHMARK_MODELS", " ".join(pc.models.REGISTRY)).split():
            if name != "blend":
                options = {"iterations": _PASSES[name]} if name in _PASSES else {}
                measured = run("penchant", "fit_once", train=log, model=name, options=options)
                yield row(f"{millions}M rows", f"penchant {name}", measured, measured.get("left_out", ""))


def million_items() -> Iterator[Row]:
    for shape in ("even-catalogue", "catalogue"):
        yield from _approximate(shape)


def _approximate(shape: str) -> Iterator[Row]:
    log = pl.read_parquet(datasets.synthetic(shape), columns=["user_id", "item_id"])
    exact = pc.fit(log, "ials", index="exact")
    seconds, approximate = timed(lambda: exact.with_index("ann"))
    yield Row(
        f"{shape}, indexing {exact.items.height:,} items", "penchant", seconds, quality=str(approximate.index)
    )
    asked = {
        "recommend": exact.users["user_id"].sample(500, seed=1).to_list(),
        "similar": log["item_id"].sample(500, seed=1).unique().to_list(),
    }
    for question, ids in asked.items():
        truth, found = (getattr(rec, question)(ids) for rec in (exact, approximate))
        recall = truth.join(found, [truth.columns[0], "item_id"]).height / truth.height
        task = f"{shape}, {question}"
        yield Row(task, "exact", per_call(getattr(exact, question), ids[:100]))
        yield Row(
            task,
            "penchant ann",
            per_call(getattr(approximate, question), ids[:100]),
            None,
            f"Recall@10 {recall:.3f}",
        )


def on_spark() -> Iterator[Row]:
    """Three iterations each, from Parquet until both sets of factors are in hand."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, functions

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    (train, test), settings = datasets.events("ml10m"), OBJECTIVES["ml10m"]
    options = {
        "spark.driver.memory": "6g",
        "spark.log.level": "ERROR",
        "spark.ui.showConsoleProgress": "false",
    }

    def ndcg(users: pl.DataFrame, items: pl.DataFrame) -> str:
        users, seen = users.sort(pl.first()).head(5_000), pl.read_parquet(train)
        scores = np.array(users[:, -1].to_list()) @ np.array(items[:, -1].to_list()).T
        best = np.argsort(-scores, axis=1)[:, :1_000]
        lists = pl.DataFrame({"user_id": np.repeat(users[:, 0], 1_000), "item_id": items[:, 0][best.ravel()]})
        lists = lists.cast(seen.schema).join(seen, seen.columns, "anti", maintain_order="left")
        lists = lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
        held = pl.read_parquet(test).join(lists, "user_id", "semi")
        return f"NDCG@10 {pc.evaluate(lists, held, metrics='ndcg')['ndcg']:.4f}"

    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
        whole = session.read.parquet(str(train))
        model = pc.models.ImplicitALS(factors=64, iterations=3, **settings)
        # MLlib multiplies its λ by each row's count of entries.
        per_row = settings["regularization"] / (whole.count() / whole.select("user_id").distinct().count())
        als = ALS(rank=64, maxIter=3, regParam=per_row, alpha=settings["confidence"], implicitPrefs=True)
        als.setParams(userCol="user_id", itemCol="item_id", numUserBlocks=2, numItemBlocks=2)

        def mllib(log):
            fitted = als.fit(log.withColumn("rating", functions.lit(1.0)))
            return fitted.userFactors, fitted.itemFactors

        def ours(log):
            factors = pc.spark.fit(log, model)
            return factors.user_vectors(), factors.item_vectors()

        for label, fit in (("MLlib", mllib), ("penchant", ours)):
            [side.count() for side in fit(whole.limit(2_000))]  # starts the workers, and warms the JVM
            seconds, sides = timed(lambda fit=fit: [pl.from_arrow(side.toArrow()) for side in fit(whole)])
            yield Row("ml10m, 3 iterations", label, seconds, quality=ndcg(*sides))
        model = pc.models.ImplicitALS(factors=64, **settings)
        single = pc.fit(train, model)
        yield Row(
            "10 iterations",
            "penchant on one machine",
            quality=ndcg(single.user_vectors(), single.item_vectors()),
        )
        seconds, sides = timed(lambda: [pl.from_arrow(side.toArrow()) for side in ours(whole)])
        yield Row("10 iterations", "penchant on Spark", seconds, quality=ndcg(*sides))
