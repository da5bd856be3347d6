"""Event types and anonymous histories, on every model."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import described, lists_of, random_log, rows


def typed_log():
    """Top ratings become purchases, and the rest views."""
    kind = pl.when(pl.col("rating") == 5).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    return random_log().with_columns(event_type=kind).drop("rating")


def with_guests(log):
    """Users from 130 on are not logged in, and each has one session."""
    return log.with_columns(
        session_id=pl.format("s{}", "user_id"), user_id=pl.when(pl.col("user_id") < 130).then("user_id")
    )


def test_event_weights_move_the_scores(event_model):
    log = typed_log().with_columns(
        pl.when(pl.col("item_id") % 3 == 0)
        .then(pl.col("event_type").replace("purchase", "order"))
        .otherwise("event_type")
    )
    light, heavy = (
        pc.fit(
            described(log, event_weights={"view": 1, "purchase": weight, "order": 2}),
            event_model,
            repeats="allow",
        ).recommend(k=5)
        for weight in (1, 9)
    )
    assert lists_of(light) != lists_of(heavy)


def test_a_view_does_not_hide_an_item_or_make_it_a_repeat(event_model, tmp_path):
    log = typed_log()
    pc.fit(described(log), event_model, repeats="exclude").save(tmp_path / "m")
    rec, bought = pc.load(tmp_path / "m"), lists_of(log.filter(event_type="purchase"))
    catalogue = set(rec.items["item_id"])
    for options in ({}, {"diversity": 0.3, "explain": True}):
        for user, items in lists_of(rec.recommend(k=40, **options)).items():
            assert set(items) == catalogue - set(bought.get(user, ()))
    repeats = lists_of(rec.recommend(k=40, repeats="only"))
    assert {user: set(items) for user, items in repeats.items()} == {
        user: set(items) for user, items in bought.items()
    }
    buyers = set(log.filter(event_type="purchase", item_id=500)["user_id"])
    assert set(rec.audience(500, repeats="only")["user_id"]) == buyers
    assert set(rec.audience(500)["user_id"]) == set(log["user_id"]) - buyers


def test_buy_again_lists_no_item_that_was_only_viewed():
    log = typed_log()
    own = pc.fit(log, "buy-again").recommend(k=40, explain=True).filter(source="buy-again")
    assert set(own["user_id", "item_id"].rows()) == set(
        log.filter(event_type="purchase")["user_id", "item_id"].rows()
    )


def test_one_huge_order_does_not_outweigh_many_customers(event_model):
    usual = [(user, item, 1) for user in range(1_000) for item in ("tea", "cup" if user % 9 else "pot")]
    log = rows([*usual, (1_000, "tea", 1), (1_000, "nails", 10_000)], "quantity").with_columns(
        event_type=pl.lit("purchase")
    )
    items = {"item_id": ["tea", "cup", "pot", "nails"], "tags": [["a"], ["a"], ["a"], ["a"]]}
    rec = pc.fit(pc.read(log, items=items, ordered=True), event_model, repeats="exclude")
    assert (
        rec.recommend(history=["tea"])["item_id"][0]
        == rec.recommend("stranger", exclude="tea")["item_id"][0]
        == "cup"
    )


def test_anonymous_histories_teach_as_users_do_and_get_no_lists(case, tmp_path):
    model, log = case
    items, users = described(log).items, {"user_id": range(100, 130), "age": np.arange(30) % 4}
    guests = with_guests(log)
    rec = pc.fit(pc.read(guests, items=items, users=users), model, repeats="exclude")
    rec.save(tmp_path / "m")
    rec, known = pc.load(tmp_path / "m"), sorted(set(guests["user_id"].drop_nulls()))
    assert set(known) <= set(rec.users["user_id"]) <= set(range(100, 130))
    assert rec.recommend(k=1)["user_id"].to_list() == rec.users["user_id"].to_list()
    assert set(rec.audience(510, k=99)["user_id"]) <= set(rec.users["user_id"])
    if model.name not in (
        "ials",
        "bpr",
        "mf",
        "bayes-mf",
        "hybrid",
        "blend",
    ):  # whose random starts follow the rows
        named = pc.read(guests.with_columns(user_id=log["user_id"]), items=items)
        expected = pc.fit(named, model, repeats="exclude").recommend(known, k=3)
        np.testing.assert_allclose(rec.recommend(known, k=3)["score"], expected["score"], rtol=2e-2)


@pytest.mark.parametrize("new_user", [7, "ann"])
def test_an_update_continues_anonymous_histories_and_adds_new_ones(case, new_user):
    model, log = case
    guests = with_guests(log).sort("timestamp")
    early = guests.filter(pl.col("session_id") != "s135").head(-20)
    late = guests.join(early, "timestamp", "anti").with_columns(pl.col("user_id").cast(type(new_user)))
    late = pl.concat(
        [
            late,
            late.head(1).with_columns(
                user_id=pl.lit(new_user, late["user_id"].dtype), session_id=pl.lit("new")
            ),
        ]
    )
    rec = pc.fit(pc.read(early, items=described(log).items), model).update(late)
    whole = pc.fit(pl.concat([early, late], how="vertical_relaxed"), "popular")
    assert_frame_equal(rec.users, whole.users)
    np.testing.assert_equal(rec.histories.events.arrays, whole.histories.events.arrays)
    assert rec.recommend(k=2)["score"].is_finite().all()
    with pytest.warns(pc.PenchantWarning, match="already has all"):
        rec.update(late)


def test_a_guests_visit_counts_for_the_share_of_a_person_that_a_users_visit_is(tmp_path):
    users = [(user, "tea", visit) for user in range(3) for visit in range(4)]
    guests = [(None, "nails", visit) for visit in range(10, 18)]
    pc.fit(rows(users + guests, "session_id"), "popular").save(tmp_path / "m")
    rec = pc.load(tmp_path / "m")
    assert rec.recommend("stranger")["item_id", "score"].rows() == [("tea", 3), ("nails", 2)]
    rec = rec.update(rows([(None, "nails", 18), (9, "tea", 19)], "session_id"))
    assert rec.recommend("stranger")["item_id", "score"].rows() == [("tea", 4), ("nails", 2.25)]
