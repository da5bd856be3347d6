import similaripy

from benchmarks.contenders import matrix_of, timed, write_best


def knn(train: str, test: str, out: str, neighbors: int) -> dict[str, float]:
    matrix = matrix_of(train)
    # k counts the item itself.
    seconds, weights = timed(
        lambda: similaripy.cosine(matrix.T, k=neighbors + 1, verbose=False, format_output="csr"), runs=2
    )
    write_best(lambda users: (matrix[users] @ weights).toarray(), matrix, test, out)
    return {"seconds": seconds}
