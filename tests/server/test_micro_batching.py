import asyncio

import httpx2 as httpx
import pytest

import penchant as pc
from penchant.server import reads
from tests.server.conftest import send


def at_once(client, bodies):
    async def ask():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(client.app), base_url=client.base_url
        ) as many:
            return await asyncio.gather(*(many.post("/v1/recommend", json=body) for body in bodies))

    return [(response.status_code, response.json()) for response in client.portal.call(ask)]


def one_by_one(client, bodies):
    return [at_once(client, [body])[0] for body in bodies]


def close_to(value):
    if isinstance(value, dict):
        return {name: close_to(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(close_to, value))
    return pytest.approx(value, rel=1e-3, abs=1e-6) if isinstance(value, float) else value


@pytest.fixture
def calls(monkeypatch):
    """How many users each call of the engine was for."""
    sizes, real = [], reads.lists_for

    def counted(engine, users, *rest):
        sizes.append(len(users) if isinstance(users, list) else 1)
        return real(engine, users, *rest)

    monkeypatch.setattr(reads, "lists_for", counted)
    return sizes


@pytest.fixture
def users(rec):
    return rec.users["user_id"].head(20).to_list()


@pytest.mark.parametrize("name", ["ials", "graph", "blend"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 1_000, "repeats": "only"},
        {"where": "price<20", "exclude": ["no such item"], "columns": ["price"], "explain": True},
        {"diversity": 0.5, "novelty": 0.3, "max_per": {"category": 2}},
    ],
)
def test_requests_that_arrive_together_get_what_each_would_alone(
    shop, model, connect, users, calls, name, options
):
    pc.fit(pc.read(**shop), name).save(model)
    client, bodies = connect(), [{"user": user} | options for user in [*users, "stranger", users[0]]]
    together = at_once(client, bodies)
    assert calls == [len(bodies)]
    assert {status for status, _ in together} == {200}
    assert together == close_to(one_by_one(client, bodies))


def test_only_requests_with_the_same_options_and_a_stored_history_are_joined(client, rec, users, calls):
    item = rec.items["item_id"][0]
    send(client, user_id=users[0], item_id=item)
    client.delete("/v1/users", params={"user": users[1]})
    bodies = [{"user": user, "k": 3 + place % 2} for place, user in enumerate(users)]
    bodies += [{"user": users[2], "history": [item]}, {"user": users[3], "explore": 0.5, "seed": 1}, {}]
    together = at_once(client, bodies)
    assert sorted(calls) == [1, 1, 1, 1, 1, 9, 9]
    assert together == close_to(one_by_one(client, bodies))


def test_a_crowd_is_answered_in_bounded_groups(client, users, calls):
    at_once(client, [{"user": user} for user in users * 5])
    assert calls == [64, 36]


def test_each_of_a_group_is_told_the_field_at_fault(client, users):
    answers = at_once(client, [{"user": user, "where": "nonsense>1"} for user in users])
    assert {(status, answer["field"]) for status, answer in answers} == {(400, "where")}
