"""The models that read features, and the three cold starts."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant.models import ContentRegression, Hybrid, ImplicitALS
from tests.logs import all_scores, dense_scores, hit_rate, random_log, rmse

SHELVES = np.array(["tea", "garden", "toys", "books"])
ITEMS = pl.DataFrame({"item_id": range(200), "shelf": SHELVES[np.arange(200) % 4]})
USERS = pl.DataFrame({"user_id": range(301), "club": SHELVES[np.arange(301) % 4]})


def shop():
    """Users mostly take from their club's shelf. The last user and the last 40 items have no rows."""
    chance = np.where(np.arange(300)[:, None] % 4 == np.arange(160) % 4, 0.3, 0.01)
    user, item = np.nonzero(np.random.default_rng(0).random(chance.shape) < chance)
    return pl.DataFrame({"user_id": user, "item_id": item})


def rated_shop():
    user, item = np.nonzero(np.random.default_rng(0).random((300, 200)) < 0.15)
    return pl.DataFrame({"user_id": user, "item_id": item, "rating": np.where(user % 4 == item % 4, 5, 2)})


@pytest.mark.parametrize("strength", [0.1, 10])
def test_content_regression_is_each_users_ridge_regression(strength):
    rng, log = np.random.default_rng(0), random_log()
    x = np.column_stack([rng.random(30), rng.integers(1950, 2020, 30), np.arange(30) % 2 == 0, np.ones(30)])
    items = {"item_id": range(500, 530), "romance": x[:, 0], "year": x[:, 1], "kind": ["even", None] * 15}
    rec = pc.fit(pc.read(log, items=items), ContentRegression(regularization=strength))
    for (user,), own in log.group_by("user_id"):
        rows = x[own["item_id"] - 500]
        theta = np.linalg.solve(
            rows.T @ rows + strength * np.diag([1, 1, 1, 0]), rows.T @ own["rating"].to_numpy()
        )
        weights = dict(rec.weights(user).select("feature", "weight").iter_rows())
        np.testing.assert_allclose(
            [weights[name] for name in ("romance", "year", "kind=even")], theta[:3], atol=2e-3
        )
        predicted = rec.predict([(user, item) for item in range(500, 530)])["prediction"]
        np.testing.assert_allclose(predicted, (x @ theta).clip(1, 5), atol=1e-2)


def test_content_similarity_is_the_cosine_with_the_sum_of_liked_items():
    vectors, log = np.random.default_rng(0).normal(size=(30, 5)), random_log().select("user_id", "item_id")
    data = pc.read(log, items={"item_id": range(500, 530), "vector": vectors.tolist()})
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    profiles = data.matrix().toarray() @ units
    expected = (profiles / np.linalg.norm(profiles, axis=1, keepdims=True) @ units.T).clip(0)
    np.testing.assert_allclose(all_scores(pc.fit(data, "content")), expected, atol=1e-5)


def test_detail_and_rarity_tilt_the_cosine_of_lists_alone():
    tags = np.random.default_rng(0).random((40, 12)) < np.linspace(0.1, 0.7, 12)
    tags[:, 0] = True
    items = {"item_id": range(500, 540), "tags": [[f"t{n}" for n in np.flatnonzero(row)] for row in tags]}
    data = pc.read(random_log(30, 40).drop("rating"), items=pl.DataFrame(items))
    idf = np.log(41 / (1 + tags.sum(axis=0))) + 1
    units = tags * idf / np.linalg.norm(tags * idf, axis=1, keepdims=True)
    profiles = data.matrix().toarray() @ units
    tilt = np.outer(
        (tags.sum(axis=1) / tags.sum(axis=1).mean()) ** 0.3, idf * tags.sum() / (tags @ idf).sum()
    )
    expected = profiles / np.linalg.norm(profiles, axis=1, keepdims=True) @ (units * tilt).T
    rec = pc.fit(data, pc.models.ContentSimilarity(detail=0.3, rarity=1))
    np.testing.assert_allclose(all_scores(rec), expected, atol=1e-5)
    assert_frame_equal(rec.similar(500), pc.fit(data, "content").similar(500))


def test_hybrid_ends_where_its_objective_is_flat():
    model = Hybrid(
        factors=3,
        confidence=4,
        regularization=2,
        feature_penalty=3,
        content_weight=0,
        popularity_damping=0,
        iterations=300,
    )
    data = pc.read(shop(), items=ITEMS)
    rec, liked = pc.fit(data, model), data.matrix().toarray()[:, :160]
    users, items = (
        frame["vector"].to_numpy().astype(float) for frame in (rec.user_vectors(), rec.item_vectors())
    )
    features = np.column_stack([np.eye(4)[np.arange(200) % 4], np.ones(200)])
    warm = features[:160]
    priors = features @ np.linalg.solve(warm.T @ warm + 3 * np.eye(5), warm.T @ items[:160])
    gradient = ((1 + 4 * liked) * (users @ items[:160].T - liked)).T @ users + 2 * (items - priors)[:160]
    np.testing.assert_allclose(gradient, 0, atol=0.02)
    np.testing.assert_allclose(items[160:], priors[160:], atol=1e-3)


def test_hybrid_mixes_damped_factors_with_the_content_score():
    data = pc.read(shop(), items=ITEMS.head(160))
    rec = pc.fit(data, Hybrid(factors=8, content_weight=0.3, popularity_damping=0.5))
    lengths = np.linalg.norm(rec.item_vectors()["vector"].to_numpy(), axis=1)
    expected = dense_scores(rec) * (lengths / np.median(lengths)) ** -0.5 + 0.3 * all_scores(
        pc.fit(data, "content")
    )
    np.testing.assert_allclose(all_scores(rec), expected.clip(0), atol=1e-4)


