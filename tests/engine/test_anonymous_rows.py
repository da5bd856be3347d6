"""Rows with no user, given to a fitted model."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.web_logs import web_log

LATER = 1_701_000_000


@pytest.fixture(params=["as read", "written and read back"])
def of_sessions(request, tmp_path):
    data = pc.read(web_log().drop("user_id"))
    if request.param != "as read":
        pc.write(data, tmp_path / "log.parquet")
        data = pc.read(tmp_path / "log.parquet")
    return pc.fit(data, "sequence")


def test_predict_takes_a_data_set_with_anonymous_rows():
    data = pc.read(web_log())
    rec = pc.fit(data, "item-knn")
    predicted = rec.predict(data)
    assert predicted["user_id"].to_list() == web_log()["user_id"].to_list()
    assert_frame_equal(predicted, rec.predict(data.to_frame()))


def test_an_update_with_no_user_column_adds_anonymous_histories():
    rec = pc.fit(web_log(), "session-knn")
    new = {"session_id": [1, 999], "item_id": ["i1", "i2"], "timestamp": [LATER] * 2}
    updated = rec.update(new)
    assert_frame_equal(updated.users, rec.users)
    assert updated.history([1]).height == rec.history([1]).height  # session 1 is not user 1
    assert updated.histories.n_users == rec.histories.n_users + 2


def test_an_update_takes_sessions_as_users_where_that_column_is_named():
    new = {"session_id": [999], "item_id": ["i2"], "timestamp": [LATER]}
    assert pc.fit(web_log(), "session-knn").update(new, user="session_id").history([999]).height == 1


@pytest.mark.parametrize("users", [{}, {"user_id": [None, None, "ann"]}])
def test_an_update_continues_sessions_that_are_the_users(of_sessions, users):
    new = {"session_id": ["s1", "new", "s2"], "item_id": ["i1", "i2", "i3"], "timestamp": [LATER] * 3}
    updated = of_sessions.update(new | users)
    assert updated.history(["s1"]).height == of_sessions.history(["s1"]).height + 1
    assert updated.history(["new"])["item_id"].to_list() == ["i2"]
    assert updated.histories.n_users == updated.users.height


@pytest.mark.parametrize("users", [{}, {"user_id": [None, "ann"]}])
def test_histories_continue_sessions_that_are_the_users(of_sessions, users):
    lists = of_sessions.recommend(histories={"session_id": ["s1", "s2"], "item_id": ["i1", "i2"]} | users)
    assert_frame_equal(lists.filter(pl.col("user_id") == "s1"), of_sessions.recommend(["s1"], history=["i1"]))
