from typing import Any

import numpy as np
import polars as pl
from cmfrec import CMF

from benchmarks.contenders import matrix_of, timed, write_predictions


def als(train: str, test: str, out: str, options: dict[str, Any]) -> dict[str, float]:
    matrix, pairs = matrix_of(train).tocoo(), pl.read_parquet(test)
    model = CMF(use_float=True, verbose=False, precompute_for_predictions=False, **options)
    seconds, _ = timed(lambda: model.fit(matrix), runs=2)
    predictions = model.predict(pairs["user_id"].to_numpy().copy(), pairs["item_id"].to_numpy().copy())
    write_predictions(
        np.nan_to_num(predictions, nan=matrix.data.mean()).clip(matrix.data.min(), matrix.data.max()),
        test,
        out,
    )
    return {"seconds": seconds}
