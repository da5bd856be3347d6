"""What a model takes from a store: nothing skipped, nothing twice, and nothing that breaks it."""

import json
import os
import sqlite3
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant import cli
from penchant.io.events.store import Entry, EventStore
from tests.logs import random_log
from tests.server.conftest import listed, send
from tests.server.test_learning import count, replace_model


def stored(store, *entries):
    with closing(EventStore(store, create=True)) as journal:
        journal.append([[entry._replace(time=entry.time or time.time_ns()) for entry in entries]])


def post_items(client, *items):
    return client.post("/v1/items", json={"items": list(items)})


def with_vectors(dtype):
    vectors = np.random.default_rng(0).normal(size=(30, 4)).tolist()
    items = pl.DataFrame([pl.Series("item_id", range(500, 530)), pl.Series("vector", vectors, dtype)])
    return pc.read(random_log().drop("rating"), items=items)


@pytest.mark.parametrize("name", ["hybrid", "item-knn"])
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 4)], ids=["list", "array"])
def test_a_vector_of_another_width_is_refused(name, dtype, model, connect):
    data = with_vectors(dtype)
    pc.fit(data, name).save(model)
    client, vector = connect(), data.items["vector"][3].to_list()
    for wrong in ([1.0, 2.0], ["a", "b", "c", "d"], "1|2|3|4", 5):
        response = post_items(client, {"item_id": 900, "vector": vector}, {"item_id": 901, "vector": wrong})
        assert (response.status_code, response.json()["field"]) == (400, "items[1].vector")
    assert 900 not in listed(client, k=100)
    assert post_items(client, {"item_id": 900, "vector": vector}).status_code == 200
    described = client.post("/v1/similar", json={"features": {"vector": vector}, "k": 2}).json()["items"]
    assert {row["item_id"] for row in described} == {503, 900}
    response = client.post("/v1/similar", json={"features": {"vector": [1.0]}})
    assert (response.status_code, response.json()["field"]) == (400, "features")


def test_a_new_column_of_vectors_has_one_width(client):
    response = post_items(client, {"item_id": "P001", "v": [1.5, 2]}, {"item_id": "P002", "v": [1.5]})
    assert (response.status_code, response.json()["field"]) == (400, "items[1].v")


def test_a_store_that_holds_a_bad_vector_opens_and_reports_it(model, store, connect, caplog):
    rec = pc.fit(with_vectors(pl.List(pl.Float64)), "hybrid")
    rec.save(model)
    stored(
        store,
        Entry(0, "item", item_id="900", attributes=json.dumps({"vector": [1.0, 2.0], "colour": "red"})),
        Entry(0, "item", item_id="901", attributes=json.dumps({"vector": [1.0, 2.0, 3.0, 4.0]})),
    )
    report = "entry 1 sets vector of item 900. This column holds vectors of 4 numbers, and not 2"
    assert listed(connect(), where="colour=red") == [900]
    assert report in caplog.text
    with pytest.warns(pc.PenchantWarning, match=report):
        assert rec.update(store=store).items.tail(2).rows() == [(900, None, "red"), (901, [1, 2, 3, 4], None)]


def test_a_model_from_a_copy_of_the_store_hides_nothing_of_the_original(
    connect, rec, model, store, tmp_path, caplog
):
    client, copy = connect(), tmp_path / "staging.db"
    send(client, user_id="both", item_id="P001")
    with closing(sqlite3.connect(store)) as original, closing(sqlite3.connect(copy)) as backup:
        original.backup(backup)
    stored(copy, *[Entry(0, "event", "tester", "P001")] * 5)
    send(client, user_id="late", item_id="P002")
    client.delete("/v1/users?user=C0003")
    replace_model(client, staged := rec.update(store=copy), model)
    assert [count(client, user) for user in ("both", "late", "C0003")] == [1, 1, 0]
    assert "a copy of the store" in caplog.text
    again = staged.update(store=store).update(store=copy).update(store=store)
    assert [again.history(user).height for user in ("both", "late", "C0003", "tester")] == [1, 1, 0, 5]


