import os
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse
from lightfm import LightFM

from benchmarks.contenders import matrix_of, timed, write_lists


def new_items(
    train: str, test: str, items: str, out: str, epochs: int, options: dict[str, Any]
) -> dict[str, float]:
    """An item is the TF-IDF of its tags, with no id feature, since a new item has none."""
    table, matrix, held_out = pl.read_parquet(items), matrix_of(train), pl.read_parquet(test)
    pairs = table.explode("tags").drop_nulls().filter(pl.len().over("tags") > 1)
    pairs = pairs.with_columns(
        pl.col("tags").rank("dense") - 1, rarity=(table.height / pl.len().over("tags")).log() + 1
    )
    weights = pairs.select(
        pl.col("rarity") / pl.col("rarity").pow(2).sum().sqrt().over("item_id")
    ).to_series()
    features = scipy.sparse.csr_matrix(
        (weights, (pairs["item_id"], pairs["tags"])), (table.height, pairs["tags"].max() + 1), np.float32
    )
    matrix.resize(max(matrix.shape[0], held_out["user_id"].max() + 1), table.height)
    warm, cold = np.unique(matrix.indices), held_out["item_id"].unique().to_numpy()
    seconds, model = timed(
        lambda: LightFM(loss="warp", random_state=0, **options).fit(
            matrix[:, warm],
            item_features=features[warm],
            epochs=epochs,
            num_threads=int(os.environ["OMP_NUM_THREADS"]),
        )
    )
    users, (biases, vectors) = (
        held_out["user_id"].unique().to_numpy(),
        model.get_item_representations(features[cold]),
    )
    scores = model.user_embeddings[users] @ vectors.T + biases
    write_lists(users, cold[np.argsort(-scores)[:, :50]], out)
    return {"seconds": seconds}
