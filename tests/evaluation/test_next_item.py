import json

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.evaluation.metrics import prefixes, truth
from tests.logs import episodes

METRICS = ["hit_rate", "mrr", "ndcg", "recall"]
K = 5


def shop(seed=0, users=25, rows=700):
    """In order of time. Late rows bring new users and new items."""
    rng = np.random.default_rng(seed)
    late = np.arange(rows) > 0.8 * rows
    return pl.DataFrame(
        {
            "user_id": rng.integers(0, users + 4 * late),
            "item_id": rng.integers(0, 40 + 6 * late),
            "timestamp": 1_700_000_000 + 600 * np.arange(rows),
        }
    )


def with_baskets(log):
    step = pl.int_range(pl.len()).over("user_id") // 3
    return log.with_columns(basket_id=pl.col("user_id") * 1_000 + step)


def with_types(log):
    return log.with_columns(event_type=np.random.default_rng(1).choice(["view", "purchase"], log.height))


def halves(log):
    is_late = pl.col("timestamp") >= log["timestamp"].quantile(0.75)
    if "basket_id" in log.columns:
        is_late = is_late.all().over("basket_id")
    return log.filter(~is_late), log.filter(is_late)


def by_loop(rec, train, test, repeats):
    """Each case's user and metrics, from one call of `recommend` each."""
    cases, known = [], set(rec.items["item_id"])
    step = "basket_id" if "basket_id" in test.columns else "timestamp"
    for (user,), own in test.group_by("user_id", maintain_order=True):
        past, earlier = train.filter(user_id=user), own.clear()
        for _, events in own.group_by(step, maintain_order=True):
            before = pl.concat([past, earlier])
            had = before.filter(event_type="purchase") if "event_type" in test.columns else before
            targets, had = set(events["item_id"]), set(had["item_id"])
            targets = {"allow": targets, "exclude": targets - had, "only": targets & had}[repeats]
            if before.height and targets:
                fresh = earlier.filter(pl.col("item_id").is_in(known))
                asked = {"histories": fresh} if fresh.height else {"users": [user]}
                items = rec.recommend(k=K, task="next", repeats=repeats, **asked)["item_id"].to_list()
                ranks = [rank for rank, item in enumerate(items, 1) if item in targets]
                ideal = sum(1 / np.log2(rank + 2) for rank in range(min(len(targets), K)))
                ndcg = sum(1 / np.log2(rank + 1) for rank in ranks) / ideal
                mrr = 1 / ranks[0] if ranks else 0.0
                cases.append((user, float(bool(ranks)), mrr, ndcg, len(ranks) / len(targets)))
            earlier = pl.concat([earlier, events])
    return pl.DataFrame(cases, ["user_id", *METRICS], orient="row")


@pytest.mark.parametrize("repeats", ["exclude", "allow", "only"])
@pytest.mark.parametrize(
    ("model", "shape", "method"),
    [
        ("sequence", pl.DataFrame.clone, "every prefix"),
        ("item-knn", with_types, "every prefix"),
        ("session-knn", with_baskets, "next basket"),
        ("ease", with_baskets, "next basket"),
    ],
)
def test_it_equals_a_loop_over_cases(model, shape, method, repeats, monkeypatch):
    monkeypatch.setattr(prefixes, "_EVENTS_PER_BATCH", 300)
    train, test = halves(shape(shop()))
    rec = pc.fit(train, model)
    result = pc.evaluate(rec, test, K, task="next", repeats=repeats)
    expected = by_loop(rec, train, test, repeats)
    assert (result.settings.method, result.settings.cases) == (method, expected.height)
    assert [result[name] for name in METRICS] == pytest.approx(expected.select(METRICS).mean().row(0))
    by_user = expected.group_by("user_id").agg(pl.len(), pl.mean("mrr")).sort("user_id")
    assert result.per_user["cases"].to_list() == by_user["len"].to_list()
    assert result.per_user["mrr@5"].to_list() == pytest.approx(by_user["mrr"].to_list())
    assert any("Not counted" in note for note in result.notes) == (repeats != "allow")
    assert ("repeats" in result.breakdowns["group"]) == (repeats == "allow")


def test_leaving_one_out_states_its_method():
    train, test = pc.split.leave_last(episodes())
    result = pc.evaluate(pc.fit(train, "sequence"), test, 1, task="next")
    assert result["hit_rate"] > 0.95
    settings = json.loads(result.to_json())["settings"]
    assert settings.items() >= {"task": "next", "method": "leave one out", "cases": len(test)}.items()
    assert (settings["candidates"], settings["repeats"]) == ("whole catalogue", "exclude")
    text = " ".join(repr(result).split())
    assert "leaving one out" in text
    assert "whole catalogue" in text
    assert f"{len(test):,} cases" in text


