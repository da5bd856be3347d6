import json

import lightgbm
import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.kernels.trees import add_leaves
from penchant.tuning import reranking


def launches(is_steady):
    """Each day brings new items. All sell best at the age of nine days, or else each by its own luck."""
    rng = np.random.default_rng(0)
    ages = np.arange(60)[:, None] - np.repeat(np.arange(60), 6)
    appeal = np.where(ages < 0, 0, 0.02 + np.exp(-np.abs(ages - 9) / 4))
    if not is_steady:
        appeal = (ages >= 0) * np.repeat(rng.lognormal(0, 1, (10, 360)), 6, axis=0)
    items = np.hstack([rng.choice(360, 500, p=day / day.sum()) for day in appeal])
    times = 1_700_000_000 + np.arange(len(items)) * 86_400 // 500
    return pl.DataFrame({"user_id": rng.integers(0, 6_000, len(items)), "item_id": items, "timestamp": times})


def reranked_row(rec):
    return rec.leaderboard.filter(pl.col("model").str.ends_with("reranked by trees")).row(0, named=True)


@pytest.fixture(autouse=True)
def _few_models(monkeypatch):
    for name, model in pc.models.REGISTRY.items():
        if name not in ("popular", "item-knn"):
            monkeypatch.setattr(model, "search_priority", None)


def test_the_kernel_agrees_with_lightgbm():
    rng = np.random.default_rng(0)
    facts = rng.normal(size=(2_000, 5)).astype(np.float32)
    options = {"max_depth": 3, "num_leaves": 6, "verbosity": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(facts, np.sin(facts[:, 0] * facts[:, 3])), 20)
    asked, sums = rng.normal(size=(500, 5)).astype(np.float32), np.zeros(500, np.float32)
    add_leaves(asked, reranking.as_rows(booster, 0.5), sums)
    np.testing.assert_allclose(sums, 0.5 * booster.predict(asked), atol=1e-6)


def test_trees_learn_a_life_cycle_that_no_sum_can(tmp_path):
    train, test = pc.split.by_time(launches(is_steady=True), 0.1)
    rec = pc.fit(train, trials=0)
    assert rec.model.trees
    assert "reranked by trees" in rec.verdict
    plain = pc.fit(train, recipe=rec.recipe | {"trees": None})
    assert pc.evaluate(rec, test, k=20).difference(pc.evaluate(plain, test, k=20), "ndcg@20").low > 0

    rec.save_recipe(tmp_path / "recipe.json")
    assert json.loads((tmp_path / "recipe.json").read_text()) == rec.recipe
    assert pc.fit(train, recipe=tmp_path / "recipe.json").recommend().equals(rec.recommend())
    assert pc.fit(train, trials=0).model == rec.model


def test_the_luck_of_one_period_is_not_learnt():
    rec = pc.fit(launches(is_steady=False), trials=0)
    assert reranked_row(rec)["status"] == "no clear gain"
    assert "trees" not in rec.model.label()


def test_a_failure_of_lightgbm_leaves_the_blend(monkeypatch):
    monkeypatch.setattr(lightgbm, "train", lambda *_: 1 / 0)
    rec = pc.fit(launches(is_steady=True), trials=0)
    assert "ZeroDivisionError" in reranked_row(rec)["status"]
    assert "trees" not in rec.model.label()
