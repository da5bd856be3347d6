import asyncio

import pytest

from penchant.engine.request import MAX_HISTORY
from penchant.server import asgi, timestamps
from penchant.server.schemas import MAX_IN_BATCH, FieldError
from tests.server.conftest import listed, send

SPELLINGS = [1_700_000_000, 1_700_000_000_000, 1.7e15, "1700000000", "1700000000000", "2023-11-14T22:13:20Z"]


@pytest.fixture
def parses(monkeypatch):
    calls, real = [], timestamps.parse_times
    monkeypatch.setattr(timestamps, "parse_times", lambda *given: calls.append(1) or real(*given))
    return calls


def test_a_batch_of_mixed_units_is_read_in_one_call_for_each(client, parses):
    send(client, *[{"timestamp": one} for one in SPELLINGS * 100], user_id="new", item_id="P001")
    assert len(parses) == len(SPELLINGS)
    events = client.get("/v1/history?user=new").json()["events"]
    assert {event["timestamp"] for event in events} == {"2023-11-14T22:13:20"}


@pytest.mark.parametrize("place", [0, 4_321, MAX_IN_BATCH - 1])
@pytest.mark.parametrize("bad", ["soon", "2023-02-30", "01/02/2023", "NaN", "2150-01-01", 9e9, 1e19, "-"])
def test_a_bad_timestamp_costs_no_more_parsing_than_a_good_one(client, parses, bad, place):
    times = (SPELLINGS * MAX_IN_BATCH)[:MAX_IN_BATCH]
    times[place] = bad
    events = [{"user_id": "new", "item_id": "P001", "timestamp": one} for one in times]
    response = client.post("/v1/events", json={"events": events})
    assert (response.status_code, response.json()["field"]) == (400, f"events[{place}].timestamp")
    assert len(parses) <= len(SPELLINGS) + 1


def test_the_dates_of_items_are_read_together(client, parses):
    items = [{"item_id": "P001", "added": "2024-01-31"}] * 500
    assert client.post("/v1/items", json={"items": items[:1]}).status_code == 200
    response = client.post("/v1/items", json={"items": [*items, {"item_id": "P002", "added": "soon"}]})
    assert (response.status_code, response.json()["field"]) == (400, "items[500].added")
    assert len(parses) == 1


def test_a_comma_list_has_the_limits_of_a_list(client, rec):
    ids = rec.items["item_id"].to_list()
    assert len(commas := ",".join(ids[3:])) > 512
    assert set(listed(client, exclude=commas + ",")) == set(ids[:3])
    assert (
        listed(client, user="C0003", only=commas) == rec.recommend("C0003", only=ids[3:])["item_id"].to_list()
    )
    assert listed(client, history=commas) == rec.recommend(history=ids[3:])["item_id"].to_list()
    for query in ("only=P001," + "x" * 513, "history=" + "1," * (MAX_HISTORY + 1)):
        response = client.get(f"/v1/recommend?{query}")
        assert (response.status_code, response.json()["field"][:4]) == (400, query[:4])


def test_an_id_with_a_comma_stays_whole(client):
    assert client.post("/v1/items", json={"items": [{"item_id": "P001,P002"}]}).status_code == 200
    assert listed(client, only="P001,P002") == ["P001,P002"]


@pytest.mark.parametrize("pause", [3_600, 0.01], ids=["stalls", "trickles"])
def test_a_body_that_never_ends_times_out(pause, monkeypatch):
    async def receive():
        await asyncio.sleep(pause)
        return {"type": "http.request", "body": b" ", "more_body": True}

    monkeypatch.setattr(asgi, "BODY_SECONDS", 0.1)
    with pytest.raises(FieldError, match="stalled") as refusal:
        asyncio.run(asgi.body_of(receive))
    assert refusal.value.status == 408