def test_intervals_count_users_and_not_cases():
    """Half the users do the same predictable thing each time, however often they are asked."""
    train = pl.DataFrame({"user_id": np.arange(40) // 2, "item_id": ["a"] * 39 + ["b"]})
    recs = [
        pc.fit(log, "popular", repeats="allow") for log in (train, train.with_columns(item_id=pl.lit("c")))
    ]

    def results(length):
        users = np.repeat(np.arange(20), length)
        test = pl.DataFrame({"user_id": users, "item_id": np.where(users % 2, "a", "b")})
        return [pc.evaluate(rec, pc.read(test, ordered=True), 1, task="next") for rec in recs]

    (once, other_once), (often, other_often) = results(1), results(30)
    assert often.settings.cases == 600
    assert often.estimate("hit_rate") == pytest.approx(once.estimate("hit_rate"))
    assert often.difference(other_often, "mrr") == pytest.approx(once.difference(other_once, "mrr"))
    assert often.breakdowns.filter(group="returning users").row(0) == pytest.approx(
        once.breakdowns.filter(group="returning users").row(0)
    )


def test_a_long_history_gives_a_limited_number_of_cases():
    train, _ = halves(shop())
    test = pc.read(pl.DataFrame({"user_id": 3, "item_id": np.arange(5_000) % 40}), ordered=True)
    result = pc.evaluate(pc.fit(train, "sequence"), test, task="next", repeats="allow")
    assert result.settings.cases == truth.MAX_CASES_PER_HISTORY
    assert "4,800 cases of long histories" in " ".join(result.notes)


def test_a_session_goes_on_from_its_training_rows():
    log = episodes().rename({"user_id": "session_id"})
    log = log.with_columns(user_id=pl.when(pl.col("session_id") % 5 == 0).then("session_id"))
    train, test = pc.split.leave_last(log)
    result = pc.evaluate(pc.fit(train, "sequence"), test, 1, task="next")
    assert result.settings.cases == result.settings.users == log["session_id"].n_unique()
    assert result["hit_rate"] > 0.95
    assert {"5", "session 6"} <= set(result.per_user["user_id"])


def test_a_model_of_user_features_answers_anonymous_histories_too():
    log = episodes().rename({"user_id": "session_id"})
    log = log.with_columns(user_id=pl.when(pl.col("session_id") < 50).then("session_id"))
    users = pl.DataFrame({"user_id": range(50), "country": ["a", "b"] * 25})
    train, test = pc.split.leave_last(pc.read(log, users=users))
    result = pc.evaluate(pc.fit(train, "hybrid"), test, task="next")
    assert result.settings.cases == 300
    assert result["hit_rate"] > 0.5


def test_later_sessions_give_a_case_for_each_event_but_the_first():
    log = episodes().rename({"user_id": "session_id"}).with_columns(user_id=pl.lit(None, pl.Int64))
    train, test = (log.filter((pl.col("session_id") >= 250) == is_late) for is_late in (False, True))
    result = pc.evaluate(pc.fit(train, "session-knn"), test, task="next")
    assert result.settings.cases == test.height - test["session_id"].n_unique()
    assert result.settings.method == "every prefix"


def test_a_later_return_does_not_reach_an_earlier_query():
    train = episodes().with_columns(quantity=1)
    test = pl.DataFrame({"user_id": -1, "item_id": [10, 11, 10], "quantity": [1, 1, -1]})
    result = pc.evaluate(pc.fit(train, "sequence"), pc.read(test, ordered=True), 1, task="next")
    assert (result.settings.cases, result["hit_rate"]) == (1, 1)


def test_a_split_that_ignores_time_is_noted():
    train, test = pc.split.random(shop())
    assert "came later" in " ".join(pc.evaluate(pc.fit(train, "popular"), test, task="next").notes)


def test_what_cannot_be_measured_is_refused():
    train, test = halves(shop())
    rec = pc.fit(train, "popular")
    with pytest.raises(pc.PenchantError, match="needs the order of events, and the test set"):
        pc.evaluate(rec, test.drop("timestamp"), task="next")
    with pytest.raises(pc.PenchantError, match="No test event has an earlier one"):
        pc.evaluate(rec, test.head(1).with_columns(user_id=999), task="next")
    with pytest.raises(pc.PenchantError, match="a list for each step"):
        pc.evaluate(rec.recommend(), test, task="next")
    with pytest.raises(pc.PenchantError, match="not the next item"):
        pc.evaluate(rec, test, task="next", metrics="rmse")
    with pytest.raises(pc.PenchantError, match="no task"):
        pc.evaluate(rec, test, task="nxt")


def test_compare_leaves_the_last_event_out_and_a_sequential_model_leads():
    board = pc.compare(episodes(), k=1, task="next", folds=2)
    assert board.best.needs_order
    assert board.is_behind("item-knn")
    assert board.settings.method == "leave one out"
    assert board.settings.cases == 2 * board.settings.users
    page = board.to_html()
    assert "leaving one out" in page
    assert "Came next" in page


def test_compare_holds_out_the_latest_sessions_of_a_log_with_no_users():
    log = episodes().rename({"user_id": "session_id"})
    board = pc.compare(log, ["sequence", "item-knn"], k=1)
    assert (board.settings.task, board.settings.method) == ("next", "every prefix")
    assert board.best.name == "sequence"
    assert "session" in board.settings.split


def test_for_the_period_rows_with_no_user_get_no_lists():
    log = with_baskets(shop()).with_columns(user_id=pl.when(pl.col("user_id") % 3 > 0).then("user_id"))
    train, test = halves(log)
    rec = pc.fit(train, "item-knn")
    result, named = pc.evaluate(rec, test), pc.evaluate(rec, test.drop_nulls())
    assert dict(result) == dict(named)
    assert result.settings == named.settings
    assert f"{test['user_id'].null_count()} test rows with no user" in " ".join(result.notes)
    assert pc.compare(log, "item-knn").to_html()
    with pytest.raises(pc.PenchantError, match="--task next"):
        pc.evaluate(rec, test.filter(pl.col("user_id").is_null()), task="period")


def test_for_the_period_an_item_that_was_only_viewed_is_no_repeat():
    train = pl.DataFrame({"user_id": 1, "item_id": ["a", "b"], "event_type": ["view", "purchase"]})
    test = train.with_columns(event_type=pl.lit("purchase"))
    result = pc.evaluate(pc.fit(train, "popular"), test, 1)
    assert (result["recall"], result.per_user["relevant"].item()) == (1, 1)
    assert "1 liked test pair already" in " ".join(result.notes)
