from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.data.read_options import ReadOptions
from penchant.io.additions import read_addition
from tests.logs import rows
from tests.web_logs import assert_same_histories, web_log

BASE = {"user": "user", "item": "item"}
WEIGHTS = {"view": 0.1, "cart": 0, "purchase": 7, "return": -7}


def log_with(**columns):
    return pl.DataFrame({"user": [1, 1, 2, 2], "item": list("abab"), **columns})


def weights_of(data):
    return data.to_frame()["weight"].to_list()


@pytest.mark.parametrize(
    ("role", "names", "values"),
    [
        ("session", ["session_id", "SessionId", "visit_id", "user_session"], [5, 5, 6, 7]),
        (
            "basket",
            ["InvoiceNo", "Invoice", "order_id", "basket_id", "transaction_id", "cart_id"],
            [5, 5, 6, 7],
        ),
        ("event", ["event_type", "event", "Action", "behavior", "type"], ["view", "buy", "view", "like"]),
        ("event", ["behavior_type"], [1, 1, 2, 4]),
    ],
)
def test_usual_names_are_recognised_and_false_takes_none(role, names, values):
    for name in names:
        assert pc.read(log_with(**{name: values})).provenance.columns == BASE | {role: name}
        assert pc.read(log_with(**{name: values}), **{role: False}).provenance.columns == BASE


@pytest.mark.parametrize(
    "columns",
    [
        {"transaction_id": [1, 2, 3, 4]},
        {"order": [1, 2, 1, 2]},
        {"type": ["movie", "series", "movie", "sale"]},
        {"Action": [0, 1, 1, 0]},
        {"event": [{"a": 1}] * 4},
        {"session_id": [[1]] * 4},
        {"session_id": [1e30] * 4},
        {"session": [timedelta(minutes=5)] * 4},
        {"session_id": [None] * 4, "event_type": [""] * 4},
        {"event": ["view"] * 4, "action": ["click"] * 4},
    ],
)
def test_a_column_in_doubt_is_left_out(columns):
    data = pc.read(log_with(**columns))
    assert (data.provenance.columns, data.provenance.unused) == (BASE, tuple(columns))


def test_a_column_of_many_names_is_not_the_event_type():
    log = pl.DataFrame({"user": range(200), "item": 1, "event": [f"concert {n}" for n in range(200)]})
    assert pc.read(log).provenance.unused == ("event",)


def test_of_two_candidates_the_surer_is_taken_and_a_note_says_so():
    provenance = pc.read(log_with(cart_id=[1] * 4, order_id=[1, 2, 3, 4], InvoiceNo=[1, 1, 2, 2])).provenance
    assert provenance.columns["basket"] == "InvoiceNo"
    assert "order_id is not the basket column: no two rows share a value." in provenance.notes
    assert any("InvoiceNo, and not cart_id" in note for note in provenance.notes)


def test_a_column_that_has_another_use_keeps_it():
    log = log_with(order_id=[1, 1, 2, 2], event=["view", "buy", "view", "buy"])
    data = pc.read(log, user="order_id", prefer="event=buy")
    assert (data.provenance.columns, weights_of(data)) == (BASE | {"user": "order_id"}, [0, 1, 0, 1])
    with pytest.raises(pc.PenchantError, match="two roles"):
        pc.read(log, item="order_id", basket="order_id")


def test_columns_are_found_by_position_with_no_header(read_text):
    data = read_text("1,a,s,view\n1,b,s,buy\n", header=False, session=3, event=4)
    assert data.to_frame().select("session_id", "event_type", "weight").rows() == [
        ("s", "view", 1),
        ("s", "buy", 5),
    ]


def test_default_weights_multiply_quantities_and_keep_blank_types(read_text):
    data = read_text(
        "user,item,event,qty\n1,a,View,\n1,a,add_to_cart,\n1,a,purchase,2\n1,b,,\n1,a,refund,-1\n"
    )
    assert (weights_of(data), data.matrix().toarray().tolist()) == ([1, 3, 10, 1, -5], [[9, 1]])
    assert data.summary().event_types[""].rows == 1


@pytest.mark.parametrize("name", ["impression", "return", "purchase"])
def test_a_log_of_one_type_weighs_1(name):
    assert weights_of(pc.read(log_with(event=[name] * 4))) == [1] * 4


