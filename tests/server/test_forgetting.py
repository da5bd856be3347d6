import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import psycopg
import pytest

import penchant as pc
from penchant.io.events.store import Entry, EventStore
from tests.logs import described, random_log
from tests.server.conftest import send
from tests.server.test_any_order import read_elsewhere
from tests.server.test_learning import count
from tests.server.test_store_replay import stored

GONE = "somebody-to-forget@example.org"


def bytes_of(store):
    return b"".join(map(read_elsewhere, Path(store).parent.glob(f"{Path(store).name}*")))


def test_no_byte_of_a_forgotten_user_stays_among_many_others(store):
    rng, users = random.Random(0), [f"person-{number:04}-x" for number in range(300)]
    with closing(EventStore(store, create=True)) as journal:
        for _ in range(150):
            owners = rng.choices(users, k=100)
            events = [
                Entry(0, "event", one, f"{one}-item", time=1, event_id=f"{one}{rng.random()}")
                for one in owners
            ]
            journal.append([events])
            journal.append([[Entry(0, "forget", users.pop(), time=2)]])
        journal.checkpoint()
        found = bytes_of(store)
    assert [number for number in range(300) if f"person-{number:04}-x".encode() in found] == list(range(150))


def test_every_spelling_of_an_id_is_forgotten(client, store):
    send(
        client, {"user_id": 987654321}, {"user_id": "987654321.0"}, {"user_id": " 987654321"}, item_id="P001"
    )
    client.delete("/v1/users?user=987654321")
    assert b"987654321" not in bytes_of(store)


def test_forgetting_is_not_acknowledged_while_a_reader_keeps_the_bytes(client, store):
    send(client, user_id=GONE, item_id="P001")
    with closing(sqlite3.connect(store)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM penchant_entries").fetchone()
        assert client.delete("/v1/users", params={"user": GONE}).status_code == 503
    assert client.delete("/v1/users", params={"user": GONE}).status_code == 200
    assert GONE.encode() not in bytes_of(store)


def test_an_old_store_loses_the_ids_that_it_kept(store):
    with closing(sqlite3.connect(store)) as database:
        database.executescript((Path(__file__).with_name("schemas") / "1.sql").read_text())
    assert b"C0003" in bytes_of(store)
    EventStore(store).close()
    assert b"C0003" not in bytes_of(store)


def people():
    log = random_log().with_columns(user_id=pl.col("user_id").cast(str).replace("101", GONE))
    users = log.select(pl.col("user_id").unique()).with_columns(
        town=pl.when(pl.col("user_id") == GONE).then(pl.lit("loneliest-village")).otherwise(pl.lit("city"))
    )
    return log, described(random_log()).items, users


@pytest.mark.parametrize("name", pc.models.REGISTRY)
def test_a_later_model_file_holds_nothing_of_them(name, model, store):
    log, items, users = people()
    rec = pc.fit(pc.read(log, items=items, users=users), name)
    stored(store, Entry(0, "forget", GONE))
    rec.update(store=store).save(model)
    after = pc.load(model)
    others = after.users["user_id"]
    assert others.to_list() == [user for user in rec.users["user_id"] if user != GONE]
    assert after.history(others).equals(rec.history(others))
    if name in ("ials", "hybrid", "bpr", "mf", "bayes-mf", "content-regression"):
        assert after.user_vectors().equals(rec.user_vectors().filter(pl.col("user_id") != GONE))
    for later in (after, after.update(log.filter(user_id=GONE), users=users)):
        later.save(model)
        assert b"somebody-to" not in model.read_bytes()
        assert b"loneliest" not in model.read_bytes()
        assert later.recommend(GONE).drop("user_id").equals(later.recommend("stranger").drop("user_id"))


@pytest.mark.parametrize("name", pc.models.REGISTRY)
def test_everybody_can_be_forgotten(name, model, store):
    data = described(log := random_log())
    stored(store, *(Entry(0, "forget", str(user)) for user in data.user_ids))
    pc.fit(data, name).update(store=store).save(model)
    empty = pc.load(model)
    assert (empty.users.height, empty.recommend(101, explain=True).height) == (0, 10)
    newcomers = log.with_columns(pl.col("user_id") + 1_000)
    assert empty.update(newcomers).history(1_101).height == log.filter(user_id=101).height


def test_rows_from_after_the_forgetting_start_a_new_history(store):
    day, now = 86_400, int(time.time())
    stored(store, Entry(0, "forget", "7", time=(now - 10 * day) * 10**9))
    days_ago = {
        1: 11,
        2: 9.6,
        3: 5,
        4: -30,
    }  # 2 could be earlier in its own time zone, and 4 is in the future
    log = {
        "user": [7] * 4 + [8],
        "item": [*days_ago, 1],
        "time": [int(now - day * n) for n in [*days_ago.values(), 3]],
    }
    assert pc.read(log, store=store).to_frame().filter(user_id=7)["item_id"].to_list() == [3]
    assert pc.read(log, time=False, store=store).user_ids.to_list() == [8]


def test_an_old_store_in_postgresql_is_migrated_whole(postgres, connect, rec):
    with psycopg.connect(postgres.url) as database:
        script = (Path(__file__).with_name("schemas") / "1.sql").read_text()
        database.execute(script.replace("DOUBLE", "DOUBLE PRECISION"))
    client = connect(store=postgres.url)
    assert (count(client, "new"), count(client, "C0003")) == (2, 0)
    assert send(client, {"event_id": "a"}, {"event_id": "b"}, user_id=1, item_id=1)["duplicates"] == 2
    assert rec.update(store=postgres.url).history("new")["weight"].to_list() == [3, 1]
    assert client.delete("/v1/users?user=new").status_code == 200
    with psycopg.connect(postgres.url) as database:
        assert database.execute("SELECT count(user_id) FROM penchant_entries").fetchone() == (0,)
