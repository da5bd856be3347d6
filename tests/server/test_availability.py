"""Real servers that lose a worker, their temporary folder or their database, or that meet stalled clients."""

import contextlib
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import penchant as pc
from tests.server.conftest import eventually, free_port, listed, send

WAITING = "waits for its store"


def history_count(client, user):
    response = client.get("/v1/history", params={"user": user})
    assert response.status_code == 200, response.text
    return response.json()["count"]


def write_status(client, **event):
    events = [{"user_id": "new", "item_id": "P001"} | event]
    return client.post("/v1/events", json={"events": events}).status_code


def test_stalled_clients_keep_nobody_out_and_are_dropped(launch, model):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4_096), hard))
    server = launch("serve", model)
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
    starts = {"body": head + b"Content-Length: 99\r\n\r\n{", "headers": head, "nothing": b""}
    with contextlib.ExitStack() as stack:
        stalled = {name: [] for name in starts}
        for name in [*starts] * 1_100:
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            connection.sendall(starts[name])
            stalled[name].append(connection)
        assert server.client.get("/healthz").status_code == 200
        assert listed(server.client, user="C0003")
        last = stalled["headers"][-1]
        last.setblocking(False)
        with pytest.raises(BlockingIOError):  # so those answers did not have to wait for the timeouts
            last.recv(1)
        last.settimeout(60)
        for name, connections in stalled.items():
            for connection in connections:
                with connection.makefile("rb") as reply:
                    assert reply.read()[:12] == (b"HTTP/1.1 408" if name == "body" else b"")


def test_it_needs_no_temporary_folder_and_workers_share_the_model(launch, model, shop, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    server = launch("serve", model, "--workers", 2, TMPDIR=str(temporary))
    send(server.client, user_id="new", item_id="P001")
    temporary.rmdir()  # which fails unless it is empty, so kill -9 would leave nothing
    pc.fit(pc.read(**shop), "item-knn").save(tmp_path / "next")
    shutil.copyfile(tmp_path / "next", model)
    eventually(lambda: 'model_loads_total{result="done"} 2.0' in server.client.get("/metrics").text)
    assert {server.client.get("/v1/model").json()["model"] for _ in range(10)} == {"item-knn"}
    if psutil.LINUX:
        first, second = (
            {
                line.split()[4]
                for line in Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
                if "r--s" in line and "memfd:penchant" in line
            }
            for worker in server.workers()
        )
        assert max(first, key=int) == max(second, key=int)


def test_a_new_worker_takes_the_last_sound_model_and_the_metrics(launch, model):
    server = launch("serve", model)
    send(server.client, user_id="new", item_id="P001")
    before = listed(server.client, user="C0003")
    model.write_bytes(b"not a model")
    [worker] = server.workers()
    worker.kill()
    eventually(lambda: server.workers() not in ([], [worker]) and server.is_ready())
    assert listed(server.client, user="C0003") == before
    metrics = server.client.get("/metrics").text
    assert 'penchant_entries_total{route="/v1/events"} 1.0' in metrics
    assert 'request_seconds_count{method="GET",route="/v1/recommend",status="200"} 2.0' in metrics
    assert 'bucket{le="+Inf",method="POST",route="/v1/events",status="200"} 1.0' in metrics


def test_workers_that_die_while_the_store_is_down_wait_for_it(launch, model, postgres):
    server = launch("serve", model, "--store", postgres.url, "--workers", 2, "--access-log")
    client = server.client
    eventually(
        lambda: (
            server.is_ready() and all(f" {one.pid}," in server.log.read_text() for one in server.workers())
        )
    )
    assert client.delete("/v1/users?user=C0003").status_code == 200
    assert {history_count(client, "C0003") for _ in range(30)} == {0}
    postgres.stop()
    first, second = server.workers()

    first.kill()
    eventually(lambda: WAITING in server.log.read_text())
    if psutil.LINUX:
        assert {history_count(client, "C0003") for _ in range(30)} == {0}

    second.kill()
    eventually(lambda: client.get("/readyz").status_code == 503)
    assert client.get("/healthz").status_code == 200
    assert client.get("/v1/history?user=C0003").status_code == write_status(client) == 503

    postgres.start()
    eventually(lambda: server.is_ready() and write_status(client) == 200)
    eventually(lambda: all(server.is_ready() for _ in range(30)))
    assert {history_count(client, "C0003") for _ in range(30)} == {0}


def test_a_new_worker_does_not_start_an_empty_store_in_place_of_a_deleted_one(launch, model, store):
    server = launch("serve", model)
    assert server.client.delete("/v1/users?user=C0003").status_code == 200
    Path(store).unlink()
    server.workers()[0].kill()
    eventually(lambda: WAITING in server.log.read_text() and server.client.get("/healthz").status_code == 200)
    assert server.client.get("/v1/history?user=C0003").status_code == 503
    assert not Path(store).exists()
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0


def test_lists_go_on_while_postgres_is_frozen(launch, model, postgres):
    server = launch("serve", model, "--store", postgres.url)
    client = server.client
    assert write_status(client) == 200
    before = listed(client, user="new")
    with postgres.frozen():
        assert listed(client, user="new") == before
        ready = client.get("/readyz")
        assert (ready.status_code, ready.json()["store"]) == (200, "down")
        assert write_status(client, event_id="a") == 503
    eventually(lambda: write_status(client, event_id="a") == 200)
    eventually(lambda: client.get("/readyz").json()["store"] == "up")
    assert history_count(client, "new") == 2

    with postgres.frozen(backends_only=True):  # as after a failover: only new connections are answered
        eventually(lambda: client.get("/readyz").json()["store"] == "down")
        eventually(lambda: write_status(client, event_id="b") == 200)
        eventually(lambda: history_count(client, "new") == 3)

    with postgres.frozen():
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def pgbouncer(postgres):
    if (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")) is None:
        pytest.skip("pgbouncer is not on PATH")
    port, settings = free_port(), postgres.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([program, "-q", settings], user=postgres.owner) as process:

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(is_listening, 20)
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            process.kill()


def test_replicas_work_through_pgbouncer_in_transaction_mode(connect, pgbouncer, shop):
    import psycopg

    clients = [connect(store=pgbouncer) for _ in range(2)]

    def write_and_read(number):
        send(clients[number % 2], *[{"item_id": "P001"}] * 8, user_id=f"u{number}")
        return history_count(clients[1 - number % 2], f"u{number}")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(60))) == {8}
    assert clients[0].delete("/v1/users?user=u0").status_code == 200
    assert len(pc.read(store=pgbouncer)) == 59 * 8
    with psycopg.connect(pgbouncer, autocommit=True) as other:
        assert {other.execute("SHOW statement_timeout").fetchone() for _ in range(4)} == {("0",)}
