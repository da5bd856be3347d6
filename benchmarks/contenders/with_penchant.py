from typing import Any

import polars as pl

import penchant as pc
from benchmarks.contenders import per_call, timed


def fit(
    train: str, test: str, out: str, model: str, options: dict[str, Any], runs: int = 1
) -> dict[str, float]:
    """Time a fit from a data set whose sparse matrix is not yet built, with the kernels loaded."""
    chosen = pc.models.named(model)(**options)
    held_out = pl.read_parquet(test)

    def answer(rec: pc.Recommender, asked: pl.DataFrame) -> pl.DataFrame:
        return (
            rec.predict(asked)
            if "rating" in asked.columns
            else rec.recommend(asked["user_id"].unique(), k=20)
        )

    few = pl.read_parquet(train, n_rows=500)
    answer(pc.fit(few, chosen), few)
    unused = [pc.read(train) for _ in range(runs)]
    seconds, rec = timed(lambda: pc.fit(unused.pop(), chosen), runs)
    answering, answers = timed(lambda: answer(rec, held_out))
    answers.write_parquet(out)
    return {"seconds": seconds, "answering": answering}


def new_items(train: str, test: str, items: str, out: str, model: str) -> dict[str, float]:
    """Time a fit, with the encoding of the tags, and rank the test items alone."""
    held_out = pl.read_parquet(test)
    seconds, rec = timed(lambda: pc.fit(pc.read(train, items=items), model), runs=2)
    rec.recommend(held_out["user_id"].unique(), k=50, only=held_out["item_id"].unique()).write_parquet(out)
    return {"seconds": seconds}


def next_item(
    train: str, test: str, ordered: bool, model: dict[str, Any], repeats: str, k: int
) -> dict[str, Any]:
    """Time a fit with the kernels loaded, and measure the next item over the whole catalogue."""
    options = {"task": "next", "repeats": repeats}
    pc.fit(pc.read(pl.read_parquet(train, n_rows=500), ordered=ordered), model, **options)
    data = pc.read(train, ordered=ordered)
    seconds, rec = timed(lambda: pc.fit(data, model, **options))
    result = pc.evaluate(rec, pc.read(test, ordered=ordered), k, metrics=["hit_rate", "ndcg", "mrr"])
    return {"seconds": seconds, "cases": result.settings.cases, **result}


def all_lists(model: str, out: str) -> dict[str, float]:
    pc.load(model).recommend(1)
    unused = [pc.load(model) for _ in range(3)]  # so that each run packs the items itself
    seconds, lists = timed(lambda: unused.pop().recommend(k=10), runs=3)
    lists.write_parquet(out)
    return {"seconds": seconds}


def one_list(model: str, users: list[int]) -> dict[str, float]:
    rec = pc.load(model)
    return {"seconds": per_call(lambda user: rec.recommend([user], k=10), users)}


def read(path: str, runs: int = 3) -> dict[str, float]:
    seconds, data = timed(lambda: pc.read(path), runs)
    return {"seconds": seconds, "rows": len(data), "users": data.n_users, "items": data.n_items}


def metrics(lists: str, test: str) -> dict[str, float]:
    tables, names = (
        (pl.read_parquet(lists), pl.read_parquet(test)),
        ["precision", "recall", "ndcg", "map", "mrr"],
    )
    seconds, values = timed(lambda: dict(pc.evaluate(*tables, k=[10, 20], metrics=names)), runs=5)
    return {"seconds": seconds, **values}


def command(arguments: list[Any]) -> dict[str, float]:
    from penchant import cli

    seconds, status = timed(lambda: cli.run(list(map(str, arguments))))
    assert status == 0
    return {"seconds": seconds}


def fit_once(train: str, model: str, options: dict[str, Any]) -> dict[str, Any]:
    from penchant.engine.fitting import MAX_OPERATIONS, why_cannot_fit

    ids, chosen = pl.int_range(1, 100_001, eager=True), pc.models.named(model)(**options)
    tags = pl.DataFrame({"item_id": ids}).with_columns(brand=pl.format("b{}", pl.col("item_id") % 500))
    data = pc.read(train, items=tags)
    if why_cannot_fit(chosen, data) or chosen.operations(data.histories) > MAX_OPERATIONS:
        return {"seconds": None, "peak_mb": None, "left_out": "too large or too slow"}
    return {"seconds": timed(lambda: pc.fit(data, chosen))[0]}
