import myfm
import numpy as np
import polars as pl
import scipy.sparse

from benchmarks.contenders import timed, write_predictions


def gibbs(train: str, test: str, out: str, factors: int, sweeps: int) -> dict[str, float]:
    known, asked = pl.read_parquet(train), pl.read_parquet(test)
    users, items = (max(known[name].max(), asked[name].max()) + 1 for name in ("user_id", "item_id"))

    def one_hot(pairs: pl.DataFrame) -> scipy.sparse.csr_matrix:
        columns = pairs.select("user_id", pl.col("item_id") + users).to_numpy(order="c").reshape(-1)
        return scipy.sparse.csr_matrix(
            (np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)), (pairs.height, users + items)
        )

    features, ratings = one_hot(known), known["rating"].to_numpy().astype(float)
    model = myfm.MyFMRegressor(rank=factors, random_seed=0)
    seconds, _ = timed(
        lambda: model.fit(
            features, ratings, n_iter=sweeps, n_kept_samples=sweeps - 5, group_shapes=[users, items]
        )
    )
    write_predictions(model.predict(one_hot(asked)).clip(ratings.min(), ratings.max()), test, out)
    return {"seconds": seconds}
