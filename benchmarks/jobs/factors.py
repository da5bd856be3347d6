"""Fitting factor models. Settings for real data were chosen on a cut of its training set."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import polars as pl

from benchmarks import datasets, quality
from benchmarks.harness import Row, row, run, scratch

OBJECTIVES = {
    "ml10m": {"confidence": 5, "regularization": 110},
    "shop": {"confidence": 60, "regularization": 90},
}
_ITERATIONS = 15
_SCORED_USERS = 70_000


def implicit_als() -> Iterator[Row]:
    for shape, factors in (("ml10m", 64), ("ml10m", 32), ("ml10m", 128), ("shop", 64)):
        yield from _implicit_als(shape, factors)


def _implicit_als(shape: str, factors: int) -> Iterator[Row]:
    """Both minimise the same objective. A time per iteration is the whole fit's over 15."""
    train, held_out = datasets.events(shape)
    test = datasets.kept(
        f"{shape}-scored.parquet",
        lambda: pl.read_parquet(held_out).filter(pl.col("user_id") <= _SCORED_USERS),
    )
    files, options = (
        {"train": train, "test": test, "out": scratch("lists.parquet")},
        {"factors": factors, **OBJECTIVES[shape]},
    )

    def scored(measured: dict[str, Any]) -> tuple[dict[str, Any], float]:
        return measured, quality.ndcg(files["out"], test)

    def ours(iterations: int) -> tuple[dict[str, Any], float]:
        return scored(
            run("penchant", "fit", **files, model="ials", options=options | {"iterations": iterations})
        )

    theirs, target = scored(
        run("implicit", "als", blas_threads=1, **files, **options, iterations=_ITERATIONS)
    )
    name = f"{shape}, {factors} factors"
    for contender, (measured, ndcg) in (("implicit", (theirs, target)), ("penchant", ours(_ITERATIONS))):
        yield Row(
            f"{name}, per iteration",
            contender,
            measured["seconds"] / _ITERATIONS,
            measured["peak_mb"],
            f"NDCG@10 {ndcg:.4f}",
        )
    yield row(
        f"{name}, to implicit's NDCG", "implicit", theirs, f"{target:.4f} after {_ITERATIONS} iterations"
    )
    for iterations in (3, 4, 5, 6, 8, 10, 12, 15, 20):
        measured, ndcg = ours(iterations)
        if ndcg >= target:
            break
    yield row(
        f"{name}, to implicit's NDCG",
        "penchant",
        measured,
        f"{ndcg:.4f} after {iterations}" + ", not reached" * (ndcg < target),
    )


def rating_row(
    name: str,
    contender: str,
    task: str,
    split: tuple[Path, Path],
    answers_too: bool = False,
    **arguments: Any,
) -> Row:
    out = scratch("predictions.parquet")
    measured = run(contender, task, train=split[0], test=split[1], out=out, **arguments)
    if answers_too:
        measured["seconds"] += measured["answering"]
    return row(name, contender, measured, f"RMSE {quality.rmse(out, split[1]):.4f}")


def stochastic_descent() -> Iterator[Row]:
    name, split = "ML-1M, SGD", datasets.movielens_1m()
    theirs = {"n_factors": 50, "n_epochs": 25, "lr_all": 0.01, "reg_all": 0.04, "init_std_dev": 0.02}
    ours = {
        "factors": 48,
        "iterations": 14,
        "learning_rate": 0.05,
        "regularization": 14,
        "frequency_scaling": 0.5,
    }
    yield rating_row(name, "surprise", "svd", split, options=theirs)
    yield rating_row(name, "penchant", "fit", split, model="mf", options={"solver": "sgd", **ours}, runs=2)


def explicit_als() -> Iterator[Row]:
    name, split = "ML-1M, 50 factors, 15 iterations", datasets.movielens_1m()
    theirs = {"k": 50, "niter": 15, "lambda_": 0.08, "scale_lam": True}
    ours = {"factors": 50, "iterations": 15, "regularization": 16, "frequency_scaling": 0.5}
    yield rating_row(name, "cmfrec", "als", split, options=theirs, blas_threads=1)
    yield rating_row(name, "penchant", "fit", split, model="mf", options=ours, runs=2)


def on_100k_folds(model: str) -> Row:
    out, times, errors = scratch("predictions.parquet"), [], []
    for train, test in datasets.movielens_100k_folds():
        times.append(
            run("penchant", "fit", train=train, test=test, out=out, model=model, options={})["seconds"]
        )
        errors.append(quality.rmse(out, test))
    return Row(
        "ML-100K, mean of u1 to u5", f"penchant {model}", mean(times), quality=f"RMSE {mean(errors):.4f}"
    )


def default_accuracy() -> Iterator[Row]:
    yield on_100k_folds("bias")
    yield on_100k_folds("mf")
    yield on_100k_folds("bayes-mf")


def bayesian() -> Iterator[Row]:
    name, split = "ML-1M, 32 factors, to RMSE 0.834", datasets.movielens_1m()
    yield rating_row(name, "myfm", "gibbs", split, factors=32, sweeps=100)
    yield rating_row(
        name, "penchant", "fit", split, model="bayes-mf", options={"factors": 32, "iterations": 25}
    )
    yield rating_row("ML-1M, defaults", "penchant", "fit", split, model="bayes-mf", options={})
