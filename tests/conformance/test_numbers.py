import dataclasses
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import described, fitted, hit_rate, random_log, rmse, rows


def changed(model, **options):
    return dataclasses.replace(
        model, **{name: value for name, value in options.items() if name in model.declared()}
    )


def assert_finite(rec):
    item = rec.items["item_id"][0]
    answers = [
        rec.recommend(repeats="allow"),
        rec.recommend(history=[item], repeats="allow"),
        rec.audience(item, repeats="allow"),
    ]
    for answer in answers:
        assert answer.height > 0
    for answer in [*answers, rec.similar(item)]:
        assert answer["score"].is_finite().all()
    assert rec.predict([(rec.users["user_id"][0], item)])["prediction"].is_finite().all()


def test_one_interaction(model):
    assert_finite(fitted(rows([(1, 1, 5)], "rating"), model))


@pytest.mark.parametrize("regularization", [0, 1e-12, 1e30, None])
def test_an_identity_matrix_with_more_factors_than_rows(model, regularization):
    model = changed(
        model, factors=15, **({} if regularization is None else {"regularization": regularization})
    )
    assert_finite(fitted(rows([(n, n, 4 + n % 2) for n in range(10)], "rating"), model))


@pytest.mark.parametrize("strength", [0, 1e30])
def test_no_penalty_and_a_huge_one(case, strength):
    model, log = case
    assert_finite(fitted(log, changed(model, regularization=strength, damping=strength, shrinkage=strength)))


def test_a_user_who_has_every_item(event_model):
    assert_finite(fitted(rows([(1, item) for item in range(5)] + [(2, 0)]), event_model))


@pytest.mark.parametrize("rating", [0, 3])
def test_ratings_that_are_all_equal(model, rating):
    rec = fitted(random_log().with_columns(rating=rating), model)
    assert_finite(rec)
    assert rec.predict([(101, 520)])["prediction"][0] == rating


def test_a_rating_of_zero_is_a_rating(model):
    zeros = rows([(1, item, 0.0) for item in range(500, 515)], "rating")
    rec = fitted(pl.concat([random_log().drop("timestamp"), zeros]), model)
    assert not set(rec.recommend(1, k=30)["item_id"]) & set(range(500, 515))
    assert rec.predict([(1, 520)])["prediction"][0] < 1.5


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-10, 10), (1, 100)])
def test_any_scale_gives_the_same_predictions_on_that_scale(model, low, high):
    def rescaled(stars):
        return low + (stars - 1) / 4 * (high - low)

    log = random_log()
    train, test = log.gather_every(2), log.gather_every(2, offset=1)
    in_stars = fitted(train, model).predict(test)["prediction"]
    predicted = fitted(train.with_columns(rating=rescaled(pl.col("rating"))), model).predict(test)[
        "prediction"
    ]
    assert predicted.is_between(low, high).all()
    np.testing.assert_allclose(predicted, rescaled(in_stars), atol=0.01 * (high - low))


def test_default_options_beat_popularity_on_raw_play_counts(personal_event_model):
    rng = np.random.default_rng(0)
    user, item = np.nonzero(
        rng.random((400, 200)) < np.where(np.arange(400)[:, None] % 8 == np.arange(200) % 8, 0.5, 0.02)
    )
    plays = np.exp(rng.uniform(0, np.log(350_000), len(user))).round()
    log = pl.DataFrame({"user_id": user, "item_id": item, "plays": plays})
    train, held_out = log.filter(np.arange(len(user)) % 5 > 0), log.gather_every(5)
    assert hit_rate(fitted(train, personal_event_model), held_out) > 3 * hit_rate(
        pc.fit(train, "popular"), held_out
    )


@pytest.mark.parametrize("size", [6, 20])
def test_two_clean_clusters_are_recovered(personal_model, size):
    def same_side(user, item):
        return (user < size) == (item < size)

    pairs = [(user, item) for user in range(2 * size) for item in range(2 * size) if (user + item) % 3]
    np.random.default_rng(0).shuffle(pairs)
    rec = fitted(rows([(*pair, 5 if same_side(*pair) else 1) for pair in pairs], "rating"), personal_model)
    lists = rec.recommend(k=2).select("user_id", "item_id")
    assert [same_side(*pair) for pair in lists.iter_rows()] == [True] * 4 * size
    assert (rec.recommend(history={0: 5, 1: 5, size: 1}, k=2)["item_id"] < size).to_list() == [True, True]
    assert rec.similar(0, k=1)["item_id"].item() < size


def test_blank_and_infinite_ratings_never_reach_a_score(model):
    log = random_log().drop("timestamp")
    spoilt = rows([(101, 529, None), (102, 529, float("nan")), (103, 529, float("inf"))], "rating")
    data = pc.read(pl.concat([log, spoilt]), items=described(log).items, ordered=model.needs_order)
    assert data.provenance.dropped == {"a blank or infinite rating": 3}
    assert_frame_equal(
        pc.fit(data, model).recommend(), pc.fit(described(log, ordered=model.needs_order), model).recommend()
    )


