import pandas as pd
import polars as pl
from rectools.dataset import Dataset
from rectools.metrics import MAP, MRR, NDCG, Precision, Recall, calc_metrics

from benchmarks.contenders import timed


def read(path: str) -> dict[str, float]:
    def construct() -> Dataset:
        frame = pd.read_csv(path).rename(columns={"rating": "weight"})
        frame["datetime"] = pd.to_datetime(frame.pop("timestamp"), unit="s")
        return Dataset.construct(frame)

    seconds, data = timed(construct, runs=3)
    return {
        "seconds": seconds,
        "rows": len(data.interactions.df),
        "users": data.user_id_map.size,
        "items": data.item_id_map.size,
    }


def metrics(lists: str, test: str) -> dict[str, float]:
    tables = [
        pd.DataFrame({column.name: column.to_numpy() for column in pl.read_parquet(path)})
        for path in (lists, test)
    ]
    wanted = {}
    for k in (10, 20):
        wanted |= {f"{metric.__name__.lower()}@{k}": metric(k) for metric in (Precision, Recall, MAP, MRR)}
        wanted[f"ndcg@{k}"] = NDCG(k, divide_by_achievable=True)
    seconds, values = timed(lambda: calc_metrics(wanted, *tables), runs=5)
    return {"seconds": seconds, **values}
