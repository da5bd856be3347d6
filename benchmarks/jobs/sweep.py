"""Every model and every feature, through each interface, on two awkward logs. Times are in milliseconds.

Both have UUIDs for ids. The large one is sparse, and three of its users have 50,000 events each. The command
line runs in this process, so the start of Python (see the startup job) is not in its times.
Each command loads the model, and `fit` also reads both files and saves. The server fits nothing: "swap" is
its taking up a new file. It lists many users by a request for each.
"""

import contextlib
import http.client
import io
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

import penchant as pc
from benchmarks.contenders import timed
from benchmarks.harness import Row, scratch
from benchmarks.jobs.serving import serving_model
from benchmarks.synthetic import Shape, synthetic_log
from penchant import cli
from penchant.engine.fitting import MAX_OPERATIONS, why_cannot_fit

_SHAPES = {"small": Shape(2_000, 1_000, 50_000, 1.2, 50), "large": Shape(100_000, 60_000, 1_000_000, 0.9, 30)}
_GIANT = 50_000
_LONG = 5.0  # seconds; every user's list is made only if a sample says that it takes less


def _uuids(numbers: pl.Series, salt: int) -> pl.Series:
    ids = [str(uuid.uuid5(uuid.NAMESPACE_OID, f"{salt} {number}")) for number in range(numbers.max() + 1)]
    return pl.Series(numbers.name, ids)[numbers]


def _tables(shape: Shape) -> tuple[pl.DataFrame, pl.DataFrame]:
    log, rng = synthetic_log(shape), np.random.default_rng(0)
    if shape.items > _GIANT:
        giants = log.sample(3 * _GIANT, seed=0).with_columns(
            user_id=np.repeat(shape.users + 1 + np.arange(3), _GIANT),
            item_id=np.concatenate([1 + rng.permutation(shape.items)[:_GIANT] for _ in range(3)]),
        )
        log = pl.concat([log, giants.cast(log.schema)])
    words = rng.zipf(1.3, (shape.items, 5)) % 5_000
    items = pl.DataFrame(
        {
            "item_id": _uuids(pl.Series(np.arange(1, shape.items + 1)), 1),
            "title": [" ".join(f"word{word}" for word in some) for some in words],
            "brand": [f"brand {number}" for number in rng.integers(200, size=shape.items)],
        }
    )
    return log.with_columns(_uuids(log["user_id"], 0), _uuids(log["item_id"], 1)), items


def _times(calls: dict[str, Callable[[], Any]]) -> str:
    def best(call: Callable[[], Any]) -> float:
        first = timed(call)[0]
        return first if first > 1 else min(first, timed(call, runs=3 if first < 0.05 else 1)[0])

    return ", ".join(f"{name} {float(f'{1e3 * best(call):.2g}'):g}" for name, call in calls.items())


def _command(*arguments: Any) -> Callable[[], None]:
    def call() -> None:
        with contextlib.redirect_stderr(said := io.StringIO()):
            assert cli.run([*map(str, arguments)]) == 0, said.getvalue()

    return call


def _request(connection: http.client.HTTPConnection, path: str, **body: Any) -> Callable[[], Any]:
    def call() -> Any:
        connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None)
        answer = json.load(connection.getresponse())
        assert "error" not in answer, answer
        return answer

    return call


def sweep() -> Iterator[Row]:
    for size in os.environ.get("PENCHANT_BENCHMARK_SETS", " ".join(_SHAPES)).split():
        log, items = _tables(_SHAPES[size])
        model = scratch("swept.penchant")
        data = pc.read(log, items=items)
        log.write_parquet(scratch("swept-log.parquet"))
        items.write_parquet(scratch("swept-items.parquet"))
        pc.fit(data, "popular").save(model)
        with serving_model(model) as (url, _):
            for name in os.environ.get("PENCHANT_BENCHMARK_MODELS", " ".join(pc.models.REGISTRY)).split():
                chosen = pc.models.named(name)()
                if why_cannot_fit(chosen, data) or chosen.operations(data.histories) > MAX_OPERATIONS:
                    yield Row(f"{size}, {name}", "penchant", quality="too large")
                    continue
                for interface, times in _interfaces(data, log, chosen, url):
                    yield Row(f"{size}, {name}", f"penchant {interface}", quality=times)