@pytest.mark.parametrize("column", ["rating", "weight"])
def test_values_beyond_the_limit_are_dropped_or_refused(column):
    log = random_log().drop("timestamp").rename({"rating": column})
    huge = rows([(101, 529, 3e38), (102, 529, -2e15)], column)
    data = pc.read(pl.concat([log, huge]))
    assert data.provenance.dropped == {f"a {column} beyond ±1e+15": 2}
    rec = pc.fit(data, "ials")
    assert_frame_equal(rec.recommend(), pc.fit(log, "ials").recommend())
    with pytest.warns(pc.PenchantWarning, match=f"a {column} beyond"):
        assert_frame_equal(rec.update(huge).recommend(), rec.recommend())
    with pytest.raises(pc.PenchantError, match=f"no usable rows: a {column} beyond"):
        pc.fit(huge, "ials")
    with pytest.raises(pc.PenchantError, match=r"the value 3e\+38. Give a number within"):
        rec.recommend(history={500: 3e38})


EXTREMES = {"huge": [1e15, 5e14], "tiny": [1e-44, 3e-44], "both": [1e-44, 1e-44, 1e-44, 1e15]}


def assert_finite_on_extremes(model, column, values):
    log = random_log().drop("rating")
    log = pl.concat([log, log.head(30)])  # pairs whose weights add up
    log = log.with_columns(pl.Series(column, np.resize(values, log.height)))
    rec, later = fitted(log, model), log.tail(6).with_columns(pl.col("item_id", "timestamp") + 5_000)
    assert_finite(rec)
    assert_finite(rec.update(later))
    assert rec.recommend(history={500: values[0], 501: values[-1]}, explain=True)["score"].is_finite().all()


@pytest.mark.parametrize("values", EXTREMES.values(), ids=EXTREMES)
@pytest.mark.parametrize(("weighting", "half_life"), [("linear", None), ("linear", "1h"), ("log", None)])
def test_extreme_weights(event_model, weighting, half_life, values):
    assert_finite_on_extremes(
        changed(event_model, weighting=weighting, half_life=half_life), "weight", values
    )


@pytest.mark.parametrize("values", [*EXTREMES.values(), [-1e15, -5e14]], ids=[*EXTREMES, "negative"])
def test_extreme_ratings(model, values):
    assert_finite_on_extremes(model, "rating", values)


def test_more_than_2_to_the_31_cells(model):
    users = np.arange(n := 50_000)
    log = pl.DataFrame(
        {"user_id": np.tile(users, 2), "item_id": n - 1 - np.r_[users, users + 1] % 500, "rating": 5}
    )
    rec = pc.fit(
        pc.read(log, items={"item_id": users, "shelf": users % 2}, ordered=model.needs_order),
        changed(model, factors=2, iterations=1),
    )
    assert rec.recommend(n - 1, repeats="exclude", only=[n - 1, n - 2, n - 500])["item_id"].to_list() == [
        n - 2
    ]
    assert sorted(rec.recommend(n - 1, repeats="only")["item_id"]) == [n - 500, n - 1]
    assert rec.predict([(n - 1, n - 2)])["prediction"][0] == 5


def test_a_seed_fixes_the_result_for_any_number_of_threads(model, monkeypatch):
    data, answers = described(random_log(3_000, 300)), []
    for threads in ("1", "3", "3"):
        monkeypatch.setenv("PENCHANT_THREADS", threads)
        answers.append(pc.fit(data, changed(model, factors=4, iterations=3), seed=7).recommend(k=3))
    assert_frame_equal(answers[1], answers[2], check_exact=True)
    np.testing.assert_allclose(answers[0]["score"], answers[1]["score"], rtol=1e-4)


def answers_of(model, data, path):
    fresh, loaded = pc.fit(data, model), pc.load(path)
    frames = [
        fresh.recommend(["stranger", 101]),
        loaded.recommend(columns="title"),
        loaded.recommend(history=[500]),
    ]
    frames += [
        loaded.similar(500),
        loaded.audience(500),
        loaded.rank(101, [500, 1]),
        loaded.predict([(101, 500)]),
    ]
    return [frame.rows() for frame in frames]


def test_use_from_several_threads(case, rec, tmp_path):
    rec.save(tmp_path / "m")
    arguments = (case[0], described(case[1]), tmp_path / "m")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: answers_of(*arguments), range(4)))
    assert results == [answers_of(*arguments)] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_use_after_a_fork(case, rec, tmp_path):
    rec.save(tmp_path / "m")
    arguments = (case[0], described(case[1], users={"user_id": [101], "age": [30]}), tmp_path / "m")
    expected = answers_of(*arguments)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(answers_of(*arguments)), daemon=True)
    child.start()
    try:
        assert results.get(timeout=60) == expected
    finally:
        child.kill()


def test_rating_models_beat_the_mean(model):
    log = random_log(200, 40)
    train, test = log.filter(np.arange(log.height) % 5 > 0), log.gather_every(5)
    learns_taste = model.predicts_ratings and model.name != "bias"
    items = {"item_id": range(500, 540), "side": [0, 10] * 20} if model.needs_features else None
    assert rmse(pc.fit(pc.read(train, items=items), model), test) < test["rating"].std() * (
        0.7 if learns_taste else 1.1
    )
