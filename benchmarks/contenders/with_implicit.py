import warnings
from typing import Any

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import CosineRecommender

from benchmarks.contenders import matrix_of, per_call, timed, write_lists

# The lists job tries threaded BLAS on purpose, in case that is faster.
warnings.filterwarnings("ignore", "OpenBLAS is configured")


def als(
    train: str, test: str, out: str, factors: int, confidence: float, regularization: float, iterations: int
) -> dict[str, float]:
    model = AlternatingLeastSquares(
        factors, regularization, alpha=1 + confidence, iterations=iterations, random_state=0
    )
    return _fit_and_list(model, train, test, out)


def knn(train: str, test: str, out: str, neighbors: int) -> dict[str, float]:
    warnings.filterwarnings("ignore", "Method expects CSR")  # from its own conversion
    return _fit_and_list(
        CosineRecommender(K=neighbors + 1), train, test, out, np.float64
    )  # K counts the item itself


def bpr(train: str, test: str, out: str, options: dict[str, Any]) -> dict[str, float]:
    return _fit_and_list(BayesianPersonalizedRanking(random_state=0, **options), train, test, out)


def _fit_and_list(model: Any, train: str, test: str, out: str, kind: type = np.float32) -> dict[str, float]:
    matrix = matrix_of(train).astype(kind, copy=False)
    seconds, _ = timed(lambda: model.fit(matrix, show_progress=False))
    users = pl.read_parquet(test)["user_id"].unique().to_numpy()
    seen = matrix[users]
    answering, (items, _) = timed(lambda: model.recommend(users, seen, N=20))
    write_lists(users, items, out)
    return {"seconds": seconds, "answering": answering}


def with_factors(factors: str) -> AlternatingLeastSquares:
    model = AlternatingLeastSquares()
    with np.load(factors) as stored:
        model.user_factors, model.item_factors = stored["users"], stored["items"]
    return model


def all_lists(train: str, factors: str, out: str) -> dict[str, float]:
    matrix, model = matrix_of(train), with_factors(factors)
    users = np.flatnonzero(np.diff(matrix.indptr))
    seen = matrix[users]
    seconds, (items, _) = timed(lambda: model.recommend(users, seen, N=10), runs=2)
    write_lists(users, items, out)
    return {"seconds": seconds}


def one_list(train: str, factors: str, users: list[int]) -> dict[str, float]:
    matrix, model = matrix_of(train), with_factors(factors)
    return {"seconds": per_call(lambda user: model.recommend(user, matrix[user], N=10), users)}


def end_to_end(
    train: str, out: str, factors: int, confidence: float, regularization: float, iterations: int
) -> dict[str, float]:
    def work() -> None:
        matrix = matrix_of(train)
        model = AlternatingLeastSquares(
            factors, regularization, alpha=1 + confidence, iterations=iterations, random_state=0
        )
        model.fit(matrix, show_progress=False)
        users = np.flatnonzero(np.diff(matrix.indptr))
        write_lists(users, model.recommend(users, matrix[users], N=10)[0], out)

    return {"seconds": timed(work)[0]}
