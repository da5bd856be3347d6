"""The squared error of a biased factor model: its full gradient, and stochastic steps on it.

Factor matrices are padded, and `ratings` are already less the global mean.
"""

import numpy as np

from penchant.kernels.jit import (
    Floats,
    Indices,
    Integer,
    Longs,
    Matrix,
    OutFloats,
    OutMatrix,
    Single,
    helper,
    kernel,
)
from penchant.kernels.lanes import LANES, load, prefetch, splat, store, total

_LOOK_AHEAD = 4


@helper
def dot(left: Matrix, left_row: Integer, right: Matrix, right_row: Integer) -> Single:
    products = splat(0)
    for lane in range(0, left.shape[1], LANES):
        products = products + load(left, left_row, lane) * load(right, right_row, lane)
    return total(products)


@kernel()
def error_gradient(
    first_row: int,
    stop_row: int,
    row_start: Longs,
    columns: Indices,
    ratings: Floats,
    factors: Matrix,
    biases: Floats,
    other_factors: Matrix,
    other_biases: Floats,
    factor_gradient: OutMatrix,
    bias_gradient: OutFloats,
) -> float:
    """Add the gradient of ½ Σ error² for some rows' own factors and biases; return that sum.

    Gradients with no rows are skipped, which leaves only the sum.
    """
    squares = 0.0
    for row in range(first_row, stop_row):
        for entry in range(row_start[row], row_start[row + 1]):
            column = columns[entry]
            error = biases[row] + other_biases[column] - ratings[entry]
            error += dot(factors, row, other_factors, column)
            squares += error * error
            if len(bias_gradient):
                bias_gradient[row] += error
                for lane in range(0, factors.shape[1], LANES):
                    slope = splat(error) * load(other_factors, column, lane)
                    store(factor_gradient, row, lane, load(factor_gradient, row, lane) + slope)
    return squares / 2


@kernel()
def descend_ratings(
    first: int,
    stop: int,
    users: Indices,
    items: Indices,
    ratings: Floats,
    user_shares: Matrix,
    item_shares: Matrix,
    rate: Single,
    bias_rate: Single,
    user_factors: OutMatrix,
    user_biases: OutFloats,
    item_factors: OutMatrix,
    item_biases: OutFloats,
) -> None:
    """One gradient step for each rating from `first` to `stop`.

    A row of `shares` is one rating's part of that user's or item's penalty, on the factors and on the
    bias. It is applied by dividing, which cannot overshoot however large the penalty is.
    """
    one = np.float32(1)
    for entry in range(first, stop):
        user, item = np.uint32(users[entry]), np.uint32(items[entry])
        soon = min(entry + _LOOK_AHEAD, stop - 1)
        error = ratings[entry] - user_biases[user] - item_biases[item]
        error -= dot(user_factors, user, item_factors, item)
        step = bias_rate * error
        user_biases[user] = (user_biases[user] + step) / (one + bias_rate * user_shares[user, 1])
        item_biases[item] = (item_biases[item] + step) / (one + bias_rate * item_shares[item, 1])
        stride = splat(rate * error)
        user_keep = splat(one / (one + rate * user_shares[user, 0]))
        item_keep = splat(one / (one + rate * item_shares[item, 0]))
        for lane in range(0, user_factors.shape[1], LANES):
            taste, traits = load(user_factors, user, lane), load(item_factors, item, lane)
            store(user_factors, user, lane, (taste + stride * traits) * user_keep)
            store(item_factors, item, lane, (traits + stride * taste) * item_keep)
            prefetch(user_factors, users[soon], lane)
            prefetch(item_factors, items[soon], lane)
