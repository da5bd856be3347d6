import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.kernels.gibbs import sample_rows
from penchant.kernels.simd import padded_zeros
from penchant.models import BayesianMF
from tests.logs import random_log, rmse


def test_the_sampler_draws_from_the_exact_posterior():
    """Many copies of one row, each its own chain, against the Gaussian worked out directly."""
    rng, chains = np.random.default_rng(0), 20_000
    other, targets = rng.normal(size=(6, 3)).astype(np.float32), rng.normal(size=6).astype(np.float32)
    prior_mean, prior_precision = np.array([0.5, -1, 0.2], np.float32), np.array([2, 1, 3], np.float32)
    vectors, errors = np.zeros((chains, 3), np.float32), np.zeros(6 * chains, np.float32)
    rows = (
        np.arange(chains + 1) * 6,
        np.tile(np.arange(6, dtype=np.int32), chains),
        np.tile(targets, chains),
    )
    for _ in range(30):
        normals = rng.standard_normal(vectors.shape, np.float32)
        sample_rows(
            0,
            chains,
            *rows,
            other,
            np.tile(prior_mean, (chains, 1)),
            prior_precision,
            1.5,
            normals,
            vectors,
            errors,
            padded_zeros(4, 6),
        )
    design = np.column_stack([other[:, :2], np.ones(6)])
    covariance = np.linalg.inv(np.diag(prior_precision) + 1.5 * design.T @ design)
    mean = covariance @ (prior_precision * prior_mean + 1.5 * design.T @ (targets - other[:, 2]))
    np.testing.assert_allclose(vectors.mean(axis=0), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(vectors.T), covariance, atol=0.01)
    np.testing.assert_allclose(errors[:6], targets - other[:, 2] - design @ vectors[0], atol=1e-5)


@pytest.fixture(scope="module")
def simulated():
    """Ratings that follow the model: three factors, a mood for each of a user's four days, and noise."""
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(0, 0.7, (400, 3)), rng.normal(0, 0.7, (120, 3))
    user, item = np.nonzero(rng.random((400, 120)) < np.linspace(0.05, 0.5, 400)[:, None])
    day = rng.integers(4, size=len(user))
    rating = (
        (tastes[user] * traits[item]).sum(axis=1)
        + rng.normal(0, 0.5, (400, 4))[user, day]
        + rng.normal(0, 0.4, len(user))
    )
    log = pl.DataFrame(
        {"user": user, "item": item, "rating": 3 + rating, "time": 1_700_000_000 + 86_400 * day}
    )
    train, test = pc.split.random(log)
    return pc.fit(train, BayesianMF()), train, test.to_frame()


def test_uncertainty_is_calibrated_and_greater_for_light_users(simulated):
    rec, _, test = simulated
    predicted = rec.predict(test).with_columns(test["rating"]).filter(source="bayes-mf")
    inside = (predicted["prediction"] - predicted["rating"]).abs() < 1.96 * predicted["uncertainty"]
    assert 0.92 < inside.mean() < 0.985
    light, heavy = (
        predicted.filter(users)["uncertainty"].mean()
        for users in (pl.col("user_id") < 50, pl.col("user_id") > 350)
    )
    assert light > 1.15 * heavy
    assert rec.predict([("stranger", 1)]).row(0)[3:] == ("fallback:bias", None)


def test_times_help_and_nothing_needs_tuning(simulated):
    rec, train, test = simulated
    assert rmse(rec, test) < 0.9 * rmse(rec, test.drop("timestamp")) < 0.9 * rmse(pc.fit(train, "mf"), test)


def test_more_sweeps_make_no_larger_a_file(simulated, tmp_path):
    for sweeps in (5, 50):
        pc.fit(simulated[1], BayesianMF(iterations=sweeps)).save(tmp_path / str(sweeps))
    assert (tmp_path / "50").stat().st_size == pytest.approx((tmp_path / "5").stat().st_size, abs=200)


def test_defaults_on_movielens_100k(real_data):
    folds = [[pc.read(real_data / f"ml-100k/u{n}.{part}") for part in ("base", "test")] for n in range(1, 6)]
    assert np.mean([rmse(pc.fit(train, "bayes-mf"), test) for train, test in folds]) <= 0.885


def test_an_idle_factors_doubt_does_not_shrink_a_visitors_taste():
    """One factor explains these ratings, so the items' second is all uncertainty."""
    log, slopes = random_log(), []
    [user], own = max(log.partition_by("user_id", as_dict=True).items(), key=lambda entry: entry[1].height)
    for seed in range(8):
        rec = pc.fit(log, "bayes-mf", seed=seed)
        visitor = rec.recommend(history=dict(own.select("item_id", "rating").iter_rows()), k=40)
        both = rec.recommend(user, k=40).join(visitor, "item_id")
        slopes.append(np.polyfit(both["score"], both["score_right"], 1)[0])
    assert abs(np.mean(slopes) - 1) < 0.05
