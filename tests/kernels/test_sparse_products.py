import numpy as np

from penchant.scoring.sparse import SparseProducts
from tests.logs import sparse


def test_full_and_thin_rows_add_up_to_the_plain_product():
    rng = np.random.default_rng(0)
    left = rng.random((30, 40)) * (rng.random((30, 40)) < 0.1)
    right = rng.random((40, 203)) * (rng.random((40, 203)) < np.linspace(0, 0.8, 40)[:, None] ** 3)
    matrix = sparse(right)
    assert 5 < len(matrix.fullest_rows[1]) < 35
    products, expected = SparseProducts(sparse(left), np.arange(30, dtype=np.int32), matrix), left @ right
    np.testing.assert_allclose(products.pruned(203).to_scipy().toarray(), expected, rtol=1e-5)
    rows, columns = (indices.astype(np.int32).ravel() for indices in np.indices(expected.shape))
    np.testing.assert_allclose(np.nan_to_num(products.at(rows, columns)), expected.ravel(), rtol=1e-5)
