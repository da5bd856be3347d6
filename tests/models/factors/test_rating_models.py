import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.models import Bias, MatrixFactorization
from tests.logs import dense_scores, random_log, rmse

DATA = pc.read(random_log())
USERS, ITEMS, RATINGS = DATA.log.users, DATA.log.items, DATA.log.ratings.astype(float)


def test_biases_equal_a_direct_ridge_solve():
    design = np.hstack([np.eye(DATA.n_users)[USERS], np.eye(DATA.n_items)[ITEMS]])
    biases = np.linalg.solve(
        design.T @ design + 2 * np.eye(design.shape[1]), design.T @ (RATINGS - RATINGS.mean())
    )
    expected = RATINGS.mean() + biases[: DATA.n_users, None] + biases[DATA.n_users :]
    np.testing.assert_allclose(dense_scores(pc.fit(DATA, Bias(damping=2))), expected, atol=1e-3)


@pytest.mark.parametrize("solver", ["als", "sgd", "gd"])
def test_without_biases_the_loss_is_exactly_j(solver):
    rec = pc.fit(
        DATA, MatrixFactorization(factors=3, regularization=2, biases=False, solver=solver, iterations=9)
    )
    theta, x = (side["vector"].to_numpy().astype(float) for side in (rec.user_vectors(), rec.item_vectors()))
    errors = (theta @ x.T)[USERS, ITEMS] - RATINGS
    assert len(rec.losses) == 9
    assert rec.losses[-1] == pytest.approx(errors @ errors / 2 + (theta**2).sum() + (x**2).sum(), rel=1e-4)
    np.testing.assert_allclose(dense_scores(rec), theta @ x.T)


@pytest.mark.parametrize("biases", [True, False])
def test_the_three_solvers_reach_one_minimum(biases):
    losses = {
        solver: pc.fit(
            DATA,
            MatrixFactorization(factors=12, regularization=3, biases=biases, solver=solver, iterations=300),
        ).losses
        for solver in ("als", "sgd", "gd")
    }
    assert losses["gd"][-1] == pytest.approx(losses["als"][-1], rel=1e-3)
    assert losses["sgd"][-1] == pytest.approx(losses["als"][-1], rel=1e-2)
    for solver in ("als", "gd"):
        assert (np.diff(losses[solver]) <= 1e-5 * losses[solver][-1]).all()


@pytest.mark.parametrize("biases", [True, False])
def test_a_new_users_ratings_are_solved_exactly(biases):
    rec = pc.fit(DATA, MatrixFactorization(factors=16, regularization=1.5, damping=4, biases=biases))
    items, given = rec.item_vectors(), {0: 5.0, 3: 1.0, 4: 4.0, 9: 2.0}
    x = np.column_stack([items["vector"].to_numpy(), np.full(items.height, biases)]).astype(float)
    offsets = items["offset"].to_numpy() + RATINGS.mean() * biases
    rated = list(given)
    theta = np.linalg.solve(
        x[rated].T @ x[rated] + np.diag([1.5] * 16 + [4]),
        x[rated].T @ (list(given.values()) - offsets[rated]),
    )
    ranked = rec.rank(
        None, items["item_id"], history={items["item_id"][n]: stars for n, stars in given.items()}
    )
    np.testing.assert_allclose(ranked.sort("item_id")["score"], x @ theta + offsets, atol=1e-4)


def test_divergence_is_an_error():
    with pytest.raises(pc.PenchantError, match=r"diverged.*learning_rate"):
        pc.fit(DATA, MatrixFactorization(solver="sgd", learning_rate=50))


def test_a_rating_model_refuses_events():
    with pytest.raises(pc.PenchantError, match=r"mf model needs ratings.*ials"):
        pc.fit(random_log().drop("rating"), "mf")


def test_defaults_do_not_fit_the_noise_of_a_log_with_very_uneven_counts():
    rng = np.random.default_rng(0)
    users, items = (np.minimum(rng.pareto(1, 300_000) * 100, 1e6).astype(int) % 5_000 for _ in range(2))
    ratings = (
        rng.normal(0, 0.4, 5_000)[users] + rng.normal(0, 0.4, 5_000)[items] + rng.normal(3, 0.7, len(users))
    )
    log = pl.DataFrame({"user": users, "item": items, "rating": ratings}).unique(
        ["user", "item"], maintain_order=True
    )
    train, test = log[20_000:], log[:20_000]
    floor = rmse(pc.fit(train, Bias()), test)
    assert rmse(pc.fit(train, MatrixFactorization()), test) < 1.01 * floor
    assert rmse(pc.fit(train, MatrixFactorization(frequency_scaling=0)), test) > 1.03 * floor


@pytest.mark.parametrize("solver", ["als", "sgd", "gd"])
def test_defaults_on_movielens_100k(real_data, solver):
    def fold(name):
        return pl.read_csv(
            real_data / "ml-100k" / name,
            separator="\t",
            has_header=False,
            new_columns=["user", "item", "rating", "time"],
        )

    errors = [
        rmse(pc.fit(fold(f"u{n}.base"), MatrixFactorization(solver=solver)), fold(f"u{n}.test"))
        for n in range(1, 6)
    ]
    assert np.mean(errors) <= 0.920


@pytest.mark.parametrize("seed", range(5))
def test_stochastic_descent_withstands_ratings_with_a_heavy_tail(seed):
    rng = np.random.default_rng(seed)
    log = {"user": rng.integers(500, size=20_000), "item": rng.integers(300, size=20_000)}
    losses = pc.fit(log | {"rating": rng.lognormal(0, 2, 20_000)}, MatrixFactorization(solver="sgd")).losses
    assert losses[-1] < losses[0]
