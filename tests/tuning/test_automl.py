import json

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.engine.fitting import FitInputs
from penchant.io.datasets.simulation import simulate_shop
from penchant.models import Blend, ImplicitALS, ItemKNN
from penchant.runtime import progress
from penchant.tuning import budget, search, validation
from penchant.tuning.validation import TargetMetric
from tests.logs import described, random_log

DAY = 86_400


def events(users, items, days=None):
    times = {} if days is None else {"timestamp": 1_700_000_000 + (days * DAY).astype(int)}
    return pl.DataFrame({"user_id": users, "item_id": items} | times)


@pytest.fixture(scope="module")
def tastes():
    return pc.read(simulate_shop().orders.select("user_id", "item_id"))


@pytest.fixture(scope="module")
def chosen(tastes):
    return pc.fit(tastes, trials=8)


def members(recommender):
    return [model.name for model in getattr(recommender.model, "models", [recommender.model])]


def test_tastes_give_a_personal_model_far_ahead_of_popularity(tastes):
    train, test = pc.split.random(tastes)
    ours, popular = (
        pc.evaluate(rec, test)["ndcg"] for rec in (pc.fit(train, trials=0), pc.fit(train, "popular"))
    )
    assert ours > 2 * popular


def test_fashions_give_trending():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 100, 8_000)
    log = events(
        rng.integers(0, 4_000, 8_000), (days / 25).astype(int) * 30 + rng.zipf(1.5, 8_000) % 30, days
    )
    rec = pc.fit(log, trials=10)
    assert "popular" in members(rec)
    assert rec.recommend("stranger", k=5)["item_id"].min() >= 90


def test_habits_give_buy_again_when_repeats_are_allowed():
    rng = np.random.default_rng(0)
    users = rng.integers(0, 300, 6_000)
    log = events(
        users, rng.integers(0, 200, (300, 4))[users, rng.integers(0, 4, 6_000)], rng.uniform(0, 99, 6_000)
    )
    rec = pc.fit(log, trials=0, repeats="allow")
    assert (members(rec)[0], rec.repeats) == ("buy-again", "allow")
    assert "--repeats allow" in pc.fit(log, trials=0).verdict


def test_a_count_of_trials_repeats(tastes, chosen):
    again = pc.fit(tastes, trials=8)
    assert again.leaderboard.drop("seconds").equals(chosen.leaderboard.drop("seconds"))
    assert again.recommend().equals(chosen.recommend())


def test_the_verdict_and_the_leaderboard_are_saved(chosen, tmp_path):
    chosen.save(tmp_path / "model")
    loaded = pc.load(tmp_path / "model")
    assert "times popularity's" in loaded.verdict
    assert loaded.leaderboard.equals(chosen.leaderboard)
    assert loaded.leaderboard["score"].drop_nulls().is_sorted(descending=True)


def test_a_user_in_several_folds_counts_once():
    assert (
        "on 300 users held back" in pc.fit(random_log(300, 150).drop("rating", "timestamp"), trials=0).verdict
    )


def test_a_recipe_fits_the_same_model_with_no_search(tastes, chosen, tmp_path):
    chosen.save_recipe(tmp_path / "recipe.json")
    again = pc.fit(tastes, recipe=tmp_path / "recipe.json")
    assert again.leaderboard is None
    assert again.recommend().equals(chosen.recommend())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a recipe"),
        ("[]", "is not a recipe"),
        ("{}", "names no model"),
        ('{"model": "nope"}', "no model 'nope'"),
        ('{"model": "ials", "factor": 3}', "Did you mean 'factors'"),
        ('{"model": "blend", "models": [3]}', "3 is not a model"),
        ('{"model": "blend", "models": 3}', "3 is not a model"),
        ('{"model": "ials", "repeats": 1}', "no repeats 1"),
    ],
)
def test_a_bad_recipe_is_a_clear_error(tastes, tmp_path, text, message):
    (tmp_path / "recipe.json").write_text(text)
    with pytest.raises(pc.PenchantError, match=message):
        pc.fit(tastes, recipe=tmp_path / "recipe.json")


def test_ratings_give_lists_and_predictions(tmp_path):
    train, test = pc.split.random(random_log(300, 80))
    pc.fit(train, trials=0).save(tmp_path / "model")
    rec = pc.load(tmp_path / "model")
    assert rec.predict(test)["source"].mode().item() in ("mf", "bayes-mf")
    assert pc.evaluate(rec, test)["rmse"] < 0.8
    assert pc.fit(train, recipe=json.loads(json.dumps(rec.recipe))).model == rec.model


def test_an_error_metric_searches_rating_models():
    rec = pc.fit(random_log(300, 80), metric="mae", trials=2)
    assert rec.model.name in ("mf", "bayes-mf")
    assert set(rec.leaderboard["metric"]) == {"mae"}


