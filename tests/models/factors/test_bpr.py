import numpy as np
import pytest

import penchant as pc
from penchant.kernels.bpr import descend_pairs
from penchant.kernels.simd import padded
from penchant.models.factors.bpr import _Grid
from tests.logs import random_log, sparse


def test_a_step_follows_the_gradient_and_never_takes_a_liked_item_as_the_other():
    rng = np.random.default_rng(0)
    users, items, biases = (
        padded(rng.normal(size=(1, 20))),
        padded(rng.normal(size=(3, 20)) / 4),
        rng.normal(size=3).astype(np.float32),
    )
    taste, x, b = users[0].astype(float), items.astype(float), biases.astype(float)
    pairs = (np.zeros(2, np.int32), np.array([0, 2], np.int32), np.array([1, 0.5], np.float32))
    descend_pairs(
        0,
        2,
        0,
        2,
        0,
        3,
        7,
        *pairs,
        200,
        0.1,
        0.9,
        True,
        users,
        items,
        biases,
        is_liked := np.zeros(3, np.uint8),
    )
    for item, weight in ((0, 1), (2, 0.5)):  # item 1 is the only one that the user does not like
        step = 0.1 * weight / (1 + np.exp(taste @ (x[item] - x[1]) + b[item] - b[1]))
        taste, x[item], x[1] = (
            0.9 * taste + step * (x[item] - x[1]),
            0.9 * x[item] + step * taste,
            0.9 * x[1] - step * taste,
        )
        b[item], b[1] = 0.9 * b[item] + step, 0.9 * b[1] - step
    for fast, slow in ((users[0], taste), (items, x), (biases, b), (is_liked, 0)):
        np.testing.assert_allclose(fast, slow, atol=1e-5)


def test_cells_that_run_together_share_no_vector_and_an_epoch_visits_each_pair_once():
    rng = np.random.default_rng(0)
    grid = _Grid.of(sparse(rng.random((2_000, 1_000)) < 0.4), rng)
    users, items, _ = grid.pairs
    visits = np.zeros(len(users), int)
    for cells in grid.schedule(rng):
        assert len(cells) == 4
        touched = [
            (set(users[first:stop]), set(items[first:stop]) | set(range(low, high)))
            for first, stop, _, _, low, high, _ in cells
        ]
        for side in zip(*touched, strict=True):
            assert sum(map(len, side)) == len(set().union(*side))
        for first, stop, first_liked, stop_liked, low, high, _ in cells:
            visits[first:stop] += 1
            assert np.all((low <= items[first_liked:stop_liked]) & (items[first_liked:stop_liked] < high))
    assert (visits == 1).all()


def test_divergence_is_an_error():
    with pytest.raises(pc.PenchantError, match="diverged"):
        pc.fit(random_log(), pc.models.BPR(learning_rate=1e30, regularization=0))
