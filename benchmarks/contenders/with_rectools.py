import pandas as pd
from rectools.dataset import Dataset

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
