"""Telling a forked child, where the thread pools of Polars and OpenMP may have lost their threads."""

import functools
import os
import threading

lazy import polars as pl

from penchant.errors import PenchantError

_IMPORTED_IN = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_IN


@functools.cache
def _polars_answers(_process: int) -> bool:
    probe = threading.Thread(target=lambda: pl.LazyFrame({"n": [1, 0]}).sort("n").collect(), daemon=True)
    probe.start()
    probe.join(timeout=5)
    return not probe.is_alive()


def has_polars_threads() -> bool:
    """A child that was forked after Polars started its threads has none."""
    return not is_forked() or _polars_answers(os.getpid())


def require_polars_threads() -> None:
    """Refuse, rather than hang."""
    if not has_polars_threads():
        raise PenchantError(
            "Tables cannot be read, changed or written in this process: it was forked after Polars started "
            "its threads. Do that before forking, or start workers with the 'spawn' method."
        )