def test_a_worker_notices_a_restored_store_that_has_grown_past_it(connect, store, tmp_path):
    client = connect()
    send(client, user_id="kept", item_id="P001")
    with closing(sqlite3.connect(store)) as live, closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        live.backup(backup)
        send(client, user_id="lost", item_id="P001")
        assert count(client, "lost") == 1
        stored(tmp_path / "backup.db", *[Entry(0, "event", "later", "P001")] * 3)
        backup.backup(live)
    assert [count(client, user) for user in ("kept", "lost", "later")] == [1, 0, 3]


def test_one_rating_does_not_discard_the_clicks(store):
    clicks = [Entry(0, "click", str(number % 100), str(number % 37)) for number in range(5_000)]
    stored(store, *clicks, Entry(0, "event", "500", "1", rating=5), Entry(0, "event", "500", "2", rating=1))
    data = pc.read(store=store)
    assert (len(data), data.scale) == (5_002, None)
    assert pc.fit(data, "popular").history(500)["weight"].to_list() == [1, 0]


def test_a_store_that_is_mostly_ratings_gives_ratings(store):
    stored(
        store, *(Entry(0, "event", str(n), "1", rating=n) for n in range(1, 6)), Entry(0, "click", "9", "1")
    )
    assert pc.read(store=store).to_frame()["rating"].to_list() == [1, 2, 3, 4, 5]


def test_an_event_that_the_log_has_too_counts_once(store):
    log = {"user": [1, 1], "item": [5, 6], "time": [1_700_000_000, 1_700_000_001]}
    stored(store, *[Entry(0, "event", "1", "5", time=1_700_000_000 * 10**9)] * 2)
    assert pc.read(log, store=store).to_frame()["item_id"].to_list() == [5, 6, 5]


@pytest.mark.parametrize("way", ["fit", "update"])
def test_stray_events_change_neither_the_ids_nor_the_catalogue(way, model, connect, store):
    log = random_log().drop("rating")
    (rec := pc.fit(log, "item-knn")).save(model)
    client = connect()

    def learnt(earlier):
        return pc.fit(pc.read(log, store=store), "item-knn") if way == "fit" else earlier.update(store=store)

    send(
        client,
        *({"item_id": item} for item in ("undefined", "[object Object]", "SKU-1", 900, "901.0")),
        user_id=7,
    )
    send(client, {"user_id": "null", "item_id": 500}, {"user_id": "null", "item_id": 501})
    send(client, user_id="typo", item_id=500)
    after = learnt(rec)
    assert after.items["item_id"].to_list() == [*rec.items["item_id"], 900, 901]
    assert after.users["user_id"].to_list() == [7, *rec.users["user_id"]]
    replace_model(client, after, model)
    assert (count(client, 7), count(client, "typo")) == (2, 1)
    assert post_items(client, {"item_id": "undefined"}).status_code == 400

    post_items(client, {"item_id": "SKU-1"})
    send(client, user_id="typo", item_id=501)
    assert count(client, 7) == 3
    after = learnt(learnt(after))
    assert after.history([7, "typo"])["item_id"].to_list() == ["900", "901", "SKU-1", "500", "501"]


def test_a_placeholder_is_no_item_among_text_ids_either(client, shop, store):
    send(client, {"item_id": "undefined"}, {"item_id": "P-new"}, user_id="C0001")
    assert set(pc.read(**shop, store=store).item_ids) - set(shop["items"].to_series()) == {"P-new"}