def test_hybrid_learns_to_lean_on_tags_that_its_factors_cannot_hold():
    user, item = np.divmod(np.arange(3_000), 3)
    log = pl.DataFrame({"user_id": user, "item_id": user * 4 + item})
    data = pc.read(log, items={"item_id": range(4_000), "series": [f"s{n // 4}" for n in range(4_000)]})
    lists = pc.fit(data, Hybrid(factors=4)).recommend(k=1)
    assert (lists["item_id"] == lists["user_id"] * 4 + 3).all()


@pytest.mark.parametrize("model", ["content", Hybrid(factors=8)], ids=str)
def test_new_items_reach_the_right_users(model):
    rec = pc.fit(pc.read(shop(), items=ITEMS), model).update(items={"item_id": [1_000], "shelf": ["tea"]})
    lists = rec.recommend(range(300), k=10, only=[*range(160, 200), 1_000])
    assert set(lists["source"]) == {rec.model.name}
    assert (lists["user_id"] % 4 == lists["item_id"] % 4).mean() > 0.97
    assert (rec.audience(1_000, k=50)["user_id"] % 4 == 0).all()
    assert (rec.similar(161, k=20)["item_id"] % 4 == 1).all()


@pytest.mark.parametrize(
    ("model", "log"), [(Hybrid(factors=8), shop()), ("bayes-mf", rated_shop())], ids=["hybrid", "bayes-mf"]
)
def test_a_new_user_is_served_from_attributes_alone(model, log, tmp_path):
    pc.fit(pc.read(log, items=ITEMS, users=USERS), model).save(tmp_path / "m")
    rec = pc.load(tmp_path / "m")
    assert (rec.recommend(features={"club": "Toys"})["item_id"] % 4 == 2).all()
    assert (rec.recommend(300)["item_id"] % 4 == 0).all()
    assert (rec.update(users={"user_id": [900], "club": ["books"]}).recommend(900)["item_id"] % 4 == 3).all()
    with pytest.raises(pc.PenchantError, match="club"):
        rec.recommend(features={"clubb": "toys"})


def test_a_model_that_reads_no_user_features_says_so():
    with pytest.raises(pc.PenchantError, match="hybrid"):
        pc.fit(pc.read(shop(), users=USERS), "ials").recommend(features={"club": "toys"})


def test_side_features_predict_the_ratings_of_unrated_items():
    log = rated_shop()
    train, cold = log.filter(pl.col("item_id") < 160), log.filter(pl.col("item_id") >= 160)
    assert rmse(pc.fit(pc.read(train, items=ITEMS), "bayes-mf"), cold) < 0.5 * rmse(
        pc.fit(train, "bayes-mf"), cold
    )


def test_features_of_pure_noise_do_no_harm():
    log, noise = shop(), np.random.default_rng(1).integers(30, size=200)
    train, test = log.filter(np.arange(log.height) % 5 > 0), log.gather_every(5)
    noisy = pc.read(train, items={"item_id": range(160), "noise": [f"n{n}" for n in noise[:160]]})
    assert hit_rate(pc.fit(noisy, Hybrid(factors=4)), test) > 0.9 * hit_rate(
        pc.fit(train, ImplicitALS(factors=4)), test
    )


def test_a_catalogue_with_no_log_answers_baskets_and_then_learns(tmp_path):
    pc.fit(pc.read(items=ITEMS)).save(tmp_path / "m")
    rec = pc.load(tmp_path / "m")
    assert rec.recommend(history=[1, 5], k=3)["item_id"].to_list() == [9, 13, 17]
    assert rec.similar(2, k=2)["item_id"].to_list() == [6, 10]
    assert rec.similar(features={"shelf": "books"}, k=2)["item_id"].to_list() == [3, 7]
    assert rec.recommend("stranger", k=3).height == 3
    assert {item % 4 for item in rec.starters(4)["item_id"]} == {0, 1, 2, 3}
    assert_frame_equal(
        rec.update(shop()).recommend(), pc.fit(pc.read(shop(), items=ITEMS), "content").recommend()
    )
    with pytest.raises(pc.PenchantError, match="needs a log"):
        pc.fit(pc.read(items=ITEMS), "ials")


def test_a_content_model_without_features_says_what_to_give():
    with pytest.raises(pc.PenchantError, match="--items"):
        pc.fit(shop(), "content")


def test_starters_reach_every_taste():
    assert {item % 4 for item in pc.fit(shop()).starters(4)["item_id"]} == {0, 1, 2, 3}


def test_a_column_for_filtering_changes_no_score():
    with_stock = pc.read(shop(), items=ITEMS.with_columns(stock=pl.col("item_id") % 7))
    assert_frame_equal(
        pc.fit(with_stock, "content").recommend(), pc.fit(pc.read(shop(), items=ITEMS), "content").recommend()
    )


@pytest.mark.parametrize("name", ["ials", "hybrid", "bpr", "mf", "bayes-mf"])
def test_a_warm_start_carries_the_earlier_vectors_on(name):
    log, model = rated_shop(), pc.models.named(name)
    earlier = pc.fit(log.filter(pl.col("user_id") > 10), model(factors=4))

    def distance(**start):
        vectors = (
            pc.fit(log, model(factors=4, iterations=1), seed=1, **start).item_vectors()["vector"].to_numpy()
        )
        before = earlier.item_vectors()["vector"].to_numpy()
        return np.linalg.norm(vectors @ vectors.T - before @ before.T)

    assert distance(start=earlier) < 0.6 * distance()


def test_a_warm_start_needs_a_model_of_its_own_kind():
    with pytest.raises(pc.PenchantError, match="of its own kind"):
        pc.fit(shop(), "bpr", start=pc.fit(shop(), "ials"))
