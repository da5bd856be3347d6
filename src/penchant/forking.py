"""Telling a forked child, where the thread pools of Polars and OpenMP may have lost their threads."""

import os

_IMPORTED_IN = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_IN
