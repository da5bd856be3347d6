import numpy as np

import penchant as pc
from penchant.kernels.gradients import descend_ratings
from penchant.kernels.simd import padded
from penchant.models.factors.solvers import Penalty, Problem, Side
from tests.logs import random_log


def random_side(rng, count, width):
    return Side(padded(rng.normal(0, 0.5, (count, width))), rng.normal(0, 0.5, count).astype(np.float32))


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    ratings = pc.read(random_log(8, 6, 0.6)).histories.events
    penalty = Penalty(strength=0.7, frequency_scaling=0.0, typical_count=1.0, damping=2.0)
    users, items = random_side(rng, len(ratings), 3), random_side(rng, ratings.n_columns, 3)
    loss, *gradients = Problem(ratings, 3, True, penalty, penalty).loss_and_gradient(users, items)

    point = [part.astype(float) for side in (users, items) for part in (side.factors, side.biases)]

    def objective():
        theta, user_biases, x, item_biases = point
        errors = (theta @ x.T + user_biases[:, None] + item_biases)[
            ratings.entry_rows(), ratings.columns
        ] - ratings.values
        return (
            errors @ errors
            + 0.7 * ((theta**2).sum() + (x**2).sum())
            + 2 * (user_biases @ user_biases + item_biases @ item_biases)
        ) / 2

    np.testing.assert_allclose(loss, objective(), rtol=1e-5)
    for part, gradient in zip(
        point, [part for side in gradients for part in (side.factors, side.biases)], strict=True
    ):
        for index in np.ndindex(part.shape):
            part[index] += 1e-5
            above = objective()
            part[index] -= 2e-5
            np.testing.assert_allclose(gradient[index], (above - objective()) / 2e-5, rtol=1e-3, atol=1e-4)
            part[index] += 1e-5


def test_stochastic_steps_equal_a_plain_loop():
    rng = np.random.default_rng(0)
    users, items = rng.integers(0, 5, 60, dtype=np.int32), rng.integers(0, 7, 60, dtype=np.int32)
    ratings = rng.normal(size=60).astype(np.float32)
    user_shares, item_shares = rng.random((5, 2), np.float32), rng.random((7, 2), np.float32)
    fast = [part for count in (5, 7) for part in vars(random_side(rng, count, 20)).values()]
    theta, user_biases, x, item_biases = slow = [part.astype(float) for part in fast]
    keeps = [1 / (1 + np.float32([0.05, 0.02]) * shares) for shares in (user_shares, item_shares)]
    descend_ratings(0, 60, users, items, ratings, *keeps, 0.05, 0.02, np.inf, *fast)
    for user, item, rating in zip(users, items, ratings, strict=True):
        error = rating - user_biases[user] - item_biases[item] - theta[user] @ x[item]
        user_biases[user] = (user_biases[user] + 0.02 * error) / (1 + 0.02 * user_shares[user, 1])
        item_biases[item] = (item_biases[item] + 0.02 * error) / (1 + 0.02 * item_shares[item, 1])
        theta[user], x[item] = (
            (theta[user] + 0.05 * error * x[item]) / (1 + 0.05 * user_shares[user, 0]),
            (x[item] + 0.05 * error * theta[user]) / (1 + 0.05 * item_shares[item, 0]),
        )
    for one, other in zip(fast, slow, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)
