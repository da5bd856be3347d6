import numpy as np
import pytest

import penchant as pc
from penchant.models import GraphFilter
from penchant.models.spectral import Gram
from tests.logs import all_scores, random_log, sparse

DATA = pc.read(random_log(90, 40).select("user_id", "item_id"))
LIKES = DATA.matrix().toarray().astype(float)
DEGREES = LIKES.sum(axis=0)
GRAPH = LIKES / np.sqrt(np.outer(LIKES.sum(axis=1), DEGREES))
VALUES, VECTORS = np.linalg.eigh(GRAPH.T @ GRAPH)


def test_with_no_sharpening_it_is_gf_cf():
    smooth = VECTORS[:, -4:] @ VECTORS[:, -4:].T
    expected = (LIKES * DEGREES**-0.5) @ (GRAPH.T @ GRAPH + 0.3 * smooth) * DEGREES**0.5
    rec = pc.fit(DATA, GraphFilter(sharpening=0, popularity=0.5, low_pass=0.3, factors=4))
    np.testing.assert_allclose(all_scores(rec), expected.clip(0), atol=1e-3)


def test_a_high_order_follows_the_transfer_function():
    exact = (VECTORS * (VALUES * 6 / (1 + 5 * VALUES))) @ VECTORS.T
    rec = pc.fit(DATA, GraphFilter(sharpening=5, order=14, popularity=0.2, low_pass=0))
    np.testing.assert_allclose(
        all_scores(rec), ((LIKES * DEGREES**-0.2) @ exact * DEGREES**0.2).clip(0), atol=1e-3
    )


def test_leading_eigenvectors_equal_a_dense_solvers():
    rng = np.random.default_rng(0)
    matrix = (
        rng.random((900, 400)) < 0.05 + 0.3 * (rng.integers(12, size=(900, 1)) == rng.integers(12, size=400))
    ) / 10
    vectors, values = Gram(sparse(matrix)).leading(12, rng, rounds=3)
    exact_values, exact_vectors = np.linalg.eigh(matrix.T @ matrix)
    assert values == pytest.approx(exact_values[:-13:-1], rel=1e-3)
    assert np.linalg.svd(vectors.T @ exact_vectors[:, -12:], compute_uv=False).min() > 0.999


def test_an_audience_of_many_equals_each_users_own_score():
    rec = pc.fit(DATA, GraphFilter(factors=3))
    audience = rec.audience(505, k=90, repeats="allow").filter(source="graph")
    np.testing.assert_allclose(
        audience["score"], all_scores(rec)[DATA.log.user_ids.index(audience["user_id"]), 5], atol=1e-5
    )
