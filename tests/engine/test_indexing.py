import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import penchant as pc
from benchmarks.synthetic import Shape, synthetic_log
from penchant import cli
from penchant.engine import indexing
from penchant.ranking import ivf
from penchant.ranking.lists import Lists
from tests.logs import random_log


@pytest.fixture(scope="module")
def data():
    log = synthetic_log(Shape(3_000, 6_000, 120_000, tail=0.7, head=50)).select("user_id", "item_id")
    ids = np.arange(1, 6_501)  # the last 500 have no rows, and so no vectors
    return pc.read(log, items={"item_id": ids, "price": ids % 100, "brand": [f"b{n % 7}" for n in ids]})


@pytest.fixture(scope="module")
def ann(data):
    return pc.fit(data, pc.models.ImplicitALS(factors=16), index="ann")


@pytest.fixture(scope="module")
def exact(ann):
    return ann.with_index("exact")


def recall(ours, truth):
    return truth.join(ours, [truth.columns[0], "item_id"]).height / truth.height


def test_it_reaches_the_recall_that_it_reports(ann, exact, data):
    measured = recall(ann.recommend(), exact.recommend())
    assert 0.95 <= measured < 1
    assert ann.index["recall"] == pytest.approx(measured, abs=0.015)
    items = data.to_frame()["item_id"].sample(2_000, seed=0).unique()
    assert recall(ann.similar(items), exact.similar(items)) > 0.93
    assert exact.index is None


def test_a_higher_target_finds_more(exact):
    assert recall(exact.with_index("ann", 0.995).recommend(), exact.recommend()) >= 0.995


def test_an_ordinary_query_needs_no_exact_search(ann, monkeypatch):
    monkeypatch.delattr(Lists, "add_best")
    assert ann.recommend(5).height == ann.similar(5).height == ann.recommend(history=[5, 6]).height == 10


@pytest.mark.parametrize(
    "options",
    [
        {"where": "price<50"},
        {"where": "price=1"},
        {"k": 200},
        {"max_per": {"brand": 2}},
        {"exclude": range(1, 900)},
    ],
)
def test_rules_hold_and_lists_stay_full(ann, exact, data, options):
    users = data.user_ids.head(300)
    ours, truth = (rec.recommend(users, columns="brand", **options) for rec in (ann, exact))
    assert ours.height == truth.height
    assert recall(ours, truth) > 0.9
    allowed = exact.recommend("nobody", **options | {"k": 10**6, "max_per": None})["item_id"]
    assert ours["item_id"].is_in(allowed.implode()).all()
    assert not ours.join(data.to_frame(), ["user_id", "item_id"]).height
    if "max_per" in options:
        assert ours.group_by("user_id", "brand").len()["len"].max() == 2


def test_saved_equals_loaded_and_batch_equals_single(ann, tmp_path):
    ann.save(tmp_path / "model")
    loaded = pc.load(tmp_path / "model")
    assert loaded.index == ann.index
    assert pickle.loads(pickle.dumps(ann)).recommend(5).equals(ann.recommend(5))
    singles = pl.concat([loaded.recommend(user) for user in range(1, 30)])
    assert singles["item_id"].equals(ann.recommend(range(1, 30))["item_id"])


def test_an_item_added_later_is_found(ann, data):
    star = data.to_frame()["item_id"].mode()[0]
    twin = data.to_frame().filter(item_id=star).with_columns(item_id=pl.lit(0))
    after = ann.update(twin)
    assert after.index == pytest.approx(ann.index, abs=0.02)
    assert after.similar(star, k=1)["item_id"].item() == 0
    assert 0 in after.recommend(history=[star])["item_id"]


@pytest.mark.parametrize("model", ["mf", pc.models.BayesianMF(iterations=20)])
@pytest.mark.parametrize("seed", range(3))
def test_recall_holds_after_many_new_items_with_their_own_biases(model, seed):
    log = synthetic_log(Shape(1_000, 4_000, 60_000, tail=0.7, head=50), seed)
    is_late = pl.col("item_id") % 4 == 0
    after = pc.fit(log.filter(~is_late), model, index="ann").update(log.filter(is_late))
    measured = recall(after.recommend(), after.with_index("exact").recommend())
    assert measured > 0.94
    assert after.index["recall"] == pytest.approx(measured, abs=0.025)


@pytest.mark.parametrize("solver", ["als", "sgd", "gd"])
def test_vectors_of_zeros_are_named(solver):
    with pytest.raises(pc.PenchantError, match="vectors are all 0"):
        pc.fit(random_log().with_columns(rating=3), pc.models.MatrixFactorization(solver=solver), index="ann")