def _interfaces(
    data: pc.Dataset, log: pl.DataFrame, chosen: pc.models.Model, url: str
) -> Iterator[tuple[str, str]]:
    user, giant = log["user_id"][log.height // 2], log["user_id"].mode().min()
    basket, pairs = log["item_id"].head(3).to_list(), log.sample(1_000, seed=0)[:, :2]
    new = log.sample(100, seed=1).with_columns(pl.col("user_id").reverse())
    model, spare, out = scratch("swept.penchant"), scratch("spare.penchant"), scratch("out.parquet")
    files = [scratch(f"{name}.parquet") for name in ("pairs", "new")]
    pairs.write_parquet(files[0])
    new.write_parquet(files[1])

    seconds, rec = timed(lambda: pc.fit(data, chosen))
    some = data.user_ids.gather_every(data.n_users // 500)
    rec.recommend(user)
    is_quick = timed(lambda: rec.recommend(some))[0] * data.n_users / len(some) < _LONG
    calls = {
        "one": lambda: rec.recommend(user),
        "all" if is_quick else "500 users": lambda: rec.recommend(None if is_quick else some),
        "basket": lambda: rec.recommend(history=basket),
        "k=1000": lambda: rec.recommend(user, 1_000),
        "heaviest+1": lambda: rec.recommend(giant, history=basket[:1]),
        "predict": lambda: rec.predict(pairs),
        "similar": lambda: rec.similar(basket[0]),
        "explain": lambda: rec.recommend(user, explain=True),
        "heaviest explain": lambda: rec.recommend(giant, explain=True),
        "update": lambda: rec.update(new),
        "save": lambda: rec.save(spare),
        "load": lambda: pc.load(spare),
    }
    yield "Python", f"fit {1e3 * seconds:.0f}, {_times(calls)}"

    commands = {
        "one": ("recommend", spare, "--user", user),
        "all" if is_quick else "500 users": (
            "recommend",
            spare,
            *(["--all"] if is_quick else ["--user", *some]),
        ),
        "basket": ("recommend", spare, "--history", *basket),
        "k=1000": ("recommend", spare, "--user", user, "-k", 1_000),
        "predict": ("predict", spare, files[0]),
        "similar": ("similar", spare, "--item", basket[0]),
        "explain": ("recommend", spare, "--user", user, "--explain"),
    }
    calls = {name: _command(*arguments, "-o", out) for name, arguments in commands.items()}
    tables = (scratch("swept-log.parquet"), "--items", scratch("swept-items.parquet"))
    calls["update"] = _command("update", spare, files[1], "-o", scratch("next.penchant"))
    calls["fit"] = _command("fit", *tables, "--model", chosen.name, "-o", scratch("next.penchant"))
    yield "command", _times(calls)

    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    version = _request(connection, "/readyz")
    before, started = version()["version"], time.perf_counter()
    spare.replace(model)
    while version()["version"] == before:
        time.sleep(0.02)
    swapping = 1e3 * (time.perf_counter() - started)
    calls = {
        "one": _request(connection, f"/v1/recommend?user={user}"),
        "100 users": lambda: [_request(connection, f"/v1/recommend?user={one}")() for one in some[:100]],
        "heaviest": _request(connection, "/v1/recommend", user=giant),
        "basket": _request(connection, "/v1/recommend", history=basket),
        "k=1000": _request(connection, "/v1/recommend", user=user, k=1_000),
        "predict": _request(connection, "/v1/predict", pairs=pairs.rows()),
        "similar": _request(connection, "/v1/similar", item=basket[0]),
        "explain": _request(connection, "/v1/recommend", user=user, explain=True),
        "event": _request(connection, "/v1/events", events=[{"user_id": "new", "item_id": basket[0]}]),
    }
    yield "HTTP", f"swap {swapping:.0f}, {_times(calls)}"
    connection.close()