def test_on_ratings_types_are_kept_and_weigh_nothing():
    log = log_with(rating=[5, 4, 2, 1], did=["view", "buy", "return", "buy"])
    data = pc.read(log, event="did")
    assert data.to_frame().columns == ["user_id", "item_id", "rating", "event_type"]
    assert data.matrix().toarray().tolist() == [[5, 4], [2, 1]]
    assert data.summary().event_types["buy"].weight is None


def test_rows_with_no_user_are_histories_by_session_and_then_by_basket(read_text):
    data = read_text("user,item,session,order_id\n1,a,s,\n,b,s,\n,c,s,70\n,a,,80\n,b,,80\n,d,,\n")
    summary = data.summary()
    assert (summary.account.dropped, summary.users, summary.pairs) == ({"no user": 1}, 1, 1)
    assert (summary.anonymous_rows, summary.anonymous_histories) == (4, 2)
    assert data.log.users[1] == data.log.users[2] != data.log.users[3] == data.log.users[4]
    assert set(pc.fit(data, "item-knn").recommend()["user_id"]) == {1}


def test_a_bad_row_with_no_user_fails_only_where_the_basket_was_named(read_text):
    text = "user,item,qty,InvoiceNo\n1,a,2,7\n1,b,1,7\n,Subtotal,3 pieces,7\n2,a,1,8\n"
    provenance = read_text(text).provenance
    assert (provenance.dropped, provenance.columns["basket"]) == ({"no user": 1}, "InvoiceNo")
    assert any("no user were dropped" in note and "line 4" in note for note in provenance.notes)
    with pytest.raises(pc.PenchantError, match="line 4"):
        read_text(text, basket="InvoiceNo")


def test_anonymous_histories_do_not_replace_each_others_ratings():
    log = rows(
        [(None, "a", 1, "s"), (None, "a", 2, "t"), (None, "a", 3, "s"), (1, "a", 5, "u")], "rating", "session"
    )
    data = pc.read(log)
    assert data.to_frame()["rating"].to_list() == [2, 3, 5]
    normalised = pc.prepare(data, normalize="mean")
    assert normalised.log.ratings.tolist() == pytest.approx([-4 / 3, -1 / 3, 0])
    assert normalised.normalizer.invert(normalised).to_frame().equals(data.to_frame())


def test_the_later_row_of_ordered_ratings_is_kept():
    log = rows([(1, "a", 1, 1_700_000_009), (1, "a", 5, 1_700_000_001)], "rating", "time")
    assert [pc.read(log, ordered=way).log.ratings.tolist() for way in (False, True)] == [[1], [5]]


def test_a_return_in_ordered_rows_cancels_the_row_before_it():
    log = rows([(1, "a", 2, 1_700_000_009), (1, "a", -2, 1_700_000_001)], "qty", "time")
    assert [pc.read(log, ordered=way).matrix().sum() for way in (False, True)] == [2, 0]


@pytest.mark.parametrize(("name", "options"), [("session_id", {}), ("visit_id", {}), ("x", {"session": "x"})])
def test_with_no_user_column_sessions_are_the_users(name, options):
    data = pc.read(pl.DataFrame({name: [5, 5, 6], "item": list("abc")}), **options)
    assert (data.user_ids.to_list(), data.to_frame()["session_id"].to_list()) == ([5, 6], [5, 5, 6])


def test_baskets_are_the_users_only_when_asked():
    log = pl.DataFrame({"InvoiceNo": [5, 5, 6], "item": list("abc"), "who": [1, 1, 1]})
    with pytest.raises(pc.PenchantError, match=r"has no user column.*--user-col none"):
        pc.read(log)
    for options in ({"user": False}, {"basket": "InvoiceNo"}):
        data = pc.read(log, **options)
        assert (data.user_ids.to_list(), data.summary().baskets) == ([5, 6], 2)


def test_a_blank_user_column_leaves_only_anonymous_histories(read_text):
    data = read_text("user,item,session_id\n,a,1\n,b,1\n,a,2\n")
    assert (data.n_users, data.histories.n_users) == (0, 2)
    assert "by 2 anonymous histories" in data.summary().short()[0]
    assert "3 rows with no user, in 2 histories" in str(data.summary())
    assert pc.fit(data, "item-knn").recommend(history=["a"])["item_id"].to_list() == ["b"]


def test_a_user_table_is_not_matched_against_a_log_with_no_users(read_text):
    data = read_text("user,item,session_id\n,a,1\n", users=pl.DataFrame({"user_id": [1], "age": [30]}))
    assert (data.users.height, data.provenance.notes) == (1, ())