def test_a_group_out_of_range_is_damage(ann, tmp_path):
    ranker = ann._artifact.ranker
    broken = replace(ranker, index=replace(ranker.index, members=ranker.index.members + 10**6))
    pc.Recommender(replace(ann._artifact, ranker=broken)).save(tmp_path / "model")
    with pytest.raises(pc.PenchantError, match="damaged"):
        pc.load(tmp_path / "model")


@pytest.mark.parametrize("model", ["mf", "bpr", "bayes-mf", pc.models.Blend(["ials", "bpr"]), None])
def test_other_factor_models_and_tiny_data(model):
    rec = pc.fit(random_log(), model, index="ann", recall=1)
    assert recall(rec.recommend(k=3), rec.with_index("exact").recommend(k=3)) > 0.9


def test_the_command_reports_its_recall_and_refuses_other_models(tmp_path, capsys):
    random_log().write_csv(log := tmp_path / "log.csv")
    for model, status, said in (("ials", 0, "of the exact top ten"), ("ease", 2, "needs a factor model")):
        assert (
            cli.run(["fit", str(log), "--model", model, "--index", "ann", "-o", str(tmp_path / "m")])
            == status
        )
        assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("ials", "lists and similar items"),
        (pc.models.Blend(["ials", "bpr"]), "lists and similar items"),
        (pc.models.Blend(["ials", "item-knn"]), "A factor model such as ials"),
    ],
)
def test_fit_suggests_an_index_for_a_large_catalogue_unless_one_is_named(model, said, monkeypatch):
    assert pc.fit(random_log(), model).index_advice is None
    monkeypatch.setattr(indexing, "MANY_ITEMS", 10)
    with pytest.warns(pc.PenchantWarning, match=said):
        pc.fit(random_log(), model)
    assert said in pc.fit(random_log(), model, index="exact").index_advice
    assert pc.fit(random_log(), "item-knn").index_advice is None


def test_the_command_suggests_it_too(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(indexing, "MANY_ITEMS", 10)
    random_log().write_csv(log := tmp_path / "log.csv")
    assert cli.run(["fit", str(log), "--model", "ials", "-o", str(tmp_path / "m")]) == 0
    assert "--index ann" in capsys.readouterr().err


def test_lists_stay_exact_where_that_is_quicker(exact, monkeypatch):
    monkeypatch.setattr(indexing, "MANY_ITEMS", 10)
    monkeypatch.setattr(ivf, "_SHORT_SCAN", 3_000)
    assert "already quick" in exact.index_advice
    rec = exact.with_index("ann")
    assert rec.index["similar_recall"] < rec.index["recall"] == 1
    assert rec.recommend().equals(exact.recommend())


def test_small_updates_measure_the_recall_again_only_once_they_add_up(ann, monkeypatch):
    measured, real = [], ivf.IVFIndex.calibrated
    monkeypatch.setattr(ivf.IVFIndex, "calibrated", lambda *given: measured.append(step) or real(*given))
    for step in range(4):
        ann = ann.update({"user_id": [1] * 5, "item_id": range(100 + 5 * step, 105 + 5 * step)})
    assert measured == [2, 2]


def test_a_few_new_items_that_beat_all_others_are_found_with_the_index_still_in_use():
    log = synthetic_log(Shape(3_000, 6_000, 600_000, tail=0.7, head=50)).drop("timestamp")
    before = pc.fit(log, pc.models.MatrixFactorization(factors=16, regularization=3), index="ann")
    after = before.update({"user_id": range(1, 41), "item_id": 10**6 + np.arange(40) % 2, "rating": [5] * 40})
    users, exact = after.users["user_id"][::5], after.with_index("exact")
    stars = exact.recommend(users).filter(pl.col("item_id") >= 10**6)
    assert stars.height > 100
    assert recall(after.recommend(users), stars) == 1
    assert after.index == before.index
    assert after.index["recall"] < 1


def test_many_new_items_join_the_groups(ann, monkeypatch):
    monkeypatch.setattr(indexing, "_MAX_UNINDEXED", 20)
    for count, left in ((20, 20), (1, 0)):
        new = ann.items["item_id"].max() + 1 + np.arange(count)
        ann = ann.update({"user_id": np.arange(count) + 1, "item_id": new})
        assert len(ann._ranker.index.unindexed(ann._ranker.searched_vectors()[0])) == left
