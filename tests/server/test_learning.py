import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import penchant as pc
from penchant import cli
from tests.logs import described, fitted, random_log
from tests.server.conftest import eventually, listed, send


def count(client, user):
    return client.get("/v1/history", params={"user": user}).json()["count"]


def replace_model(client, rec, model):
    before = client.get("/readyz").json()["version"]
    rec.save(model)
    eventually(lambda: client.get("/readyz").json()["version"] != before)


def test_an_event_shapes_the_next_list_on_another_worker(connect, rec):
    first, second = connect(), connect()
    for item in ("P001", "P002"):
        send(first, user_id="new", item_id=item)
    assert listed(second, user="new") == rec.recommend(history=["P001", "P002"])["item_id"].to_list()
    send(second, user_id="new", item_id="P002", weight=-1)
    assert listed(first, user="new") == rec.recommend(history={"P001": 1, "P002": 0})["item_id"].to_list()


def test_a_repeated_event_id_counts_once(client):
    event = {"user_id": "new", "item_id": "P001", "event_id": 7}
    assert send(client, event, event) == {"accepted": 1, "duplicates": 1}
    assert send(client, event, event_id="7") == {"accepted": 0, "duplicates": 1}
    assert count(client, "new") == 1


def test_timestamps_in_any_usual_spelling(client):
    spellings = [1_700_000_000, 1_700_000_000_000, "2023-11-14T22:13:20Z", "2023-11-14T23:13:20+01:00"]
    send(client, *({"timestamp": one} for one in spellings), user_id="new", item_id="P001")
    events = client.get("/v1/history?user=new").json()["events"]
    assert {event["timestamp"] for event in events} == {"2023-11-14T22:13:20"}


def test_stock_and_new_items_apply_at_once(connect):
    first, second = connect(), connect()
    best = listed(second, user="C0003", where="in_stock")
    first.post("/v1/items", json={"items": [{"item_id": best[0], "In Stock": False, "price": 1.25}]})
    assert listed(second, user="C0003", where="in_stock")[:9] == best[1:]
    assert listed(second, where="price=1.25") == best[:1]
    send(first, user_id="early", item_id="A-new")
    first.post("/v1/items", json={"items": [{"item_id": "A-new", "title": "Huge Moka Pot", "colour": "red"}]})
    for client in (second, connect()):
        assert listed(client, where="colour=red") == ["A-new"]
        assert "Moka" in client.get("/v1/similar?item=A-new&columns=title").json()["items"][0]["title"]
        assert listed(client, user="C0003", where="in_stock")[:9] == best[1:]
        assert count(client, "early") == 1


def test_impressions_and_clicks_feed_exploration(client, rec):
    shown = rec.recommend("C0003", explore=1, seed=0)["item_id"].to_list()
    send(client, *({"item_id": item} for item in shown * 200), type="impression")
    send(client, *[{"item_id": shown[-1]}] * 150, type="click")
    expected = rec.observe(shown * 200, shown[-1:] * 150).recommend("C0003", explore=1, seed=0)["item_id"]
    assert listed(client, user="C0003", explore=1, seed=0) == expected.to_list()
    assert expected[0] == shown[-1]


@pytest.mark.parametrize("way", ["fit", "update"])
def test_the_loop_closes_and_counts_nothing_twice(way, client, shop, rec, model, store):
    send(client, {"item_id": "P001"}, {"item_id": "P002", "type": "click"}, user_id="new")
    client.post(
        "/v1/items", json={"items": [{"item_id": "P001", "in_stock": False}, {"item_id": "Z", "price": 2}]}
    )
    client.delete("/v1/users?user=C0003")
    send(client, user_id="C0003", item_id="P009")
    after = pc.fit(pc.read(**shop, store=store), "ials") if way == "fit" else rec.update(store=store)
    assert after.history(["new", "C0003"])["item_id"].to_list() == ["P001", "P002", "P009"]
    assert after.items.filter(in_stock=False)["item_id"].to_list() == ["P001"]
    assert after.items["title"].null_count() == 1
    assert after.feedback["clicks"].sum() == 1
    send(client, user_id="new", item_id="P003")
    replace_model(client, after, model)
    assert (count(client, "new"), count(client, "C0003")) == (3, 1)
    assert after.update(store=store).update(store=store).history("new").height == 3


@pytest.mark.parametrize("name", pc.models.REGISTRY)
def test_an_update_from_the_store_leaves_no_trace_of_a_forgotten_user(name, model, connect, store):
    rec = fitted(random_log(), pc.models.named(name)())
    rec.save(model)
    connect().delete("/v1/users?user=101")
    forgotten, stranger = (rec.update(store=store).recommend(user).drop("user_id") for user in (101, 1))
    assert forgotten.equals(stranger)
    assert 101 not in rec.update(store=store).audience(529, repeats="allow")["user_id"]


def test_forgetting_removes_the_rows_and_hides_predictions(client, store):
    send(client, user_id="C0003", item_id="P001")
    client.delete("/v1/users?user=C0003")
    with closing(sqlite3.connect(store)) as database:
        rows = database.execute("SELECT kind, user_id, item_id FROM penchant_entries").fetchall()
    assert rows == [("erased", None, None), ("forget", None, None)]
    assert count(client, "C0003") == 0
    [row] = client.post("/v1/predict", json={"pairs": [["C0003", "P001"]]}).json()["predictions"]
    assert (row["user_id"], row["source"]) == ("C0003", "fallback:trending")


