import threading

import numpy as np
import pytest
import threadpoolctl

import penchant as pc
from penchant.runtime import parallel


def test_results_keep_the_order_of_the_chunks_even_when_nested(monkeypatch):
    monkeypatch.setenv("PENCHANT_THREADS", "4")
    sums = parallel.run(
        lambda n: sum(parallel.run(lambda m: m, [(m,) for m in range(n)])), [(n,) for n in range(40)]
    )
    assert sums == [n * (n - 1) // 2 for n in range(40)]


@pytest.mark.parametrize("error", [KeyboardInterrupt, IndexError])
def test_an_error_in_any_thread_stops_the_rest(monkeypatch, error):
    monkeypatch.setenv("PENCHANT_THREADS", "2")
    done = []

    def work(number):
        if number == 3:
            raise error
        threading.Event().wait(0.01)
        done.append(number)

    with pytest.raises(error):
        parallel.run(work, [(n,) for n in range(500)])
    assert len(done) < 100


def test_row_spans_cover_every_row_once():
    assert parallel.row_spans(np.array([0, 0, 5, 500, 501, 502, 502]), 100) == [(0, 3), (3, 6)]
    assert parallel.row_spans(np.array([0])) == []


def test_overlapping_fits_give_blas_its_threads_back():
    before = threadpoolctl.threadpool_info()
    first, second = parallel.single_threaded_blas(), parallel.single_threaded_blas()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert threadpoolctl.threadpool_info() == before


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("PENCHANT_THREADS", "many")
    with pytest.raises(pc.PenchantError, match="PENCHANT_THREADS is 'many'"):
        parallel.thread_count()
