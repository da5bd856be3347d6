"""Running one contender's task in a process and an environment of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from penchant.runtime.parallel import thread_count

ROOT = Path(__file__).parent.parent
WORK = Path(os.environ.get("PENCHANT_BENCHMARK_DIR", ROOT / ".cache/benchmarks"))

# What each peer's environment holds besides Polars, which carries the data in and out.
PEERS = {
    "implicit": ["implicit==0.7.3"],
    "fastapi": ["implicit==0.7.3", "fastapi", "uvicorn[standard]"],
    "rectools": ["rectools==0.19.0"],
    "irspack": ["irspack==0.5.2", "optuna"],
    "lightfm": ["lightfm-next==1.19.0"],
    "myfm": ["myfm==0.5.0"],
    "similaripy": ["similaripy==0.7.0"],
    "surprise": ["scikit-surprise==1.1.5", "pandas"],
    "cmfrec": ["cmfrec==3.5.1.post14", "threadpoolctl"],
}


class MissingDataError(Exception):
    pass


@dataclass(frozen=True)
class Row:
    """One line of results. A job yields a task's peers before Penchant."""

    task: str
    contender: str
    seconds: float | None = None
    peak_mb: float | None = None
    quality: str = ""

    @property
    def is_peer(self) -> bool:
        return not self.contender.startswith("penchant")


def _base_python() -> str:
    """Peers have no builds for a new Python at first, so they can run on an older one."""
    return os.environ.get("PENCHANT_PEER_PYTHON") or sys.executable


def python_of(contender: str) -> Path:
    if contender == "penchant":
        return Path(sys.executable)
    folder = WORK / "environments" / contender
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    packages, installed = [*PEERS[contender], "polars"], folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != packages:
        print(f"Installing {' '.join(packages)}", file=sys.stderr)
        subprocess.run([_base_python(), "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True, stdout=sys.stderr)
        installed.write_text("\n".join(packages))
    return python


def scratch(name: str) -> Path:
    (WORK / "scratch").mkdir(parents=True, exist_ok=True)
    return WORK / "scratch" / name


def run(contender: str, task: str, *, blas_threads: int | None = None, **arguments: Any) -> dict[str, Any]:
    """Call `task` in the contender's module, and return its measurements with `peak_mb` added."""
    threads = str(thread_count())
    environment = os.environ | {
        "TQDM_DISABLE": "1",
        "OMP_NUM_THREADS": threads,
        "OPENBLAS_NUM_THREADS": str(blas_threads or threads),
    }
    command = [
        python_of(contender),
        "-m",
        "benchmarks.contenders",
        contender,
        task,
        json.dumps(arguments, default=str),
    ]
    output = subprocess.run(
        command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return dict(json.loads(output.splitlines()[-1]))


def row(task: str, contender: str, measured: dict[str, Any], quality: str = "") -> Row:
    return Row(task, contender, measured["seconds"], measured["peak_mb"], quality)
