"""Top tens from the same factors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import penchant as pc
from benchmarks import datasets
from benchmarks.harness import Row, row, run, scratch
from benchmarks.jobs.factors import OBJECTIVES


def by_id(vectors: pl.DataFrame) -> np.ndarray:
    """A matrix with each vector in the row of its whole-number id."""
    ids, values = vectors.to_series().to_numpy(), vectors["vector"].to_numpy()
    matrix = np.zeros((ids.max() + 1, values.shape[1]), np.float32)
    matrix[ids] = values
    return matrix


def _agreement(ours: Path, theirs: Path) -> str:
    both = pl.read_parquet(ours).join(pl.read_parquet(theirs), ["user_id", "rank"])
    return f"{(both['item_id'] == both['item_id_right']).mean():.3%} of places the same"


def _faster_implicit(task: str, **arguments: Any) -> dict[str, Any]:
    """With one BLAS thread, as its docs advise, or with all, if that is faster."""
    tries = [run("implicit", task, blas_threads=threads, **arguments) for threads in (1, None)]
    return min(tries, key=lambda measured: measured["seconds"])


def top_ten() -> Iterator[Row]:
    model, factors = scratch("model.penchant"), scratch("factors.npz")
    ours, theirs = scratch("ours.parquet"), scratch("theirs.parquet")
    for shape in OBJECTIVES:
        train, _ = datasets.events(shape)
        if shape == "shop":  # implicit would take minutes for every user
            train = datasets.kept(
                "shop-part.parquet",
                lambda whole=train: pl.read_parquet(whole).filter(pl.col("user_id") <= 50_000),
            )
        rec = pc.fit(train, pc.models.ImplicitALS(factors=64, **OBJECTIVES[shape]))
        rec.save(model)
        np.savez(factors, users=by_id(rec.user_vectors()), items=by_id(rec.item_vectors()))

        name = f"{shape}, all {rec.users.height:,} users"
        yield row(name, "implicit", _faster_implicit("all_lists", train=train, factors=factors, out=theirs))
        yield row(
            name, "penchant", run("penchant", "all_lists", model=model, out=ours), _agreement(ours, theirs)
        )
        name, users = f"{shape}, one user", rec.users["user_id"].sample(1_000, seed=0).to_list()
        yield row(name, "implicit", _faster_implicit("one_list", train=train, factors=factors, users=users))
        yield row(name, "penchant", run("penchant", "one_list", model=model, users=users))
