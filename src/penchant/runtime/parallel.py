"""Threads: serial kernels that release the GIL, run over chunks on one ordinary pool.

Numba's own parallel layers abort when two threads call them or after a fork. A plain pool does
neither, and Ctrl-C is noticed between chunks.
"""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from penchant.errors import PenchantError, quoted

Span = tuple[int, int]

_MAX_THREADS = 256


class _Shared:
    """What the threads of one process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="penchant")
        self.blas_lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit = ExitStack()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


def thread_count() -> int:
    """PENCHANT_THREADS, or else the number of cores that this process may use."""
    setting = os.environ.get("PENCHANT_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _MAX_THREADS)
    if not setting.isdecimal() or not 1 <= int(setting) <= _MAX_THREADS:
        raise PenchantError(
            f"PENCHANT_THREADS is {quoted(setting)}. Set it to a number from 1 to {_MAX_THREADS}."
        )
    return int(setting)


def spans(count: int, size: int) -> list[Span]:
    """Cut `range(count)` into (start, stop) pieces of at most `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def row_spans(row_start: NDArray[np.int64], size: int = 100_000) -> list[Span]:
    """Cut the rows of a sparse matrix into pieces of about `size` entries."""
    if len(row_start) == 2:
        return [(0, 1)]
    cuts = np.searchsorted(row_start, np.arange(size, row_start[-1], size))
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(row_start) - 1})))


def run[T](work: Callable[..., T], chunks: Sequence[tuple[Any, ...]], *shared: Any) -> list[T]:
    """`[work(*chunk, *shared) for chunk in chunks]`, on all threads."""
    if len(chunks) <= 1:
        return [work(*chunk, *shared) for chunk in chunks]
    results: list[Any] = [None] * len(chunks)
    waiting = list(enumerate(chunks))[::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    position, chunk = waiting.pop()
                except IndexError:
                    return
                results[position] = work(*chunk, *shared)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    helpers = [_shared.pool.submit(drain) for _ in range(min(thread_count(), len(chunks)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS's threads from fighting ours. The last of several holders lifts the limit."""
    with _shared.blas_lock:
        if _shared.blas_holders == 0:
            _shared.blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _shared.blas_holders += 1
    try:
        yield
    finally:
        with _shared.blas_lock:
            _shared.blas_holders -= 1
            if _shared.blas_holders == 0:
                _shared.blas_limit.close()
