import numpy as np
import polars as pl
from irspack import DenseSLIMRecommender, Evaluator, IALSRecommender, rowwise_train_test_split

from benchmarks.contenders import matrix_of, timed, write_best, write_lists


def ease(train: str, test: str, out: str, regularization: float) -> dict[str, float]:
    matrix = matrix_of(train)
    seconds, model = timed(lambda: DenseSLIMRecommender(matrix, reg=regularization).learn())
    write_best(model.get_score, matrix, test, out)
    return {"seconds": seconds}


def tuned_ials(train: str, test: str, out: str, seconds: float, k: int, repeats: bool) -> dict[str, float]:
    """Its own tuner gets all of `seconds`, and the last fit comes on top."""
    matrix = matrix_of(train)

    def tune() -> IALSRecommender:
        fitting, held = rowwise_train_test_split(matrix, test_ratio=0.2, random_state=0)
        evaluator = Evaluator(held, target_metric="ndcg", cutoff=20)
        best, _ = IALSRecommender.tune(
            fitting, evaluator, n_trials=10_000, timeout=seconds, tuning_random_seed=0
        )
        return IALSRecommender(matrix, **best).learn()

    taken, model = timed(tune)
    users, best = pl.read_parquet(test)["user_id"].to_numpy(), []
    users = users[users < matrix.shape[0]]
    users = users[matrix.getnnz(axis=1)[users] > 0]
    for block in np.array_split(users, len(users) // 1_000 + 1):
        scores = model.get_score(block) if repeats else model.get_score_remove_seen(block)
        top = np.argpartition(-scores, k)[:, :k]
        best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1))
    write_lists(users, np.vstack(best), out)
    return {"seconds": taken}
