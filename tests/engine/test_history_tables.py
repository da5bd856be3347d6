"""`recommend(histories=)`, `task=`, and the stored history in order."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant.engine import recommending
from penchant.errors import PenchantError, PenchantWarning

NOW = 1_700_000_000


def runs(**columns):
    starts = np.random.default_rng(0).integers(1, 26, 200)
    rows = [
        (user, int(start) + step, NOW + 1_000 * user + 60 * step)
        for user, start in enumerate(starts)
        for step in range(6)
    ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row").with_columns(**columns)


@pytest.fixture(scope="module")
def rec():
    return pc.fit(runs(), "sequence")


def one_by_one(rec, histories, **options):
    return pl.concat(rec.recommend([user], history=items, **options) for user, items in histories.items())


def test_times_order_a_table_and_it_follows_the_stored_events(rec):
    table = {
        "user_id": [900, 3, 900, 3],
        "item_id": [10, 20, 20, 2],
        "timestamp": [NOW + 9, NOW - 5, NOW, NOW - 9],
    }
    assert_frame_equal(rec.recommend(histories=table), one_by_one(rec, {900: [20, 10], 3: [2, 20]}))


def test_a_basket_has_no_order(rec):
    table = {"user_id": [900, 900, 900], "item_id": [5, 10, 20], "basket_id": [1, 2, 2]}
    swapped = table | {"item_id": [5, 20, 10]}
    assert_frame_equal(rec.recommend(histories=table), rec.recommend(histories=swapped))
    assert not rec.recommend(histories=table).equals(rec.recommend([900], history=[5, 10, 20]))


def test_a_file_a_data_set_and_batches_give_the_same_lists(rec, tmp_path, monkeypatch):
    table = pl.DataFrame({"user_id": [907, 3, 905, 907, 4], "item_id": [9, 12, 3, 10, 99]})
    table.write_csv(tmp_path / "histories.csv")
    monkeypatch.setattr(recommending, "_QUERIES_PER_BATCH", 3)
    with pytest.warns(PenchantWarning, match="1 unknown id"):
        expected = one_by_one(rec, {907: [9, 10], 3: [12], 905: [3], 4: [99]})
    for source in (tmp_path / "histories.csv", pc.read(table), table.to_pandas()):
        with pytest.warns(PenchantWarning, match="1 unknown id in histories: 99"):
            batches = list(rec.recommend_batches(histories=source))
        assert len(batches) == 2
        assert_frame_equal(pl.concat(batches), expected)


def test_a_table_is_read_as_the_log_was_but_needs_only_ids():
    log = runs(Units=pl.col("item_id") % 3 + 1).rename(
        {"user_id": "Who", "item_id": "What", "timestamp": "At"}
    )
    rec = pc.fit(
        pc.read(log, user="Who", item="What", weight="Units", time="At", prefer="Units>0"), "item-knn"
    )
    weighted = rec.recommend(histories={"Who": [900, 900], "What": [5, 20], "Units": [1, 9]})
    assert_frame_equal(weighted, rec.recommend([900], history={5: 1, 20: 9}))
    for table in ({"user_id": [900, 900], "item_id": [5, 20]}, [(900, 5), (900, 20)]):
        assert_frame_equal(rec.recommend(histories=table), rec.recommend([900], history=[5, 20]))


@pytest.mark.parametrize("weights", [None, {"view": 1, "cart": 2, "purchase": 4}])
def test_types_weigh_as_in_the_fit_and_a_view_hides_nothing(weights):
    kinds = pl.Series(["view", "cart", "purchase"] * 400)
    rec = pc.fit(
        pc.read(runs(event_type=kinds), event_weights=weights), pc.models.ItemKNN(weighting="linear")
    )
    table = {"user_id": [900, 900], "item_id": [5, 20], "event_type": ["cart", "purchase"]}
    lists = rec.recommend(histories=table, k=30)
    by_weight = rec.recommend([900], 30, history={5: 2, 20: 4} if weights else {5: 3, 20: 5})
    assert 5 in lists["item_id"]
    assert_frame_equal(lists.filter(pl.col("item_id") != 5).drop("rank"), by_weight.drop("rank"))
    assert rec.recommend(histories={"user_id": [900], "item_id": [5]}).height == 10


def test_a_session_is_not_the_user_with_the_same_number(rec):
    lists = rec.recommend(histories={"session_id": [3, 3], "item_id": [9, 10]})
    assert_frame_equal(lists, rec.recommend(history=[9, 10]).with_columns(user_id=pl.lit(3, pl.Int64)))
    of_sessions = pc.fit(runs().rename({"user_id": "session_id"}), "sequence")
    lists = of_sessions.recommend(histories={"session_id": [3], "item_id": [10]})
    assert_frame_equal(lists, of_sessions.recommend([3], history=[10]))


def test_rows_with_no_user_get_a_list_for_each_session(rec):
    table = {"user_id": [None, 900, None], "session_id": ["b", "c", "a"], "item_id": [10, 20, 5]}
    lists = rec.recommend(histories=table, k=1)
    assert lists.select("user_id", "session_id", "item_id").rows() == [
        (None, "b", 11),
        (900, None, 21),
        (None, "a", 6),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": [1]}, "Leave out users"),
        ({"history": [1]}, "Leave out users"),
        ({"task": "soon"}, "no task"),
        ({"histories": {"user_id": [1], "item_id": [1], "rating": [4]}}, "no ratings"),
    ],
)
def test_mistakes_are_refused(rec, options, message):
    with pytest.raises(PenchantError, match=message):
        rec.recommend(**{"histories": {"user_id": [1], "item_id": [1]}} | options)


def test_the_next_item_makes_a_model_with_no_order_follow_the_latest_event(rec):
    plain = pc.fit(runs(), "item-knn")
    assert_frame_equal(plain.recommend(history=[5, 20]), plain.recommend(history=[20, 5], task="period"))
    assert plain.recommend(history=[5, 20], task="next")["item_id"][0] in (19, 21)
    assert plain.recommend(history=[20, 5], task="next")["item_id"][0] in (4, 6)
    assert_frame_equal(rec.recommend([1, 2], task="next"), rec.recommend([1, 2]))


def test_a_stored_history_is_in_order_with_the_columns_that_the_model_has():
    log = pl.DataFrame(
        [
            (1, 7, NOW + 90, "z", "o2", "purchase"),
            (1, 9, NOW, "y", None, "view"),
            (2, 7, NOW, "z", "o3", "purchase"),
            (1, 8, NOW + 5, "y", "o1", "purchase"),
        ],
        ["user_id", "item_id", "timestamp", "session_id", "basket_id", "event_type"],
        orient="row",
    )
    history = pc.fit(log, "popular").history([2, 1, 3])
    assert history.select("user_id", "item_id", "weight", "session", "basket", "event_type").rows() == [
        (2, 7, 5, 1, 1, "purchase"),
        (1, 9, 1, 1, None, "view"),
        (1, 8, 5, 1, 1, "purchase"),
        (1, 7, 5, 2, 2, "purchase"),
    ]
    assert pc.read(history).to_frame()["weight"].to_list() == history["weight"].to_list()
    assert pc.fit(log, "popular").history([3]).schema == history.schema
    plain = pc.fit(log[:, :3], "popular").history(1)
    assert (plain.columns, plain["item_id"].to_list()) == (
        ["user_id", "item_id", "weight", "timestamp"],
        [7, 8, 9],
    )
