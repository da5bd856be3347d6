import multiprocessing
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import random_log, rows


@pytest.fixture(scope="module")
def rec():
    return pc.fit(pc.read(random_log(), items={"item_id": [500], "title": ["Heat"], "score": [9]}), "ials")


@pytest.mark.parametrize(
    "asked",
    [
        101,
        "101",
        " 101 ",
        101.0,
        np.int16(101),
        ["101"],
        (101,),
        {101},
        np.array([101]),
        np.array(["101"]),
        pl.Series([101]),
        pl.Series(["101"]),
        pd.Series([101.0]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("other_user", [102, "text"])
def test_an_id_is_its_text(asked, other_user):
    rec = pc.fit(rows([(101, 1), (other_user, 2)]), "ials")
    assert rec.recommend(asked, repeats="only").select(
        pl.col("user_id").cast(pl.String), "item_id"
    ).rows() == [("101", 1)]


@pytest.mark.parametrize("copies", [1, 300])
def test_ids_that_only_look_alike_are_other_users(rec, copies):
    asked = ["0101", "+101", 2**64 + 101, 101.5, None, 101]
    lists = rec.recommend(asked * copies, k=1).head(6)
    assert lists["user_id"].to_list() == ["0101", "+101", str(2**64 + 101), "101.5", None, "101"]
    assert lists["source"].to_list() == ["fallback:trending"] * 5 + ["ials"]


def test_batches_are_bounded_and_add_up(rec, monkeypatch):
    whole = rec.recommend(k=5, columns="title")
    monkeypatch.setattr("penchant.engine.recommending._ROWS_PER_BATCH", 30)
    batches = list(rec.recommend_batches(k=5, columns="title"))
    assert max(batch.height for batch in batches) <= 35
    assert_frame_equal(pl.concat(batches), whole)


def test_repeats_given_to_fit_is_the_default_of_calls():
    rec = pc.fit(rows([(1, "a"), (2, "b")]), "popular", repeats="only")
    assert rec.recommend(1)["item_id"].to_list() == ["a"]
    assert rec.recommend(1, repeats="exclude")["item_id"].to_list() == ["b"]


def test_an_item_column_never_hides_a_column_of_the_list(rec):
    row = rec.recommend("stranger", only=[500], columns=["item_id", "title", "score"]).row(0, named=True)
    assert (row["title"], row["item_score"]) == ("Heat", 9)


def test_history_gives_back_the_stored_events(rec):
    stored = rec.history([101, "stranger"]).drop("user_id")
    assert_frame_equal(stored, pc.read(random_log()).to_frame().filter(user_id=101).drop("user_id"))


def test_a_new_rating_replaces_the_stored_one():
    log = random_log()
    rec, own = (pc.fit(log, "mf"), dict(log.filter(user_id=101).select("item_id", "rating").iter_rows()))
    change = {next(iter(own)): 1.5}
    assert_frame_equal(
        rec.recommend(101, history=change).drop("user_id"),
        rec.recommend(history=own | change).drop("user_id"),
    )


def test_changing_an_answer_leaves_the_recommender_alone(rec):
    before = rec.recommend(101).rows()
    answer, items = rec.recommend(101), rec.items
    answer[0, "rank"], answer[0, "source"], items[0, "item_id"] = 99, "mine", 1
    assert rec.recommend(101).rows() == before
    assert rec.items["item_id"][0] == 500


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda rec: rec.recommend(k=0), "k cannot be 0"),
        (lambda rec: rec.recommend(k="ten"), "k cannot be 'ten'"),
        (lambda rec: rec.recommend(exlude=[1]), "Did you mean 'exclude'"),
        (lambda rec: rec.recommend(repeats="alow"), "Did you mean 'allow'"),
        (lambda rec: rec.recommend(columns=["titel"]), "Did you mean 'title'"),
        (lambda rec: rec.recommend([101, 102], history=[500]), "belongs to one user"),
        (lambda rec: rec.recommend(history={500: float("nan")}), "gives item 500 the value nan"),
        (lambda rec: rec.recommend(history={500: "good"}), "value 'good'"),
        (lambda rec: rec.recommend([[101]]), "is not an id"),
        (lambda rec: rec.recommend(rec.users), "as a table"),
        (lambda rec: rec.rank(None, [500]), "a user or a history"),
        (lambda rec: rec.rank([101, 102], [500]), "one user"),
        (lambda rec: rec.predict([101, 500]), r"\(user, item\)"),
        (lambda rec: rec.predict(([101, 102, 103], [500, 501, 502])), r"\(user, item\)"),
        (lambda rec: rec.recommend(history=pd.Series({500: 5})), "to_dict"),
        (lambda rec: rec.save(None), "Give a file's name"),
        (lambda rec: rec.audience(1), "no item 1. Its ids look like 500, 501"),
        (lambda rec: pc.fit(random_log(), "popular").item_vectors(), "has no vectors"),
    ],
)
def test_a_bad_question_says_how_to_mend_it(rec, mistake, message):
    with pytest.raises(pc.PenchantError, match=message):
        mistake(rec)


@pytest.mark.parametrize("strangers", [0, 1, 300])
def test_an_id_that_pandas_wrote_with_a_point_is_known_in_any_company(strangers):
    users = [f"{1_000 + n}.0" for n in range(100)] + [f"0anon{n}" for n in range(300)]
    rec = pc.fit({"user_id": users * 2, "item_id": [n % 7 for n in range(800)]}, "item-knn")
    lists = rec.recommend([1_001, *(f"stranger{n}" for n in range(strangers))], k=1)
    assert lists["source"][0] == "item-knn"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_many_text_ids_with_a_stranger_are_looked_up_after_a_fork():
    users = [f"u{n}" for n in range(400)]
    rec = pc.fit({"user_id": users * 2, "item_id": [f"i{n % 7}" for n in range(800)]}, "item-knn")
    pairs = [(user, "i1") for user in [*users, "stranger"]]
    expected, context = rec.predict(pairs).rows(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(rec.predict(pairs).rows()), daemon=True)
    child.start()
    try:
        assert results.get(timeout=60) == expected
    finally:
        child.kill()
