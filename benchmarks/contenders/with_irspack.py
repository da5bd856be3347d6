from irspack import DenseSLIMRecommender

from benchmarks.contenders import matrix_of, timed, write_best


def ease(train: str, test: str, out: str, regularization: float) -> dict[str, float]:
    matrix = matrix_of(train)
    seconds, model = timed(lambda: DenseSLIMRecommender(matrix, reg=regularization).learn())
    write_best(model.get_score, matrix, test, out)
    return {"seconds": seconds}