def test_on_ratings_a_bare_event_is_a_like_that_outlives_a_refit_and_never_overrules(model, connect, store):
    log = random_log()
    pc.fit(described(log), "mf").save(model)
    client = connect()
    send(client, {"item_id": 500, "rating": 1}, {"item_id": 500}, {"item_id": 501}, user_id=7)
    replace_model(client, pc.fit(described(log, store=store), "mf"), model)
    events = client.get("/v1/history?user=7").json()["events"]
    assert {event["item_id"]: event["rating"] for event in events} == {500: 1, 501: 5}
    refused = client.post("/v1/events", json={"events": [{"user_id": 7, "item_id": 500, "rating": 50}]})
    assert (refused.status_code, refused.json()["field"]) == (400, "events[0].rating")
    assert "run from 1 to 5" in refused.json()["error"]


def test_a_bad_file_written_over_the_model_leaves_the_old_one_serving(client, model, rec):
    before = listed(client, user="C0003")
    model.write_bytes(b"not a model")
    eventually(lambda: client.get("/readyz").json()["model_file"] == "refused")
    assert listed(client, user="C0003") == before
    assert 'model_loads_total{result="failed"} 1' in client.get("/metrics").text
    replace_model(client, rec, model)
    assert client.get("/readyz").json()["model_file"] == "served"


def test_the_commands_read_the_store(client, shop, model, store, tmp_path, capsys):
    send(client, user_id="new", item_id="P001")
    shop["source"].write_csv(log := tmp_path / "orders.csv")
    for command in (["fit", log, "--model", "popular"], ["update", model], ["fit", "--model", "popular"]):
        assert cli.run([*map(str, command), "--store", store, "-o", str(tmp_path / "next")]) == 0
        assert pc.load(tmp_path / "next").history("new").height == 1
    assert cli.run(["inspect", str(log), "--store", store, "--format", "json"]) == 0
    assert cli.run(["update", str(model), "--store", store, "-o", store]) == 2
    assert "is an input" in capsys.readouterr().err


def test_a_store_that_is_missing_foreign_or_newer_is_refused(client, shop, store, model):
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE penchant_state SET version = version + 1")
    for bad, message in (
        (store, "newer Penchant"),
        ("nothing.db", "no event store"),
        (model, "not a database"),
    ):
        with pytest.raises(pc.PenchantError, match=message):
            pc.read(**shop, store=bad)


def test_a_retry_does_not_bring_a_forgotten_event_back(client, rec, model, store):
    event = {"user_id": "C0001", "item_id": "P001", "event_id": "a"}
    send(client, event)
    client.delete("/v1/users?user=C0001")
    assert send(client, event)["duplicates"] == 1
    replace_model(client, rec.update(store=store), model)
    assert count(client, "C0001") == 0
    assert "C0001" not in client.get("/v1/model").json()["some_users"]


def test_a_store_restored_from_a_backup_does_not_reuse_numbers_that_the_model_holds(
    connect, rec, model, store
):
    send(connect(), *[{"item_id": "P001"}] * 5, user_id="lost")
    after = rec.update(store=store)
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("DELETE FROM penchant_entries")
        database.execute("DELETE FROM penchant_writers")
        database.execute("UPDATE penchant_state SET head = 0, writer = NULL")
    after.save(model)
    send(connect(), user_id="new", item_id="P001")
    assert count(connect(), "new") == after.update(store=store).history("new").height == 1


def test_rows_that_were_read_with_the_store_are_not_added_twice(client, rec, store):
    send(client, user_id="new", item_id="P001")
    for options in ({}, {"store": store}):
        with pytest.raises(pc.PenchantError, match="read with a store"):
            rec.update(pc.read(store=store), **options)


def test_a_sent_attribute_outlives_an_update_with_the_old_table(client, rec, shop, store):
    client.post("/v1/items", json={"items": [{"item_id": "P001", "in_stock": False}]})
    after = rec.update(store=store).update(items=shop["items"], store=store)
    assert after.items.filter(in_stock=False)["item_id"].to_list() == ["P001"]


def test_a_column_of_dates_takes_only_dates(client):
    for value, status in (("2024-01-31", 200), ("soon", 400), ("2024-02-01", 200)):
        assert (
            client.post("/v1/items", json={"items": [{"item_id": "P001", "added": value}]}).status_code
            == status
        )
    assert listed(client, where="added>2024-01-31") == ["P001"]


@pytest.mark.parametrize(
    "schema", sorted(Path(__file__).with_name("schemas").glob("*.sql")), ids=lambda path: path.stem
)
def test_an_old_store_opens_whole(schema, connect, rec, store):
    with closing(sqlite3.connect(store)) as database:
        database.executescript(schema.read_text())
    client = connect()
    assert (count(client, "new"), count(client, "C0003"), listed(client, where="price=1.25")) == (
        2,
        0,
        ["P001"],
    )
    assert send(client, {"event_id": "a"}, {"event_id": "b"}, user_id=1, item_id=1)["duplicates"] == 2
    after = rec.update(store=store)
    assert after.history("new")["weight"].to_list() == [3, 1]
    assert after.feedback.filter(item_id="P002").row(0) == ("P002", 1, 1)