def test_a_purchase_after_a_view_is_not_a_repeat():
    assert pc.read(rows([(1, "a", "view"), (1, "a", "buy")], "event")).summary().repeat_share == 0


def test_the_minimums_count_anonymous_histories_as_users():
    entries = [(1, "a", 1), (1, "b", 1), (None, "a", 2), (None, "b", 2), (None, "a", 3), (1, "c", 1)]
    data = pc.prepare(rows(entries, "session_id"), min_user=2, min_item=2)
    assert (data.to_frame().rows(), data.histories.n_users) == (entries[:4], 2)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("options", [{}, {"event_weights": WEIGHTS}, {"prefer": "quantity!=2"}])
def test_a_written_file_gives_the_same_histories(tmp_path, suffix, options):
    log = web_log().with_columns(pl.col("session_id").replace({"s0": "=1", "s1": "007"}))
    data, path = pc.read(log, **options), tmp_path / f"log.{suffix}"
    pc.write(data, path)
    assert_same_histories(pc.read(path).histories, data.histories)
    assert_same_histories(pc.read(data.to_frame()).histories, data.histories)


def test_a_written_part_keeps_the_weight_of_a_blank_type():
    data = pc.read(log_with(event=["view", "buy", None, "buy"]))
    part = data.take(np.array([False, True, True, True]))
    assert pc.read(part.to_frame()).histories.type_weights().tolist() == [5, 1, 5]


def test_weights_given_for_a_written_file_replace_those_in_it():
    again = pc.read(pc.read(web_log()).to_frame(), event_weights=WEIGHTS)
    assert_same_histories(again.histories, pc.read(web_log(), event_weights=WEIGHTS).histories)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_an_update_weighs_types_as_the_fit_did(as_dataset):
    rec = pc.fit(rows([(1, "a", "view"), (1, "b", "purchase")], "event"), "popular")
    new = rows([(2, "a", "buy"), (2, "b", "cart")], "event")
    updated = rec.update(pc.read(new) if as_dataset else new)
    assert updated.histories.events.values.tolist() == [1, 5, 5, 3]


def test_an_update_gives_new_types_weights_on_the_scale_of_those_given():
    data = pc.read(rows([(1, "a", "view"), (1, "b", "buy")], "event"), event_weights={"view": 2, "buy": 20})
    updated = pc.fit(data, "popular").update(rows([(2, "a", "purchase"), (2, "b", "share")], "event"))
    assert updated.histories.events.values.tolist() == [2, 20, 20, 2]


@pytest.mark.parametrize("is_named", [False, True])
def test_updates_and_recipes_read_as_the_fit_did(is_named):
    names = {"session_id": "trip", "order_id": "bill", "event": "did"} if is_named else {}
    options = {"session": "trip", "basket": "bill", "event": "did"} if is_named else {}
    log = web_log().drop("timestamp").rename(names)
    whole = pc.read(log, ordered=True, **options)
    rec = pc.fit(pc.read(log[:-12], ordered=True, **options), "item-knn")
    assert_same_histories(pc.fit(log, recipe=rec.recipe).histories, whole.histories)
    for row in log[-12:].iter_slices(1):
        rec = rec.update(row)
    assert_same_histories(rec.histories, whole.histories)
    plain = rec.update(rows([(1, "i1")]))
    assert np.count_nonzero(plain.histories.sessions == 0) == 1


def test_an_update_leaves_out_a_column_that_the_fit_did_not_use():
    rec = pc.fit(log_with(type=["film", "film", "show", "show"]), "popular")
    assert rec.update(pl.DataFrame({"user": [3], "item": ["a"], "type": ["sale"]})).histories.types is None


def test_an_update_weighs_no_types_where_the_model_file_has_no_record_of_reading():
    log = log_with(event=["view", "buy", "view", "buy"])
    assert read_addition(log, ReadOptions(), {}).log.weights is None
    assert weights_of(read_addition(log, ReadOptions(), {"event": "event"})) == [1, 5, 1, 5]


def test_a_recipe_for_ordered_rows_refuses_others():
    rec = pc.fit(pc.read(web_log(), ordered=True), "popular")
    with pytest.raises(pc.PenchantError, match="read with ordered"):
        pc.fit(pc.read(web_log()), recipe=rec.recipe)
