"""An SQLite store whose files change, or whose disk fills, under a running server."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import penchant as pc
from penchant.io.events import database
from penchant.io.events.store import Entry, EventStore
from tests.server.conftest import eventually, listed, send

EVENT = {"user_id": "new", "item_id": "P001"}


def post(client, count=1):
    return client.post("/v1/events", json={"events": [EVENT] * count}).status_code


def readiness(client):
    response = client.get("/readyz")
    return response.status_code, response.json()["store"]


def stored(store):
    return len(pc.read(store=store))


def another_store(folder, events=3):
    with closing(EventStore(path := folder / "other.db", create=True)) as journal:
        journal.append([[Entry(0, "event", "other", "P002", time=10**18)] * events])
    return path


CHANGES = {
    "deleted": lambda store: store.unlink(),
    "all deleted": lambda store: [path.unlink() for path in store.parent.glob(f"{store.name}*")],
    "wal deleted": lambda store: Path(f"{store}-wal").unlink(),
    "shm deleted": lambda store: Path(f"{store}-shm").unlink(),
    "renamed over": lambda store: another_store(store.parent).replace(store),
    "copied over": lambda store: shutil.copyfile(another_store(store.parent), store),
    "emptied": lambda store: store.write_bytes(b""),
}


@pytest.mark.parametrize("change", CHANGES)
def test_writes_are_refused_and_lists_go_on(change, connect, store):
    first, second = connect(), connect()
    send(first, EVENT)
    before = listed(second, user="new")
    CHANGES[change](Path(store))
    assert (post(first), readiness(second), post(second)) == (503, (503, "down"), 503)
    assert first.delete("/v1/users?user=new").status_code == 503
    assert listed(second, user="new") == before
    assert first.get("/healthz").status_code == 200
    assert Path(store).exists() == (change not in ("deleted", "all deleted"))


def test_an_older_copy_written_over_the_store_is_noticed(client, store, tmp_path):
    for copy in ("old.db", "new.db"):
        send(client, EVENT)
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA wal_checkpoint(FULL)")
        shutil.copyfile(store, tmp_path / copy)
        assert readiness(client) == (200, "up")
    shutil.copyfile(tmp_path / "old.db", store)
    assert (post(client), readiness(client)) == (503, (503, "down"))


def test_checkpoints_and_vacuum_are_not_mistaken_for_a_change(client, store):
    for statement in ("PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM", "PRAGMA wal_checkpoint(PASSIVE)") * 2:
        send(client, *[EVENT] * 500)
        with closing(sqlite3.connect(store)) as connection:
            connection.execute(statement)
        assert readiness(client) == (200, "up")
    assert stored(store) == 3_000


def test_a_store_that_is_moved_back_takes_writes_again(client, store, tmp_path):
    send(client, EVENT)
    Path(store).rename(tmp_path / "away.db")
    assert post(client) == 503
    (tmp_path / "away.db").rename(store)
    eventually(lambda: readiness(client) == (200, "up"))
    assert (post(client), stored(store)) == (200, 2)


def test_a_file_deleted_between_the_check_and_the_commit_is_not_acknowledged(store):
    with (
        closing(EventStore(store, create=True)) as journal,
        pytest.raises(database.StoreError, match="deleted or replaced"),
        journal.database.transaction(),
    ):
        Path(store).unlink()


@pytest.mark.parametrize(("change", "events"), [("wal deleted", 5), ("shm deleted", 5), ("renamed over", 3)])
def test_after_kill_9_the_store_in_place_is_whole(change, events, launch, model, store):
    server = launch("serve", model)
    send(server.client, *[EVENT] * 5)
    CHANGES[change](Path(store))
    eventually(lambda: readiness(server.client) == (503, "down") and post(server.client) == 503)
    server.kill()
    assert stored(store) == events


def test_a_full_disk_fails_the_probe_before_any_write(client, monkeypatch):
    usage = shutil.disk_usage(".")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        assert readiness(client) == (503, "read-only")
        assert listed(client, user="C0003")
    eventually(lambda: readiness(client) == (200, "up"))


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux sets the limits of another process")
def test_a_store_that_cannot_grow_fails_the_probe_until_it_can(launch, model, store):
    resource = pytest.importorskip("resource")
    server = launch("serve", model)
    [worker] = server.workers()
    worker.rlimit(psutil.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    assert (post(server.client), post(server.client, 10_000)) == (200, 503)
    assert readiness(server.client) == (503, "read-only")
    worker.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    eventually(lambda: readiness(server.client) == (200, "up"))
    assert (post(server.client, 10_000), stored(store)) == (200, 10_001)
