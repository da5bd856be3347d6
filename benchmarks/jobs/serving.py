"""Requests a second under wrk: one worker, random users, and no cache of answers."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import penchant as pc
from benchmarks import datasets
from benchmarks.harness import ROOT, MissingDataError, Row, python_of, scratch
from benchmarks.jobs.lists import by_id
from benchmarks.synthetic import SHAPES

_SCRIPT = """
request = function()
  local user = math.random(%(users)d)
  if math.random() < %(writes)f then
    local event = '{"events":[{"user_id":' .. user .. ',"item_id":' .. math.random(%(items)d) .. '}]}'
    return wrk.format("POST", "/v1/events", {}, event)
  end
  return wrk.format("GET", "/v1/recommend?k=10%(more)s&user=" .. user)
end
"""


@contextlib.contextmanager
def listening(command: list, **environment: str) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, command = f"http://127.0.0.1:{port}", [*map(str, command), "--port", str(port)]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/v1/recommend?user=1"):
                    break
                time.sleep(0.1)
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()


def serving_model(model: Path) -> contextlib.AbstractContextManager[tuple[str, psutil.Process]]:
    for stale in model.parent.glob(f"{model.stem}.events.db*"):
        stale.unlink()
    return listening([sys.executable, "-m", "penchant", "serve", model])


def _load(
    task: str,
    who: str,
    served: tuple,
    seconds: int = 10,
    more: str = "",
    writes: float = 0,
    users: int = 0,
    connections: int = 16,
) -> Row:
    (url, server), shape, script = served, SHAPES["ml20m"], scratch("load.lua")
    script.write_text(
        _SCRIPT % {"users": users or shape.users, "items": shape.items, "writes": writes, "more": more}
    )
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "-s", script, url]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in said, said
    rate, p99 = float(re.search(r"Requests/sec:\s*(\S+)", said)[1]), re.search(r"99%\s*(\S+)", said)[1]
    memory = max(process.memory_info().rss for process in (server, *server.children())) / 2**20
    return Row(task, who, 1 / rate, memory, f"{rate:,.0f} requests/s, p99 {p99}")


def serving() -> Iterator[Row]:
    if not shutil.which("wrk"):
        raise MissingDataError("install wrk")
    log = datasets.kept("ml20m-events.parquet", lambda: pl.read_parquet(datasets.synthetic("ml20m"))[:, :2])
    ids = np.arange(1, SHAPES["ml20m"].items + 1)
    data = pc.read(log, items={"item_id": ids, "price": ids % 100}, item_features={"price": "filter"})
    rec, model, factors = pc.fit(data, "ials"), scratch("served.penchant"), scratch("factors.npz")
    rec.save(model)
    np.savez(factors, users=by_id(rec.user_vectors()), items=by_id(rec.item_vectors()))

    command = [
        python_of("fastapi"),
        "-m",
        "uvicorn",
        "benchmarks.contenders.with_fastapi:app",
        "--no-access-log",
    ]
    with listening(command, LOG=str(log), FACTORS=str(factors), OPENBLAS_NUM_THREADS="1") as served:
        yield _load("ALS", "implicit behind FastAPI", served)
        yield _load("ALS, one connection", "implicit behind FastAPI", served, 5, connections=1)
    with serving_model(model) as served:
        yield _load("ALS", "penchant", served)
        yield _load("ALS, one connection", "penchant", served, 5, connections=1)
        yield _load("ALS, where and exclude", "penchant", served, 5, "&where=price%3C50&exclude=1&exclude=2")
        for stretch in range(1, 5):
            yield _load(f"ALS, 10% writes, to {15 * stretch} s", "penchant", served, 15, writes=0.1)
    pc.fit(data, "blend").save(model)
    with serving_model(model) as served:
        yield _load("a blend of ALS and item kNN", "penchant", served, 5)


def serving_the_choice() -> Iterator[Row]:
    """What `fit` picks for a real shop. On the synthetic logs it picks ALS alone."""
    log = datasets.online_retail().to_frame(attributes=True).with_columns(pl.col("user_id").rank("dense"))
    chosen, model = pc.fit(log, repeats="allow"), scratch("served.penchant")
    chosen.save(model)
    with serving_model(model) as served:
        yield _load(chosen.model.label(), "penchant", served, 5, users=chosen.users.height)
