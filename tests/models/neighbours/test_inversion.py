import numpy as np
import pytest

from penchant.models.neighbours import inversion
from penchant.runtime import progress


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(inversion, "_MAX_DIRECT_SIZE", 20)
    monkeypatch.setattr(inversion, "_BLOCK", 16)


def positive_definite(size):
    likes = np.random.default_rng(0).random((60, size)) < 0.2
    return likes.T.astype(np.float32) @ likes + 3 * np.eye(size, dtype=np.float32)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("size", [1, 20, 21, 32, 33, 150])
def test_the_upper_triangle_is_that_of_numpys_inverse(monkeypatch, size, threads):
    monkeypatch.setenv("PENCHANT_THREADS", threads)
    whole = positive_definite(size)
    matrix = np.triu(whole)
    inversion.invert_upper(matrix, "Inverting")
    np.testing.assert_allclose(matrix, np.triu(np.linalg.inv(whole.astype(float))), atol=2e-6)


@pytest.mark.parametrize("size", [20, 50])
def test_a_matrix_that_is_not_positive_definite(size):
    matrix = np.triu(positive_definite(size))
    matrix[-1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        inversion.invert_upper(matrix, "Inverting")


def test_it_stops_after_one_block_when_time_is_up(monkeypatch):
    starts, sweep = [], inversion._sweep
    monkeypatch.setattr(
        inversion, "_sweep", lambda *arguments: (starts.append(arguments[1]), sweep(*arguments))
    )
    with progress.limited(lambda: -1), pytest.raises(progress.OutOfTimeError):
        inversion.invert_upper(np.triu(positive_definite(150)), "Inverting")
    assert starts == [0]
