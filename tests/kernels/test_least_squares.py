import mmap

import numpy as np
import pytest
import scipy.sparse

from penchant.data.sparse import SparseRows
from penchant.kernels.simd import padded
from penchant.models.factors import alternating
from penchant.models.factors.alternating import Terms


def solved(rows, fixed, terms, penalties, diagonal, start, steps):
    solutions = padded(start)
    spread = np.square(fixed).mean(axis=0)
    alternating.solve(
        rows,
        padded(fixed),
        solutions,
        terms,
        penalties,
        diagonal=diagonal,
        spread=spread,
        penalised=len(diagonal),
        steps=steps,
    )
    assert not solutions[:, len(diagonal) :].any()
    return solutions[:, : len(diagonal)]


@pytest.mark.parametrize("width", [1, 7, 16, 50])
@pytest.mark.parametrize(
    "terms", [Terms(weight=1, target_slope=1), Terms(0, 3, 1, 3)], ids=["explicit", "implicit"]
)
def test_steps_descend_to_the_direct_solution(width, terms):
    rng = np.random.default_rng(width)
    values = rng.uniform(1, 5, (40, 60)) * (rng.random((40, 60)) < np.linspace(0, 0.9, 40)[:, None])
    rows = SparseRows.from_scipy(scipy.sparse.csr_array(values))
    fixed, start = rng.normal(size=(60, width)), rng.normal(size=(40, width))
    penalties, diagonal = rng.uniform(0.5, 2, 40).astype(np.float32), rng.uniform(0, 3, width)
    weights = (terms.weight + terms.weight_slope * values) * (values > 0)
    systems = np.einsum("rj,ja,jb->rab", weights, fixed, fixed) + (diagonal + penalties[:, None])[
        :, None
    ] * np.eye(width)
    direct = np.linalg.solve(
        systems, (((terms.target + terms.target_slope * values) * (values > 0)) @ fixed)[..., None]
    )[..., 0]

    results = [
        solved(rows, fixed, terms, penalties, diagonal, start, steps)
        for steps in (1, 2, alternating.exact_steps(width))
    ]
    gaps = [
        np.einsum("ra,rab,rb->r", result - direct, systems, result - direct) for result in (start, *results)
    ]
    assert (np.diff(gaps, axis=0) < 1e-6).all()
    np.testing.assert_allclose(results[-1], direct, atol=2e-3)


def test_offsets_past_2_to_the_31(tmp_path):
    first, arrays = 2**31 + 5, []
    for name, entries in (("columns", np.array([0, 1], np.int32)), ("values", np.array([2, 3], np.float32))):
        with (tmp_path / name).open("w+b") as file:  # a hole, which takes no disk and no memory
            file.seek(4 * first)
            file.write(entries.tobytes())
            file.flush()
            arrays.append(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), entries.dtype))
    rows = SparseRows(np.array([first, first + 2]), *arrays, 2)
    result = solved(
        rows,
        np.eye(2),
        Terms(weight=1, target_slope=1),
        np.ones(1, np.float32),
        np.zeros(2),
        np.zeros((1, 2)),
        5,
    )
    np.testing.assert_allclose(result, [[1, 1.5]], rtol=1e-5)


def test_aligning_axes_changes_no_product():
    rng = np.random.default_rng(0)
    fixed, other = (
        padded(rng.normal(size=(9_000, 5)) @ rng.normal(size=(5, 5))),
        padded(rng.normal(size=(30, 5))),
    )
    before = fixed @ other.T
    sizes = alternating.align_axes(fixed, other, 5)
    np.testing.assert_allclose(fixed @ other.T, before, atol=1e-4)
    np.testing.assert_allclose((fixed.T @ fixed)[:5, :5], np.diag(sizes), atol=1e-5 * sizes[0])
