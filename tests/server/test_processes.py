import contextlib
import itertools
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2 as httpx
import pytest

import penchant as pc
from penchant import cli
from tests.server.conftest import eventually, listed, send


@contextlib.contextmanager
def under_load(request, threads=4):
    """Yields a list that gathers what `request` returns, for numbers that count up."""
    results, numbers, done = [], itertools.count(), threading.Event()

    def work():
        while not done.is_set():
            results.append(request(next(numbers)))

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(work) for _ in range(threads)]
        try:
            yield results
        finally:
            done.set()
    for worker in running:
        worker.result()


def test_kill_9_under_writes_loses_no_acknowledged_event(launch, model):
    server = launch("serve", model, "--workers", 2)

    def write(number):
        with contextlib.suppress(httpx.TransportError):
            send(server.client, user_id="busy", item_id="P001", weight=number + 1)
            return number + 1

    with under_load(write) as results:
        eventually(lambda: len(results) > 100)
        server.kill()
    stored = pc.read(store=model.with_name("shop.events.db")).to_frame()["weight"]
    acknowledged = set(filter(None, results))
    assert len(acknowledged) > 100
    assert acknowledged <= set(stored)
    assert stored.is_unique().all()
    assert launch("serve", model).client.get("/v1/history?user=busy").json()["count"] == len(stored)


def test_a_swap_under_load_fails_no_request_and_every_worker_sees_each_event(launch, model, shop):
    server = launch("serve", model, "--workers", 2, "--access-log")

    def click_and_list(number):
        send(server.client, user_id=f"u{number}", item_id="P001")
        answer = server.client.get(f"/v1/recommend?user=u{number}").json()
        assert answer["items"][0]["source"] == answer["model"]
        return answer["model"]

    with under_load(click_and_list) as models:
        eventually(lambda: len(models) > 20)
        pc.fit(pc.read(**shop), "item-knn").save(model)
        eventually(lambda: set(models[-40:]) == {"item-knn"})
    counted = f'penchant_entries_total{{route="/v1/events"}} {len(models)}.0'
    assert counted in server.client.get("/metrics").text
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()[1:]]
    assert {line["level"] for line in lines} == {"info"}


def test_replicas_share_postgres_and_recover_from_its_restart(launch, model, postgres, rec, shop):
    first, second = (launch("serve", model, "--store", postgres.url).client for _ in range(2))
    send(first, user_id="new", item_id="P001", event_id="a")
    assert send(second, user_id="new", item_id="P001", event_id="a")["duplicates"] == 1
    expected = rec.recommend(history=["P001"])["item_id"].to_list()
    assert listed(second, user="new") == expected

    postgres.stop()
    refused = first.post("/v1/events", json={"events": [{"user_id": "new", "item_id": "P002"}]})
    assert (refused.status_code, "store" in refused.json()["error"]) == (503, True)
    assert listed(second, user="new") == expected
    assert second.get("/readyz").json()["store"] == "down"

    postgres.start()
    send(first, user_id="new", item_id="P003")
    eventually(lambda: second.get("/readyz").json()["store"] == "up")
    assert listed(second, user="new") == rec.recommend(history=["P001", "P003"])["item_id"].to_list()
    second.delete("/v1/users?user=C0003")
    assert first.get("/v1/history?user=C0003").json()["count"] == 0
    users = pc.read(**shop, store=postgres.url).user_ids
    assert ("new" in users, "C0003" in users) == (True, False)


@pytest.mark.timeout(400)
def test_schemathesis_finds_no_server_error(launch, model, tmp_path):
    server = launch("serve", model)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--seed",
        "0",
        "--max-examples",
        "25",
        "--phases",
        "coverage,fuzzing",
        "--suppress-health-check=all",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-6_000:] + server.log.read_text()[-3_000:]
    assert "Tested: 12" in result.stdout
    assert '"error"' not in server.log.read_text()


def test_it_refuses_to_start_unsafely_or_in_vain(model, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in (
            ([model, "--host", "0.0.0.0"], "needs an API key"),
            ([model, "--read-key", "short"], "16 or more"),
            ([model, "--port", taken.getsockname()[1]], "in use"),
        ):
            assert cli.run(["serve", *map(str, arguments)]) == 2
            assert message in capsys.readouterr().err
