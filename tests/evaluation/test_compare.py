import json

import numpy as np
import polars as pl
import pytest
import scipy.stats

import penchant as pc
from penchant.models import REGISTRY, ImplicitALS
from tests.logs import described, random_log

LOG = random_log(300, 40)
ON_FEATURES = {"content", "content-regression", "hybrid"}


@pytest.fixture(scope="module")
def board():
    return pc.compare(LOG, k=[5, 10])


def test_every_suitable_model_and_both_baselines_are_measured_as_evaluate_would(board):
    assert set(board.results) == {*REGISTRY, "trending"} - {"buy-again", "blend", *ON_FEATURES}
    train, test = pc.split.by_time(LOG, 0.2)
    assert dict(board["mf"]) == pytest.approx(dict(pc.evaluate(pc.fit(train, "mf"), test, k=[5, 10])))
    assert "rmse" not in board["ials"]
    assert board.table["ndcg@5"].is_sorted(descending=True)
    assert (board.table.select("fit_seconds", "recommend_seconds").to_numpy() > 0).all()


def test_gaps_are_paired_intervals_that_hold_together(board):
    leader, last = (board.entries[n].result.per_user["ndcg@5"].drop_nulls() for n in (0, -1))
    expected = scipy.stats.ttest_rel(leader, last).confidence_interval(1 - 0.05 / (len(board.entries) - 1))
    assert board.gaps[board.entries[-1].label][1:] == pytest.approx(tuple(expected))
    assert "ahead of the best baseline" in board.summary


def test_the_summary_says_when_a_baseline_wins():
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(100, size=6_000))
    fashion = pl.DataFrame(
        {
            "user": rng.integers(3_000, size=6_000) % 300,
            "item": days // 25 * 30 + rng.integers(30, size=6_000),
            "time": days,
        }
    )
    board = pc.compare(fashion, ["ials"], test=0.1)
    assert board.summary.startswith("A baseline wins: no model beats trending")
    assert board.standing("ials") == "behind"


def test_a_lead_within_chance_is_not_called_a_win():
    board = pc.compare(LOG, {"one": ImplicitALS(factors=2), "other": ImplicitALS(factors=2, iterations=11)})
    assert board.table["standing"].to_list()[:2] == ["leads", "too close to call"]
    assert "cannot be told apart from" in board.summary


def test_features_bring_in_the_models_that_use_them():
    assert set(pc.compare(described(LOG)).results) > ON_FEATURES


def test_without_times_or_ratings():
    board = pc.compare(LOG.select("user_id", "item_id"))
    assert set(board.results) == {name for name, model in REGISTRY.items() if not model().needs_ratings} - {
        "buy-again",
        "blend",
        "sequence",
        "session-knn",
        *ON_FEATURES,
    }
    assert board.settings.split.startswith("at random")
    assert "no trending baseline" in str(board)


@pytest.mark.parametrize("timed", [True, False])
def test_a_user_counts_once_over_several_folds(timed):
    log = LOG if timed else LOG.drop("timestamp")
    splits = pc.split.rolling(log, 3, 0.1) if timed else pc.split.k_fold(log, 3)
    recs = [pc.fit(train, "bias") for train, _ in splits]
    per_user = pl.concat(pc.evaluate(rec, test).per_user for rec, (_, test) in zip(recs, splits, strict=True))
    errors = pl.concat(
        rec.predict(test)["prediction"] - test.to_frame()["rating"]
        for rec, (_, test) in zip(recs, splits, strict=True)
    )
    result = pc.compare(log, "bias", folds=3)["bias"]
    assert result["ndcg"] == pytest.approx(per_user.group_by("user_id").mean()["ndcg@10"].mean())
    assert result["rmse"] == pytest.approx((errors**2).mean() ** 0.5)
    assert result.per_user["user_id"].is_unique().all()


def test_rolling_folds_never_train_on_their_future():
    for train, test in pc.split.rolling(LOG, 3, "5d"):
        assert 0 < test.log.times.min() - train.log.times.max() <= np.ptp(test.log.times) < 5 * 86_400 * 10**9


def test_ranking_by_error_puts_the_lowest_first():
    board = pc.compare(LOG, ["bias", "mf"], metric="rmse")
    assert board.table.select("model", "standing").rows()[:3] == [
        ("mf", "leads"),
        ("bias", "behind"),
        ("popular", "not ranked"),
    ]
    assert board.best == pc.models.MatrixFactorization()


def test_two_settings_of_one_model_are_told_apart():
    board = pc.compare(
        LOG, [ImplicitALS(factors=2), ImplicitALS(), "popular", pc.models.Popular(half_life=3)]
    )
    assert set(board.results) == {"ials:factors=2", "ials", "popular", "trending", "popular:half_life=3"}


def test_a_model_that_would_not_fit_in_memory_is_left_out_or_refused(monkeypatch):
    monkeypatch.setattr("penchant.runtime.memory.available_bytes", lambda: 1_000)
    board = pc.compare(LOG)
    assert "ials" not in board.results
    assert any(note.startswith("Left out ials") and "memory" in note for note in board.notes)
    with pytest.raises(pc.PenchantError, match="1 kB is free"):
        pc.compare(LOG, "ials")


def test_exports(board):
    exported = json.loads(board.to_json())
    assert [model["name"] for model in exported["models"]] == board.table["model"].to_list()
    assert exported["summary"] == board.summary
    assert pl.read_csv(board.to_csv().encode()).shape == board.table.shape
    assert board.entries[0].label in board._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "coverage"}, "measure of accuracy"),
        ({"metric": "ndcg@3"}, "give k=3"),
        ({"models": "ials", "metric": "rmse"}, "None of these models predicts ratings"),
        ({"models": {"popular": "ials"}}, "belongs to a baseline"),
        ({"splits": [LOG]}, "splits takes"),
        ({"liked": 9}, "No test rating reaches 9"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(pc.PenchantError, match=message):
        pc.compare(LOG, **options)