@pytest.mark.parametrize(("age", "expected"), [(-60, False), (60, True)], ids=["newer table", "older table"])
@pytest.mark.parametrize("command", ["update", "update without the store", "update twice", "fit"])
def test_the_newer_of_a_table_and_a_post_wins(command, age, expected, shop, model, store, tmp_path, connect):
    posted_at, table, log = time.time_ns() - 3_600 * 10**9, tmp_path / "items.csv", tmp_path / "log.csv"
    pl.DataFrame({"item_id": ["P001"], "in_stock": [False]}).write_csv(table)
    shop["source"].write_csv(log)
    os.utime(table, ns=(0, posted_at - 600 * 10**9))
    pc.fit(pc.read(log, items=table), "popular").save(model)
    stored(store, Entry(0, "item", item_id="P001", time=posted_at, attributes='{"in_stock": true}'))
    os.utime(table, ns=(0, posted_at - age * 10**9))
    if command == "update twice":
        assert cli.run(["update", str(model), "--store", store, "-o", str(model)]) == 0
    start = ["fit", log, "--model", "popular"] if command == "fit" else ["update", model]
    with_store = [] if "without" in command else ["--store", store]
    assert cli.run([*map(str, [*start, "--items", table, *with_store, "-o", model])]) == 0
    assert listed(connect(), where="in_stock") == ["P001"] * expected
    assert pc.load(model).update(store=store).items.filter(item_id="P001")["in_stock"].item() == expected


def test_a_frame_in_an_update_is_newer_than_earlier_posts(client, rec, store):
    post_items(client, {"item_id": "P001", "price": 1.0})
    for earlier in (rec, rec.update(store=store)):
        after = earlier.update(items={"item_id": ["P001"], "price": [2.0]}, store=store)
        assert after.items.filter(item_id="P001")["price"].item() == 2


def test_a_frame_in_a_fit_wins_only_where_it_has_changed_since_the_post(client, shop, store):
    post_items(client, {"item_id": "P001", "price": 1.0}, {"item_id": "P002", "price": 1.0})
    post_items(client, {"item_id": "P001", "price": 1.5})
    key = shop["items"].columns[0]
    table = shop["items"].with_columns(price=pl.when(pl.col(key) == "P002").then(2.0).otherwise("price"))
    items = pc.read(shop["source"], items=table, store=store).items
    assert items.filter(pl.col("item_id").is_in(["P001", "P002"]))["price"].to_list() == [1.5, 2]


CELLS = {
    "whole": pl.Series([1, 2], dtype=pl.UInt8),
    "number": pl.Series([1.5, None], dtype=pl.Float32),
    "money": pl.Series([1, 2], dtype=pl.Decimal(4, 2)),
    "flag": pl.Series([True, False]),
    "title": pl.Series(["red mug", "blue mug"]),
    "tags": pl.Series([["a"], ["b"]]),
    "codes": pl.Series([[1], [2]]),
    "vector": pl.Series([[0.5, 1.0], [1.0, 0.5]]),
    "day": pl.Series([1, 2]).cast(pl.Date),
    "clock": pl.Series([1, 2]).cast(pl.Time),
    "record": pl.Series([{"a": 1}, {"a": 2}]),
    "blank": pl.Series([None, None]),
}
VALUES = [
    0,
    -1,
    2.5,
    1e15,
    2**62,
    True,
    "",
    "x|y",
    "2024-01-31",
    [],
    ["a"],
    [1, 2],
    [0.5],
    [0.5, 1e15],
    ["a", 1],
]


@pytest.mark.parametrize("column", [*CELLS, "new"])
def test_whatever_is_acknowledged_can_be_replayed(column, model, store, connect, caplog):
    reading = {
        "source": {"user": [1, 1, 2], "item": [1, 2, 2]},
        "items": pl.DataFrame({"item": [1, 2]} | CELLS),
    }
    (rec := pc.fit(pc.read(**reading), "hybrid")).save(model)
    client = connect()
    statuses = {
        item: post_items(client, {"item_id": item, column: value}).status_code
        for item, value in enumerate(VALUES, 10)
    }
    assert set(statuses.values()) <= {200, 400}
    expected = [1, 2, *(item for item, status in statuses.items() if status == 200)]
    assert sorted(listed(client, k=100)) == sorted(listed(connect(), k=100)) == expected
    for later in (rec.update(store=store), pc.fit(pc.read(**reading, store=store), "hybrid")):
        assert later.items["item_id"].to_list() == expected
    assert not caplog.records
