"""Whole commands, from starting Python to the last line of output."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders import timed
from benchmarks.harness import Row, scratch


def _seconds(*arguments: str | Path, runs: int = 7, **variables: str) -> float:
    command, environment = [sys.executable, *arguments], os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), runs)[0]


def start_up() -> Iterator[Row]:
    model = scratch("model.penchant")
    _seconds("-m", "penchant", "fit", datasets.events("ml10m")[0], "-o", model, runs=1)
    imports = _seconds("-c", "import numba, polars")
    yield Row('python -c "import numba, polars"', "penchant's libraries", imports)
    yield Row("penchant --help", "penchant", _seconds("-m", "penchant", "--help"))
    one = _seconds("-m", "penchant", "recommend", model, "--user", "1")
    yield Row(
        "penchant recommend --user 1, ml10m", "penchant", one, quality=f"{one / imports:.2f}× the imports"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first run, compiling", "second run"):
            yield Row(
                f"penchant demo, {name}",
                "penchant",
                _seconds("-m", "penchant", "demo", runs=1, NUMBA_CACHE_DIR=cache),
            )
