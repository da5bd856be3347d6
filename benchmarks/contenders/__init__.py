"""One module for each library, run in that library's environment. Only NumPy and Polars are shared."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    import scipy.sparse


def timed[T](work: Callable[[], T], runs: int = 1) -> tuple[float, T]:
    """The best time of some runs, and the last result."""
    best = float("inf")
    for _ in range(runs):
        result = None  # so that two results never add up in the peak memory
        started = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - started)
    return best, result  # type: ignore[return-value]


def per_call(ask: Callable[[int], Any], users: list[int]) -> float:
    """The mean time of asking for one user, in the best of three passes."""
    return timed(lambda: sum(ask(user) is None for user in users), runs=3)[0] / len(users)


def matrix_of(train: str) -> scipy.sparse.csr_matrix:
    """Users by items, with the whole-number ids as indices."""
    import scipy.sparse

    log = pl.read_parquet(train)
    values = log["rating"].to_numpy() if "rating" in log.columns else np.ones(log.height)
    return scipy.sparse.csr_matrix(
        (values.astype(np.float32), (log["user_id"].to_numpy(), log["item_id"].to_numpy()))
    )


def write_lists(users: np.ndarray, items: np.ndarray, path: str) -> None:
    """`items` is users × k."""
    k = items.shape[1]
    ranks = np.tile(np.arange(1, k + 1), len(users))
    pl.DataFrame({"user_id": np.repeat(users, k), "item_id": items.reshape(-1), "rank": ranks}).write_parquet(
        path
    )


def write_predictions(predictions: Any, test: str, path: str) -> None:
    pairs = pl.read_parquet(test, columns=["user_id", "item_id"])
    pairs.with_columns(prediction=np.asarray(predictions, float)).write_parquet(path)


def write_best(
    scores_of: Callable[[np.ndarray], np.ndarray], seen: scipy.sparse.csr_matrix, test: str, path: str
) -> None:
    """The test users' top 20, for a library that gives blocks of scores."""
    users, best = pl.read_parquet(test)["user_id"].unique().to_numpy(), []
    for block in np.array_split(users, len(users) // 1_000 + 1):
        scores = np.asarray(scores_of(block))
        scores[seen[block].nonzero()] = -np.inf
        top = np.argpartition(-scores, 20)[:, :20]
        best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1))
    write_lists(users, np.vstack(best), path)
