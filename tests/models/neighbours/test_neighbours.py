"""Item and user neighbours, RP3Beta and EASE against their formulas on dense matrices."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penchant as pc
from penchant.models import EASE, ItemKNN, RP3Beta, UserKNN
from penchant.scoring.sparse import SparseProducts
from tests.logs import all_scores, dense_scores, random_log, sparse

LOG = random_log().with_columns(
    pl.col("rating") + np.random.default_rng(0).uniform(-0.1, 0.1, random_log().height)
)
RATED = pc.read(LOG)
EVENTS = pc.read(LOG.rename({"rating": "weight"}))
WEIGHTS = EVENTS.matrix().toarray().astype(float)
SEEN = WEIGHTS > 0


def pruned(weights, k, by=np.asarray):
    weights = np.where(np.eye(len(weights)), 0, weights)
    kth = np.sort(by(weights), axis=1)[:, -min(k, len(weights)), None]
    return np.where((by(weights) >= kth) & (by(weights) > 0), weights, 0)


def similarities(rows, kind, shrinkage):
    if kind == "bm25":
        counts, lengths = (rows > 0).sum(axis=0), (rows > 0).sum(axis=1, keepdims=True)
        rows = (
            np.log(1 + (len(rows) - counts + 0.5) / (counts + 0.5))
            * rows
            * 2.2
            / (rows + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
        )
    dots, squares = rows @ rows.T, (rows**2).sum(axis=1)
    if kind == "jaccard":
        return dots / (squares[:, None] + squares - dots + shrinkage)
    if kind != "pearson":
        return dots / (np.sqrt(np.outer(squares, squares)) + shrinkage)
    result = np.zeros_like(dots)
    for a, b in np.ndindex(dots.shape):
        both = (rows[a] != 0) & (rows[b] != 0)
        if both.sum() > 1:
            cosine = dots[a, b] / np.linalg.norm(rows[a, both]) / np.linalg.norm(rows[b, both])
            result[a, b] = cosine * (both.sum() - 1) / (both.sum() - 1 + shrinkage)
    return result


def assert_scores(rec, expected, tolerance=1e-4):
    np.testing.assert_allclose(all_scores(rec), expected.clip(0), atol=tolerance * expected.max())


@pytest.mark.parametrize("kind", ["cosine", "jaccard", "bm25"])
def test_neighbour_scores(kind):
    options = {"similarity": kind, "neighbors": 6, "shrinkage": 2, "weighting": "linear"}
    nearest, lift = pruned(similarities(WEIGHTS.T, kind, 2), 6), SEEN.sum(axis=0) ** 0.3
    rec = pc.fit(EVENTS, ItemKNN(popularity=0.3, **options))
    assert_scores(rec, (WEIGHTS / lift) @ nearest.T * lift)
    np.testing.assert_allclose(rec.similar(500, k=6)["score"], np.sort(nearest[0])[:-7:-1], rtol=1e-5)
    assert_scores(pc.fit(EVENTS, UserKNN(**options)), pruned(similarities(WEIGHTS, kind, 2), 6) @ WEIGHTS)


@pytest.mark.parametrize("model", [ItemKNN, UserKNN])
def test_pearson_predictions(model):
    baseline = dense_scores(pc.fit(RATED, "bias"))
    turn = np.transpose if model is ItemKNN else np.asarray
    residuals = turn((WEIGHTS - baseline) * SEEN)
    nearest = pruned(similarities(residuals, "pearson", 5), 8)
    expected = baseline + turn(nearest @ residuals / (nearest @ turn(SEEN) + 3 * nearest[nearest > 0].mean()))
    pairs = RATED.user_ids.to_frame().join(
        RATED.item_ids.to_frame(), how="cross", maintain_order="left_right"
    )
    predicted = pc.fit(RATED, model(similarity="pearson", neighbors=8, shrinkage=5)).predict(pairs)
    np.testing.assert_allclose(
        predicted["prediction"], expected.clip(RATED.scale.low, RATED.scale.high).ravel(), atol=1e-3
    )


def test_rp3beta_scores():
    steps = [(matrix / matrix.sum(axis=1, keepdims=True)) ** 0.8 for matrix in (WEIGHTS.T, WEIGHTS)]
    weights = pruned(steps[0] @ steps[1] / WEIGHTS.sum(axis=0) ** 0.3, 7)
    assert_scores(
        pc.fit(EVENTS, RP3Beta(alpha=0.8, beta=0.3, neighbors=7, weighting="linear")), WEIGHTS @ weights
    )


@pytest.mark.parametrize(("damping", "penalty", "neighbors"), [(0, 0, None), (0.5, 0.3, None), (0.5, 0.3, 5)])
def test_ease_is_a_ridge_regression_for_each_item(monkeypatch, damping, penalty, neighbors):
    monkeypatch.setattr("penchant.models.neighbours.ease._ROWS_PER_CHUNK", 7)
    counts, size = SEEN.sum(axis=1), SEEN.shape[1]
    gram = (SEEN.T * (counts / counts.mean()) ** -damping) @ SEEN
    weights = np.zeros((size, size))
    for item, others in enumerate(~np.eye(size, dtype=bool)):
        ridge = gram + np.diag(4 + penalty * gram.diagonal())
        weights[others, item] = np.linalg.solve(ridge[others][:, others], gram[others, item])
    model = EASE(regularization=4, user_damping=damping, popularity_penalty=penalty, neighbors=neighbors)
    assert_scores(pc.fit(EVENTS, model), SEEN @ pruned(weights, neighbors or size, by=np.abs))


def test_ease_refuses_what_will_not_fit_and_names_alternatives():
    with pytest.raises(pc.PenchantError, match=r"needs about 4\.\d TB of memory.*graph, rp3beta or ials"):
        pc.fit({"user": np.arange(10**6) % 1_000, "item": np.arange(10**6)}, "ease")


@given(st.integers(0, 10**6), st.sampled_from([5, 40, 900]), st.integers(1, 9), st.booleans())
def test_the_pruned_product_equals_the_dense_one(seed, width, k, binary):
    rng = np.random.default_rng(seed)
    left = rng.integers(-1, 4, (70, 12)) * (rng.random((70, 12)) < 0.4)
    right = (1 if binary else rng.integers(-1, 4, (12, width))) * (
        rng.random((12, width)) < min(9 / width, 0.5)
    )
    product = left @ right
    scores = SparseProducts(sparse(left), np.arange(70, dtype=np.int32), sparse(right))
    best = scores.pruned(k)
    for row, (start, stop) in enumerate(zip(best.row_start, best.row_start[1:], strict=False)):
        order = np.argsort(-product[row], kind="stable")[:k]
        assert best.columns[start:stop].tolist() == order[product[row, order] > 0].tolist()
    rows, columns = rng.integers(70, size=200, dtype=np.int32), rng.integers(width, size=200, dtype=np.int32)
    np.testing.assert_array_equal(np.nan_to_num(scores.at(rows, columns)), product[rows, columns].clip(0))


def test_a_user_with_one_obscure_item_gets_a_full_list_from_the_fallback():
    log = pl.concat(
        [LOG.select("user_id", "item_id"), pl.DataFrame({"user_id": [1, 2, 2], "item_id": [9, 9, 8]})]
    )
    for model in (ItemKNN(), RP3Beta(), EASE()):
        lists = pc.fit(log, model).recommend(1, k=4)
        assert (lists["item_id"][0], lists["source"].to_list()) == (
            8,
            [model.name, *["fallback:popular"] * 3],
        )
