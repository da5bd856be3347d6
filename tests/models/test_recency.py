import dataclasses
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.models import REGISTRY, BuyAgain
from penchant.models.weighting import RankingModel
from tests.logs import all_scores, random_log, rows

RANKING = [
    model() for model in REGISTRY.values() if issubclass(model, RankingModel) and not model.needs_features
]
by_name = pytest.mark.parametrize("model", RANKING, ids=lambda model: model.name)


@pytest.mark.parametrize(
    "model",
    [model for model in RANKING if not isinstance(model, pc.models.ImplicitALS)],
    ids=lambda model: model.name,
)
def test_a_half_life_equals_decaying_the_weights_by_hand(model):
    log = random_log().drop("rating")
    weighted = log.with_columns(
        weight=0.5 ** ((pl.col("timestamp").max() - pl.col("timestamp")) / (4 * 86_400))
    )
    linear = dataclasses.replace(model, weighting="linear")
    expected = all_scores(pc.fit(weighted, linear))
    np.testing.assert_allclose(
        all_scores(pc.fit(log, dataclasses.replace(linear, half_life="4d"))),
        expected,
        atol=2e-3 * expected.max(),
    )


def test_in_implicit_als_an_old_pair_fades_into_an_unseen_one():
    log = random_log().drop("rating")
    rec = pc.fit(
        log, pc.models.ImplicitALS(factors=4, confidence=3, regularization=1, iterations=200, half_life="4d")
    )
    fresh = 0.5 ** ((pl.col("timestamp").max() - pl.col("timestamp")) / (4 * 86_400))
    weights = pc.read(log.with_columns(weight=fresh)).matrix().toarray()[0]
    items = rec.item_vectors()["vector"].to_numpy()
    expected = np.linalg.solve((items.T * (1 + 3 * weights)) @ items + np.eye(4), items.T @ (4 * weights))
    np.testing.assert_allclose(rec.user_vectors()["vector"][0], expected, atol=1e-3)


@by_name
def test_a_changed_taste_wins_over_a_longer_past(model):
    rng = np.random.default_rng(0)
    crowd = [
        (user, user % 2 * 20 + item, 100)
        for user in range(1, 200)
        for item in rng.choice(20, 8, replace=False)
    ]
    switcher = [(0, item, 1) for item in range(11)] + [(0, 20 + item, 100) for item in range(3)]
    log = rows([(user, item, 1_700_000_000 + 86_400 * day) for user, item, day in crowd + switcher], "time")
    steady, recent = (
        pc.fit(log, dataclasses.replace(model, half_life=half_life)) for half_life in (None, "10d")
    )
    assert (steady.recommend(0, k=3)["item_id"] < 20).all()
    for lists in (recent.recommend(0, k=3), recent.recommend(0, history=[23], k=3)):
        assert (lists["item_id"] >= 20).all()


def test_buy_again_counts_decayed_events_and_not_quantities():
    events = [
        ("old", 9, 1),
        ("old", 9, 1),
        ("old", 9, 1),
        ("new", 1, 15),
        ("sent back", 1, 14),
        ("sent back", -1, 15),
    ]
    log = rows(
        [(1, item, quantity, datetime(2024, 1, day)) for item, quantity, day in events], "quantity", "date"
    )
    for model, expected in (
        (BuyAgain(half_life="7d"), {"new": 1, "old": 0.75}),
        (BuyAgain(half_life=None), {"old": 3, "new": 1}),
    ):
        lists = pc.fit(log, model, repeats="allow").recommend(1)
        assert dict(lists.select("item_id", "score").rows()) == pytest.approx(expected, rel=2e-3)
        assert lists["item_id"].to_list() == list(expected)


def test_compare_takes_buy_again_only_where_repeats_count():
    log = pl.concat([random_log(60, 20, seed=seed) for seed in range(3)]).drop("rating")
    assert ["buy-again" in pc.compare(log, repeats=repeats).results for repeats in ("exclude", "allow")] == [
        False,
        True,
    ]
