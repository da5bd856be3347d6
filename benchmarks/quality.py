"""The one evaluator that scores every contender's output."""

from pathlib import Path

import numpy as np
import polars as pl


def ndcg(lists: Path, test: Path, k: int = 10) -> float:
    """Mean NDCG@k over the test part's users."""
    held_out = pl.read_parquet(test)
    hits = pl.read_parquet(lists).filter(pl.col("rank") <= k).join(held_out, ["user_id", "item_id"])
    gains = hits.group_by("user_id").agg(dcg=(1 / (pl.col("rank") + 1).log(2)).sum())
    users = held_out.group_by("user_id").len().join(gains, "user_id", "left").fill_null(0)
    ideals = np.cumsum(1 / np.log2(np.arange(k) + 2))
    return float((users["dcg"].to_numpy() / ideals[users["len"].clip(1, k).to_numpy() - 1]).mean())


def rmse(predictions: Path, test: Path) -> float:
    errors = (
        pl.read_parquet(predictions)["prediction"].to_numpy() - pl.read_parquet(test)["rating"].to_numpy()
    )
    return float(np.sqrt(np.mean(errors**2)))
