import pytest

import penchant as pc
from tests.logs import fitted, random_log
from tests.server.conftest import listed, send

OPTIONS = [
    {"user": "C0003"},
    {"user": "nobody", "k": 3},
    {"history": ["P001", "P002"], "explain": True, "columns": ["title", "price"]},
    {"user": "C0003", "history": ["P100"], "repeats": "allow", "exclude": ["P101", "P102"]},
    {"user": "C0004", "only": ["P001", "P050", "P120"], "where": ["price>1", "in_stock"]},
    {"user": "C0004", "where": ["!in_stock", "price!<20"]},
    {
        "user": "C0005",
        "max_per": {"category": 2},
        "diversity": 0.4,
        "novelty": 0.3,
        "explore": 0.2,
        "seed": 4,
    },
]


def rows(frame):
    return frame.drop(frame.columns[0]).to_dicts()


def test_lists_are_the_librarys(client, rec):
    for options in OPTIONS:
        expected = rows(
            rec.recommend(options.get("user"), **{n: v for n, v in options.items() if n != "user"})
        )
        assert client.post("/v1/recommend", json=options).json() == {"items": expected, "model": "ials"}
        query = options | ({"max_per": "category:2"} if "max_per" in options else {})
        assert client.get("/v1/recommend", params=query).json()["items"] == expected


def test_every_option_of_the_library_has_a_field(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    for name in ("recommend", "similar", "rank"):
        options = getattr(pc.Recommender, name).__wrapped__.__kwdefaults__
        assert set(options) - {"histories"} <= set(schemas[name.title()]["properties"])


def test_similar_rank_and_predict_are_the_librarys(client, rec):
    assert client.get("/v1/similar?item=P001&k=4").json()["items"] == rows(rec.similar("P001", 4))
    described = client.get("/v1/similar?features=title:moka pot").json()["items"]
    assert described == rows(rec.similar(features={"title": "moka pot"}))
    candidates = ["P005", "P100", "new"]
    ranked = client.post("/v1/rank", json={"user": "C0003", "items": candidates}).json()["items"]
    assert ranked == rows(rec.rank("C0003", candidates))
    pairs = [["C0003", "P001"], {"user_id": "nobody", "item_id": "P002"}]
    predicted = client.post("/v1/predict", json={"pairs": pairs}).json()["predictions"]
    assert predicted == rec.predict([("C0003", "P001"), ("nobody", "P002")]).to_dicts()


def test_commas_separate_ids_and_unknown_ones_are_reported(client):
    answer = client.get("/v1/recommend?only=P001,P002,nope").json()
    assert {item["item_id"] for item in answer["items"]} == {"P001", "P002"}
    assert answer["warnings"] == ["Ignored 1 unknown id in only: nope."]


@pytest.mark.parametrize("name", pc.models.REGISTRY)
def test_under_every_model_an_event_counts_as_a_history_does_and_forgetting_hides_all(name, model, connect):
    log = random_log()
    rec = fitted(log, pc.models.named(name)())
    rec.save(model)
    client = connect()
    for user in (101, "new"):
        send(client, user_id=user, item_id=520, rating=5, timestamp=log["timestamp"].max())
        assert listed(client, user=user) == rec.recommend(user, history={520: 5})["item_id"].to_list()
    assert client.delete("/v1/users?user=101").status_code == 200
    assert listed(client, user=101) == listed(client, user="stranger")


def test_mistakes_name_their_field(client):
    event = {"user_id": "u", "item_id": "P001"}
    cases = [
        ("GET /v1/recommend?k=1001", None, "k"),
        ("GET /v1/recommend?k=x", None, "k"),
        ("GET /v1/recommend?usr=1", None, "usr"),
        ("GET /v1/recommend?user=1&user=2", None, "user"),
        ("GET /v1/recommend?where=colour=red", None, "where"),
        ("GET /v1/recommend?where=~in_stock", None, "where"),
        ("GET /v1/recommend?columns=colour", None, "columns"),
        ("GET /v1/recommend?max_per=colour:1", None, "max_per"),
        ("GET /v1/recommend?features=age:3", None, "features"),
        ("GET /v1/similar?item=nope", None, "item"),
        ("DELETE /v1/users", None, "user"),
        ("POST /v1/recommend", {"history": ["P001"] * 10_001}, "history"),
        ("POST /v1/events", {"events": [event] * 10_001}, "events"),
        ("POST /v1/events", {"events": [event, {"item_id": "P001"}]}, "events[1].user_id"),
        ("POST /v1/events", {"events": [event | {"user_id": " "}]}, "events[0].user_id"),
        ("POST /v1/events", {"events": [event | {"wieght": 1}]}, "events[0].wieght"),
        ("POST /v1/events", {"events": [event | {"rating": 1}]}, "events[0].rating"),
        ("POST /v1/events", {"events": [event, event | {"timestamp": "soon"}]}, "events[1].timestamp"),
        ("POST /v1/events", {"events": [event | {"timestamp": "2150-01-01"}]}, "events[0].timestamp"),
        ("POST /v1/items", {"items": [{"price": 3}]}, "items[0].item_id"),
        ("POST /v1/items", {"items": [{"item_id": "P001", "price": "dear"}]}, "items[0].price"),
    ]
    for line, body, field in cases:
        response = client.request(*line.split(), json=body)
        assert (response.status_code, response.json()["field"]) == (400, field), line
    assert client.get("/v1/history?user=u").json()["count"] == 0
    assert client.post("/v1/events", content=b"{").status_code == 400
    assert client.post("/v1/events", content=b" " * 4_000_001).status_code == 413
    unrouted = client.get("/v2")
    assert (unrouted.status_code, "/docs" in unrouted.json()["error"]) == (404, True)


def test_without_a_key_other_origins_and_names_are_refused(client):
    for headers in (
        {"origin": "https://shop.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:3000"},
        {"host": "rebound.example"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert client.get("/v1/recommend", headers=headers).status_code == 403
        assert client.post("/v1/events", json={"events": []}, headers=headers).status_code == 403
    assert client.get("/v1/recommend", headers={"origin": "http://127.0.0.1"}).status_code == 200


def test_the_read_key_only_reads(connect):
    client = connect(read_key="r" * 16, write_key="w" * 16)
    for key, reading, writing in (("x", 401, 401), ("r" * 16, 200, 403), ("w" * 16, 200, 200)):
        headers = {"authorization": f"Bearer {key}"}
        for path in ("/v1/recommend", "/v1/model", "/metrics"):
            assert client.get(path, headers=headers).status_code == reading
        assert client.delete("/v1/users?user=1", headers=headers).status_code == writing
    assert client.get("/healthz").status_code == client.get("/readyz").status_code == 200
