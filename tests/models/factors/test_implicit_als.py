import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.models import ImplicitALS
from tests.logs import hit_rate, random_log

DATA = pc.read(random_log().rename({"rating": "weight"}))
WEIGHTS = DATA.matrix().toarray().astype(float)


def solve_directly(weights, fixed, penalties):
    return np.array(
        [
            np.linalg.solve(
                (fixed.T * (1 + 2 * row)) @ fixed + penalty * np.eye(fixed.shape[1]),
                fixed.T @ ((1 + 2 * row) * (row > 0)),
            )
            for row, penalty in zip(weights, penalties, strict=True)
        ]
    )


def factors_of(rec):
    return [side["vector"].to_numpy().astype(float) for side in (rec.user_vectors(), rec.item_vectors())]


@pytest.mark.parametrize("exponent", [0, 0.5])
def test_the_fit_is_a_fixed_point_of_exact_als(exponent):
    model = ImplicitALS(factors=5, confidence=2, regularization=3, frequency_scaling=exponent, iterations=300)
    users, items = factors_of(pc.fit(DATA, model))
    for weights, own, fixed in ((WEIGHTS, users, items), (WEIGHTS.T, items, users)):
        counts = (weights > 0).sum(axis=1)
        np.testing.assert_allclose(
            own, solve_directly(weights, fixed, 3 * (counts / counts.mean()) ** exponent), atol=2e-3
        )


def test_ten_iterations_come_as_close_as_ten_exact_ones():
    def objective(users, items):
        return ((1 + 2 * WEIGHTS) * ((WEIGHTS > 0) - users @ items.T) ** 2).sum() + 3 * (
            (users**2).sum() + (items**2).sum()
        )

    users = np.random.default_rng(0).normal(0, 0.1, (DATA.n_users, 8))
    for _ in range(10):
        items = solve_directly(WEIGHTS.T, users, [3] * DATA.n_items)
        users = solve_directly(WEIGHTS, items, [3] * DATA.n_users)
    fast = factors_of(pc.fit(DATA, ImplicitALS(factors=8, confidence=2, regularization=3)))
    assert objective(*fast) <= 1.02 * objective(users, items)


@pytest.mark.parametrize(
    ("weighting", "tamed"),
    [
        ("linear", lambda w: w),
        ("binary", np.sign),
        ("log", lambda w: np.log2(1 + w / np.median(WEIGHTS[WEIGHTS > 0]))),
    ],
)
def test_a_basket_is_solved_exactly(weighting, tamed):
    rec = pc.fit(DATA, ImplicitALS(factors=20, confidence=2, regularization=0.5, weighting=weighting))
    items, basket = factors_of(rec)[1], np.zeros(DATA.n_items)
    basket[[1, 4, 7]] = 1, 40, 3
    ranked = rec.rank(
        None, DATA.item_ids, history={DATA.item_ids[int(n)]: basket[n] for n in np.flatnonzero(basket)}
    )
    np.testing.assert_allclose(
        ranked.sort("item_id")["score"], items @ solve_directly([tamed(basket)], items, [0.5])[0], atol=2e-4
    )


def test_similar_items_are_ranked_by_cosine():
    rec = pc.fit(DATA, ImplicitALS(factors=6))
    items = factors_of(rec)[1]
    items /= np.linalg.norm(items, axis=1)[:, None]
    np.testing.assert_allclose(
        rec.similar(500, k=50).sort("item_id")["score"], (items @ items[0])[1:], atol=1e-5
    )


def test_divergence_is_an_error():
    with pytest.raises(pc.PenchantError, match="diverged"):
        pc.fit(DATA, ImplicitALS(confidence=1e38, regularization=1))


def test_defaults_beat_popularity_on_real_play_counts(real_data):
    log = pc.read(pl.read_csv(real_data / "lastfm/user_artists.dat", separator="\t")).to_frame()
    held = np.random.default_rng(0).random(log.height) < 0.2
    ours, popular = (
        hit_rate(pc.fit(log.filter(~held), name), log.filter(held)) for name in ("ials", "popular")
    )
    assert ours > 2 * popular
