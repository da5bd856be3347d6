"""Posted events keep their order, session, basket and type, in lists and through the store."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.io.events.store import EventStore
from penchant.server import recent_events
from tests.server.conftest import listed, send

NOW = 1_700_000_000
SCHEMAS = Path(__file__).with_name("schemas")


def episodes(**columns):
    """Each viewer watches a run of the 30 episodes in order."""
    starts = np.random.default_rng(0).integers(1, 26, 300)
    rows = [
        (viewer, int(start) + step, NOW - 10**6 + 1_000 * viewer + 60 * step)
        for viewer, start in enumerate(starts)
        for step in range(6)
    ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row").with_columns(**columns)


def with_types():
    return episodes(
        event_type=pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.lit("buy")).otherwise(pl.lit("view"))
    )


@pytest.fixture
def serve(model, connect):
    def start(log, name="sequence", **reading):
        (rec := pc.fit(pc.read(log, **reading), name)).save(model)
        return rec, connect()

    return start


def items_of(frame):
    return frame["item_id"].to_list()


def served_history(client, user):
    """Oldest first."""
    return client.get("/v1/history", params={"user": user}).json()["events"][::-1]


@pytest.mark.parametrize("reading", [{}, {"time": False, "ordered": True}], ids=str)
def test_events_count_by_time_and_then_by_arrival(serve, reading):
    rec, client = serve(episodes(), **reading)
    send(client, {"item_id": 9}, {"item_id": 10}, user_id=900)
    send(client, {"item_id": 10, "timestamp": NOW + 9}, {"item_id": 20, "timestamp": NOW}, user_id=901)
    assert listed(client, user=900)[0] == 11
    assert listed(client, user=900) == items_of(rec.recommend(history=[9, 10]))
    assert listed(client, user=901) == items_of(rec.recommend(history=[20, 10]))
    assert listed(client, user=901) != items_of(rec.recommend(history=[10, 20]))
    assert [event["item_id"] for event in served_history(client, 900)] == [9, 10]


def test_a_basket_is_one_step(serve):
    rec, client = serve(episodes())
    send(client, {"item_id": 10}, {"item_id": 20}, user_id=900, basket_id="a")
    send(client, {"item_id": 20}, {"item_id": 10}, user_id=901, basket_id="b")
    unordered = items_of(rec.recommend(history={10: 1, 20: 1}))
    assert listed(client, user=900) == listed(client, user=901) == unordered


def test_the_next_item_follows_the_latest_event_under_a_model_with_no_order(serve):
    rec, client = serve(episodes(), "item-knn")
    send(client, {"item_id": 5}, {"item_id": 20}, user_id=900)
    assert listed(client, user=900, task="next") == items_of(rec.recommend(history=[5, 20], task="next"))
    assert listed(client, user=900, task="next")[0] in (19, 21)
    ranked = client.post("/v1/rank", json={"user": 900, "items": [6, 21], "task": "next"}).json()["items"]
    assert [item["item_id"] for item in ranked] == [21, 6]
    assert client.get("/v1/recommend?task=soon").json()["field"] == "task"


@pytest.mark.parametrize("reading", [{}, {"time": False, "ordered": True}], ids=str)
@pytest.mark.parametrize("log", [episodes, with_types])
def test_the_served_list_is_the_list_after_an_update(serve, store, reading, log):
    rec, client = serve(log(), **reading)
    events = [
        {"item_id": 12, "timestamp": NOW + 50, "type": "view"},
        {"item_id": 4, "timestamp": NOW, "basket_id": 1, "type": "purchase", "weight": 2},
        {"item_id": 22, "timestamp": NOW + 1, "basket_id": 1, "type": "purchase"},
        {"item_id": 22, "timestamp": NOW + 20, "type": "refund"},
        {"item_id": 17, "timestamp": NOW + 50, "type": "click"},
        {"item_id": 8, "timestamp": NOW + 50},
    ]
    for user in (3, 900):
        send(client, *events, user_id=user, session_id=f"visit of {user}")
    updated = rec.update(store=store)
    for user in (3, 900):
        held = updated.history(user).drop("user_id", "timestamp", strict=False)
        assert [
            {name: event[name] for name in held.columns} for event in served_history(client, user)
        ] == held.to_dicts()
        assert listed(client, user=user) == items_of(updated.recommend(user))


def test_a_type_is_weighed_as_in_the_fit(serve, store):
    rec, client = serve(with_types(), "item-knn", event_weights={"view": 2, "buy": 7})
    kinds = {1: "view", 2: "Purchase", 3: "add_to_cart", 4: "click", 5: "share", 6: "buy"}
    send(client, *({"item_id": item, "type": kind} for item, kind in kinds.items()), user_id=900)
    send(client, {"item_id": 7, "type": "buy", "weight": 3}, {"item_id": 7, "type": "return"}, user_id=900)
    send(client, {"item_id": 8, "type": "impression"}, user_id=900)
    weights = [2, 7, 6, 2, 2, 7, 14, 0]
    assert [event["weight"] for event in served_history(client, 900)] == weights
    assert rec.update(store=store).history(900)["weight"].to_list() == weights
    assert set(range(1, 9)) - set(listed(client, user=900, k=30)) == {2, 6, 7}


def test_a_model_with_no_types_takes_the_usual_names(serve, model, connect, store):
    rec, client = serve(episodes(), "item-knn")
    kinds = {1: "view", 2: "cart", 3: "purchase", 4: "click", 5: "watch", 6: "event"}
    events = [{"item_id": item, "type": kind} for item, kind in kinds.items()]
    events += [{"item_id": 7}, {"item_id": 7, "type": "return"}]
    weights = pytest.approx([0.2, 0.6, 1, 1, 1, 1, 0, 0])
    for user in (900, 901):  # the second meets a model that has taken in the first's types
        send(client, *events, user_id=user)
        assert [event["weight"] for event in served_history(client, user)] == weights
        assert set(range(1, 8)) - set(listed(client, user=user, k=30)) == {3, 4, 5, 6, 7}
        (rec := rec.update(store=store)).save(model)
        assert rec.history(user).sort("item_id")["weight"].to_list() == weights
        client = connect()


def test_clicks_and_plain_events_give_a_model_no_types(serve, store):
    rec, client = serve(episodes(), "item-knn")
    send(client, {"item_id": 1, "type": "click"}, {"item_id": 2}, user_id=900)
    assert rec.update(store=store).history(900).columns == rec.history(3).columns


def test_a_view_is_no_rating(serve):
    rec, client = serve(episodes(rating=pl.col("item_id") % 5 + 1), "item-knn")
    send(client, {"item_id": 1, "type": "view"}, {"item_id": 2, "type": "purchase"}, user_id=900)
    assert listed(client, user=900) == items_of(rec.recommend(history=[2]))


def test_a_visitors_session_has_its_own_list_before_and_after_an_update(serve, model, connect, store):
    rec, client = serve(episodes())
    send(client, {"item_id": 9}, {"item_id": 10}, session_id=3)
    assert listed(client, session=3) == items_of(rec.recommend(history=[9, 10]))
    assert listed(client, user=3) == items_of(rec.recommend(3))
    assert listed(client, user=4, session=3) == items_of(rec.recommend(4, history=[9, 10]))
    assert listed(client, session="other") == listed(client)
    ranked = client.post("/v1/rank", json={"session": 3, "items": [25, 11]}).json()["items"]
    assert [item["item_id"] for item in ranked] == [11, 25]

    (updated := rec.update(store=store)).save(model)
    assert updated.users.equals(rec.users)
    client = connect()
    assert client.get("/v1/model").json()["users"] == 300
    send(client, item_id=11, session_id=3)
    assert listed(client, session=3) == items_of(updated.recommend(history=[9, 10, 11]))


def test_where_sessions_are_the_users_either_name_asks_for_one(serve, store):
    rec, client = serve(episodes().rename({"user_id": "session_id"}))
    send(client, {"session_id": 3}, {"session_id": 900}, item_id=10)
    for session in (3, 900):
        expected = items_of(rec.recommend(session, history=[10]))
        assert listed(client, session=session) == listed(client, user=session) == expected
    assert listed(client, session=5) == items_of(rec.recommend(5))
    assert items_of(rec.update(store=store).history(900)) == [10]


def test_anonymous_events_teach_a_fit_and_count_once(serve, store):
    log = episodes(session_id=pl.format("s{}", "user_id"))
    _, client = serve(log)
    for visit in range(30):
        send(client, {"item_id": 30}, {"item_id": 1}, session_id=f"v{visit}", timestamp=NOW)
    send(client, {"item_id": 2}, {"item_id": 3}, basket_id=77, type="purchase")
    exported = pl.DataFrame({"user_id": None, "item_id": 30, "timestamp": NOW, "session_id": "v0"})
    data = pc.read(pl.concat([log, exported], how="vertical_relaxed"), store=store)
    added = data.to_frame().filter(pl.col("user_id").is_null())
    assert (added.height, data.n_users) == (62, 300)
    assert added.select("session_id", "basket_id", "event_type").rows()[-3:] == [
        ("v29", None, None),
        *[(None, 77, "purchase")] * 2,
    ]
    assert pc.fit(data, "sequence").recommend(history=[30])["item_id"][0] == 1


def test_a_store_alone_gives_a_log_with_the_default_weights(client, store):
    send(client, {"type": "view"}, {"type": "purchase", "weight": 2}, user_id="a", item_id="P001")
    assert pc.read(store=store).to_frame()["weight"].to_list() == [1, 10]


def test_a_worker_holds_only_the_latest_sessions(serve, monkeypatch):
    monkeypatch.setattr(recent_events, "MAX_SESSIONS", 2)
    _, client = serve(episodes())
    send(client, *({"session_id": session} for session in "abac"), item_id=10)
    assert [listed(client, session=session) == listed(client) for session in "abc"] == [False, True, False]


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"type": "view"}, "user_id"),
        ({"session_id": "undefined"}, "user_id"),
        ({"session_id": " "}, "session_id"),
        ({"user_id": 1, "type": " "}, "type"),
        ({"user_id": 1, "type": "x" * 101}, "type"),
    ],
)
def test_a_bad_event_names_its_field(client, event, field):
    answer = client.post("/v1/events", json={"events": [event | {"item_id": "P001"}]})
    assert (answer.status_code, answer.json()["field"]) == (400, f"events[0].{field}")


def test_forgetting_erases_the_session_basket_and_type(client, store):
    marks = {"session_id": "secret-visit", "basket_id": "secret-order", "type": "secret-type"}
    send(client, marks, user_id="gone", item_id="P001")
    assert client.delete("/v1/users?user=gone").status_code == 200
    assert not any(b"secret" in path.read_bytes() for path in Path(store).parent.glob("*.db*"))


def columns_of(store):
    with closing(sqlite3.connect(store)) as database:
        query = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
        return set(database.execute(query))


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_schema_opens_with_the_tables_of_a_new_one(version, store, tmp_path, rec):
    with closing(sqlite3.connect(store)) as database:
        database.executescript((SCHEMAS / f"{version}.sql").read_text())
    held = rec.update(store=store).history("new")
    assert held["weight"].to_list() == [3, 1]
    assert ("basket" in held.columns) == (version == 2)
    EventStore(tmp_path / "new.db", create=True).close()
    assert columns_of(store) == columns_of(tmp_path / "new.db")
