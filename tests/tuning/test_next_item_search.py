import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant.engine.fitting import with_order
from penchant.tuning import validation
from penchant.tuning.validation import TargetMetric
from tests.logs import episodes


def tried(recommender):
    return {label.partition(":")[0] for label in recommender.leaderboard["model"]}


def test_a_sequential_model_is_tuned_for_the_next_item_unless_asked():
    rec = pc.tune(episodes(), "sequence", trials=2)
    assert rec.task == "next"
    assert "for the next item" in rec.verdict
    assert "last event" in rec.verdict
    assert "next item" not in pc.tune(episodes(), "sequence", trials=0, task="period").verdict


def test_fit_for_the_next_item_tries_the_sequential_models_and_no_trees():
    rec = pc.fit(episodes(), task="next", trials=2, metric="mrr@5")
    assert {"sequence", "session-knn", "item-knn"} <= tried(rec)
    assert not any("trees" in label for label in tried(rec))
    assert rec.recommend(history=[8, 9, 10], k=1)["item_id"].item() == 11


@pytest.mark.parametrize("model", ["item-knn", "ials", "sequence"])
def test_the_search_scores_a_model_as_it_will_answer(model):
    train, test = pc.split.leave_last(pc.read(episodes().with_columns(timestamp=1_700_000_000)), 2)
    rec = pc.tune(train, model, task="next", trials=0, validation=test, metric="mrr@5")
    assert rec.leaderboard["score"].item() == pytest.approx(pc.evaluate(rec, test, 5, task="next")["mrr"])


def test_the_task_is_the_default_of_calls_and_is_kept(tmp_path):
    log = episodes()
    rec, plain = pc.fit(log, "item-knn", task="next"), pc.fit(log, "item-knn")
    expected = plain.recommend(task="next")
    assert not expected.equals(plain.recommend())
    assert_frame_equal(rec.recommend(task="period"), plain.recommend())
    rec.save(tmp_path / "model.penchant")
    for same in (rec, pc.load(tmp_path / "model.penchant"), pc.fit(log, recipe=rec.recipe)):
        assert_frame_equal(same.recommend(), expected)
    assert rec.update(log.tail(1).with_columns(user_id=-1)).task == "next"


@pytest.mark.parametrize("users", [None, "blank"])
def test_a_log_of_sessions_is_searched_for_the_next_item(users):
    log = episodes().rename({"user_id": "session_id"})
    rec = pc.fit(log if users is None else log.with_columns(user_id=pl.lit(None, pl.Int64)), trials=0)
    assert rec.task == "next"
    assert "the latest sessions" in rec.verdict
    assert rec.recommend(history=[9, 10], k=1)["item_id"].item() == 11


def test_baskets_with_no_users_and_no_order_are_searched_at_random():
    log = episodes().select(
        "item_id", basket_id="user_id", user_id=pl.when(pl.col("user_id") < 3).then("user_id")
    )
    rec = pc.fit(log, trials=0)
    assert rec.task == "period"
    assert "a random 15% of the rows" in rec.verdict


def test_the_cases_of_a_search_are_bounded(monkeypatch):
    data, target = with_order(pc.read(episodes(users=2_500))), TargetMetric.of("ndcg")
    assert len(validation.for_next_item(data, None, target, "exclude", 0, 500)) == 500
    monkeypatch.setattr(validation, "_MAX_QUERY_EVENTS", 2_000)
    held = validation.for_next_item(data, None, target, "exclude", 0, 500)
    assert 1_900 < np.sum([len(part.queries.histories.events.values) for part in held.parts]) <= 2_000


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["user_id", "item_id"], {}, "needs the order of events"),
        (["user_id", "item_id", "timestamp"], {"validation": "random"}, "not the next ones"),
        (["user_id", "item_id", "timestamp"], {"metric": "rmse"}, "not the next item"),
    ],
)
def test_what_does_not_go_with_the_next_item_is_refused(columns, options, message):
    with pytest.raises(pc.PenchantError, match=message):
        pc.fit(episodes().select(columns), task="next", **options)
