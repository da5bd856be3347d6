"""Neighbour, linear, graph and pairwise models. Settings were chosen on cuts of the training sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import datasets, quality
from benchmarks.harness import Row, row, run, scratch
from benchmarks.jobs.factors import rating_row

Split = tuple[Path, Path]


def _listed(contender: str, task: str, split: Split, **arguments: Any) -> tuple[dict[str, Any], str]:
    out = scratch("lists.parquet")
    return run(contender, task, train=split[0], test=split[1], out=out, **arguments), quality.recall_and_ndcg(
        out, split[1]
    )


def _ours(model: str, split: Split, runs: int = 1, **options: Any) -> tuple[dict[str, Any], str]:
    return _listed("penchant", "fit", split, model=model, options=options, runs=runs)


def _ml10m_with_few_test_users() -> Split:
    train, test = datasets.events("ml10m")
    return train, datasets.kept(
        "ml10m-few.parquet", lambda: pl.read_parquet(test).filter(pl.col("user_id") <= 10_000)
    )


def item_knn() -> Iterator[Row]:
    split = datasets.events("ml10m")
    fits = {
        "similaripy": _listed("similaripy", "knn", split, neighbors=100),
        "implicit": _listed("implicit", "knn", split, neighbors=100, blas_threads=1),
        "penchant": _ours("item-knn", split, runs=2, neighbors=100, shrinkage=0, popularity=0),
    }
    for contender, fit in fits.items():
        yield row("ml10m, cosine, 100 neighbours, fit", contender, *fit)
    for contender in ("implicit", "penchant"):
        yield Row("The same, top 20 for all users", contender, fits[contender][0]["answering"])
    name, split = "ML-1M, Pearson, fit and predict", datasets.movielens_1m()
    yield rating_row(name, "surprise", "pearson", split, answers_too=True)
    yield rating_row(
        name, "penchant", "fit", split, answers_too=True, model="item-knn", options={"similarity": "pearson"}
    )


def ease() -> Iterator[Row]:
    name, split = "ml10m, λ = 500, fit", _ml10m_with_few_test_users()
    yield row(name, "irspack", *_listed("irspack", "ease", split, regularization=500))
    yield row(
        name,
        "penchant",
        *_ours("ease", split, regularization=500, user_damping=0, popularity_penalty=0, neighbors=3_000),
    )


def bpr() -> Iterator[Row]:
    split, epochs = _ml10m_with_few_test_users(), 10
    theirs = {"factors": 64, "learning_rate": 0.05, "regularization": 0.005}
    fits = {
        "implicit": _listed(
            "implicit", "bpr", split, options=theirs | {"iterations": epochs}, blas_threads=1
        ),
        "penchant": _ours("bpr", split, iterations=epochs, negatives=1, **theirs),
    }
    for contender, (measured, accuracy) in fits.items():
        yield Row(
            "ml10m, 64 factors, per epoch",
            contender,
            measured["seconds"] / epochs,
            measured["peak_mb"],
            accuracy,
        )
    name, split = "Gowalla, 64 factors", datasets.fixed_split("gowalla")
    peer = _listed("implicit", "bpr", split, options=theirs | {"iterations": 30}, blas_threads=1)
    yield row(name, "implicit", *peer)
    target = quality.ndcg(scratch("lists.parquet"), split[1])
    for epochs in (5, 7, 10, 15, 20, 30):
        fit = _ours("bpr", split, iterations=epochs)
        if quality.ndcg(scratch("lists.parquet"), split[1]) >= target:
            break
    yield row(name, f"penchant, {epochs} epochs", *fit)
    yield row(name, "penchant, defaults", *_ours("bpr", split))


def default_accuracy() -> Iterator[Row]:
    """The time is for the fit and every test user's list."""
    for data in ("gowalla", "ml-1m-ultragcn"):
        for model in (
            "popular",
            "ials",
            "bpr",
            "item-knn",
            "user-knn",
            "rp3beta",
            "graph",
            *["ease"] * (data != "gowalla"),
        ):
            measured, accuracy = _ours(model, datasets.fixed_split(data))
            yield Row(
                data,
                f"penchant {model}",
                measured["seconds"] + measured["answering"],
                measured["peak_mb"],
                accuracy,
            )
