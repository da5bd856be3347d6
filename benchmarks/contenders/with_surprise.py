from typing import Any

import pandas as pd
import polars as pl
import surprise

from benchmarks.contenders import timed, write_predictions


def _trainset(train: str) -> surprise.Trainset:
    frame = pd.DataFrame(pl.read_parquet(train, columns=["user_id", "item_id", "rating"]).to_numpy())
    return surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()


def _predictions(model: surprise.AlgoBase, test: str) -> list[float]:
    return [
        model.predict(user, item).est
        for user, item in pl.read_parquet(test).select("user_id", "item_id").iter_rows()
    ]


def svd(train: str, test: str, out: str, options: dict[str, Any]) -> dict[str, float]:
    trainset = _trainset(train)
    seconds, model = timed(lambda: surprise.SVD(random_state=0, **options).fit(trainset))
    write_predictions(_predictions(model, test), test, out)
    return {"seconds": seconds}


def pearson(train: str, test: str, out: str) -> dict[str, float]:
    trainset, options = _trainset(train), {"name": "pearson_baseline", "user_based": False}
    seconds, model = timed(lambda: surprise.KNNBaseline(sim_options=options, verbose=False).fit(trainset))
    answering, predictions = timed(lambda: _predictions(model, test))
    write_predictions(predictions, test, out)
    return {"seconds": seconds, "answering": answering}