def test_a_failed_trial_is_reported_and_skipped(tastes, monkeypatch):
    monkeypatch.setattr(ItemKNN, "fit", lambda *_: 1 / 0)
    board = pc.fit(tastes, trials=0).leaderboard
    assert "ZeroDivisionError" in board.filter(model="item-knn")["status"].item()
    assert board.filter(status="done").height > 5


def test_ctrl_c_keeps_the_best_so_far(tastes, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ItemKNN, "fit", interrupt)
    rec = pc.fit(tastes, trials=50)
    assert rec.model == ImplicitALS()
    assert set(rec.leaderboard["model"]) == {"popular", "ials"}


def test_the_budget_holds_with_the_last_fit(tastes, monkeypatch):
    """On a clock that only fits move, by a second each."""
    fits, ranker = [], FitInputs.ranker
    monkeypatch.setattr(budget.time, "perf_counter", lambda: float(len(fits)))
    monkeypatch.setattr(budget, "seconds_compiling", lambda: 0)
    monkeypatch.setattr(FitInputs, "ranker", lambda *given: (fits.append(1), ranker(*given))[1])
    pc.fit(tastes, budget=20)
    assert 10 <= len(fits) <= 20


def test_a_model_that_cannot_fit_is_left_out(tastes, monkeypatch):
    monkeypatch.setattr(pc.models.EASE, "memory", lambda *_: 10**15)
    monkeypatch.setattr(pc.models.UserKNN, "operations", lambda *_: 2 * search.MAX_OPERATIONS)
    assert "ease (too large for the memory), user-knn (too slow" in pc.fit(tastes, trials=0).verdict


def test_a_task_stops_once_its_pace_shows_that_it_is_too_slow(monkeypatch):
    ticks = iter(range(1_000))
    monkeypatch.setattr(progress.time, "perf_counter", lambda: next(ticks))
    done = []
    with progress.limited(lambda: 10), pytest.raises(progress.OutOfTimeError):
        done.extend(progress.steps("", 100))
    assert len(done) <= 2


def test_validation_is_the_latest_period_and_new_users_count():
    data = pc.read(
        random_log(600, 60)
        .drop("rating")
        .with_columns(pl.col("timestamp") + (pl.col("user_id") > 690) * 40_000_000)
    )
    held = validation.for_lists(data, None, TargetMetric.of("ndcg"), "exclude", 0, 1_000)
    first = held.parts[0]
    assert first.prepared.data.log.times.max() <= np.quantile(data.log.times, 0.901)
    assert (first.truth.training_rows < 0).any()


def test_a_blend_is_found_where_two_models_each_know_half():
    rng = np.random.default_rng(0)
    users, days = rng.integers(0, 1_500, 24_000), rng.uniform(0, 100, 24_000)
    habits = rng.integers(100, 1_000, (1_500, 3))[users, rng.integers(0, 3, 24_000)]
    items = np.where(
        rng.random(24_000) < 0.5, habits, (days / 35).astype(int) * 30 + rng.integers(0, 4, 24_000)
    )
    train, test = pc.split.by_time(events(users, items, days), 0.1)
    rec = pc.fit(train, trials=0, repeats="allow", metric="ndcg@7")
    assert isinstance(rec.model, Blend)
    alone = [pc.fit(train, model, repeats="allow") for model in rec.model.models]
    assert pc.evaluate(rec, test, k=7)["ndcg"] > max(pc.evaluate(one, test, k=7)["ndcg"] for one in alone)


def test_tune_keeps_what_was_set_and_never_ends_behind_the_start(tastes):
    rec = pc.tune(tastes, ItemKNN(neighbors=3), trials=8)
    assert rec.model.neighbors == 3
    assert rec.leaderboard.height == 9
    scores = dict(rec.leaderboard.select("model", "score").iter_rows())
    assert scores[rec.model.label()] >= scores["item-knn:neighbors=3"]


@pytest.mark.parametrize("name", sorted(set(pc.models.REGISTRY) - {"blend"}))
def test_every_search_space_gives_valid_options(name):
    rec = pc.tune(described(random_log(200, 40)), name, trials=3)
    assert set(rec.leaderboard["status"]) <= {"done", "dropped early"}


def test_a_few_rows_are_fitted_with_no_search():
    rec = pc.fit(events([1, 1, 2], [5, 6, 5]))
    assert "too little data" in rec.verdict
    assert rec.recommend(2)["item_id"].to_list() == [6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget cannot be"),
        ({"metric": "coverage"}, "aims at accuracy"),
        ({"metric": "ndgc@5"}, "Did you mean 'ndcg'"),
        ({"metric": "ndcg@0"}, "cut-off"),
        ({"metric": "rmse"}, "needs ratings"),
        ({"validation": "time"}, "needs times"),
        ({"model": "ials", "budget": 5}, "Use tune"),
    ],
)
def test_mistakes_are_named(tastes, options, message):
    with pytest.raises(pc.PenchantError, match=message):
        pc.fit(tastes, **options)
