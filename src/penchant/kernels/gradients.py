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
from penchant.kernels.simd import SIMD_WIDTH, load, prefetch, splat, store, total

_LOOK_AHEAD = np.uint64(4)


@helper
def dot(left: Matrix, left_row: Integer, right: Matrix, right_row: Integer) -> Single:
    products = splat(0)
    for lane in range(0, left.shape[1], SIMD_WIDTH):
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

    Gradients with no rows are skipped, which leaves only the sum. Four ratings share each pass over the
    row's factors, and a short last group repeats its last rating with no effect.
    """
    squares = 0.0
    for row in range(first_row, stop_row):
        bias, last = biases[row], row_start[row + 1] - 1
        for entry in range(row_start[row], last + 1, 4):
            j0, j1 = np.uint64(entry), np.uint64(min(entry + 1, last))
            j2, j3 = np.uint64(min(entry + 2, last)), np.uint64(min(entry + 3, last))
            y0, y1, y2, y3 = (
                np.uint32(columns[j0]),
                np.uint32(columns[j1]),
                np.uint32(columns[j2]),
                np.uint32(columns[j3]),
            )
            dot0 = dot1 = dot2 = dot3 = splat(0)
            for lane in range(0, factors.shape[1], SIMD_WIDTH):
                own = load(factors, row, lane)
                dot0 = dot0 + own * load(other_factors, y0, lane)
                dot1 = dot1 + own * load(other_factors, y1, lane)
                dot2 = dot2 + own * load(other_factors, y2, lane)
                dot3 = dot3 + own * load(other_factors, y3, lane)
            e0 = bias + other_biases[y0] - ratings[j0] + total(dot0)
            e1 = (bias + other_biases[y1] - ratings[j1] + total(dot1)) * np.float32(j1 > j0)
            e2 = (bias + other_biases[y2] - ratings[j2] + total(dot2)) * np.float32(j2 > j1)
            e3 = (bias + other_biases[y3] - ratings[j3] + total(dot3)) * np.float32(j3 > j2)
            squares += (e0 * e0 + e1 * e1) + (e2 * e2 + e3 * e3)
            if len(bias_gradient):
                bias_gradient[row] += (e0 + e1) + (e2 + e3)
                for lane in range(0, factors.shape[1], SIMD_WIDTH):
                    slope = splat(e0) * load(other_factors, y0, lane) + splat(e1) * load(
                        other_factors, y1, lane
                    )
                    slope = slope + splat(e2) * load(other_factors, y2, lane)
                    slope = slope + splat(e3) * load(other_factors, y3, lane)
                    store(factor_gradient, row, lane, load(factor_gradient, row, lane) + slope)
    return squares / 2


@kernel()
def subtract_biases(
    first: int, stop: int, columns: Indices, ratings: Floats, biases: Floats, rest: OutFloats
) -> None:
    for entry in range(np.uint64(first), np.uint64(stop)):
        rest[entry] = ratings[entry] - biases[np.uint32(columns[entry])]


@kernel()
def descend_ratings(
    first: int,
    stop: int,
    users: Indices,
    items: Indices,
    ratings: Floats,
    user_keeps: Matrix,
    item_keeps: Matrix,
    rate: Single,
    bias_rate: Single,
    longest: Single,
    user_factors: OutMatrix,
    user_biases: OutFloats,
    item_factors: OutMatrix,
    item_biases: OutFloats,
) -> None:
    """One gradient step for each rating from `first` to `stop`.

    A row of `keeps` is what one rating's part of that user's or item's penalty leaves of the factors, and
    of the bias. As 1 / (1 + rate × that part), it cannot overshoot however large the penalty is.
    A vector moves by at most `longest` times the other, so that one outlier cannot start a runaway.
    """
    last = np.uint64(stop - 1)
    for entry in range(np.uint64(first), np.uint64(stop)):
        user, item = np.uint32(users[entry]), np.uint32(items[entry])
        soon = min(entry + _LOOK_AHEAD, last)
        next_user, next_item = np.uint32(users[soon]), np.uint32(items[soon])
        user_bias, item_bias = user_biases[user], item_biases[item]
        error = ratings[entry] - user_bias - item_bias - dot(user_factors, user, item_factors, item)
        user_biases[user] = (user_bias + bias_rate * error) * user_keeps[user, 1]
        item_biases[item] = (item_bias + bias_rate * error) * item_keeps[item, 1]
        stride, user_keep, item_keep = (
            splat(min(max(rate * error, -longest), longest)),
            splat(user_keeps[user, 0]),
            splat(item_keeps[item, 0]),
        )
        for lane in range(0, user_factors.shape[1], SIMD_WIDTH):
            user_part, item_part = load(user_factors, user, lane), load(item_factors, item, lane)
            store(user_factors, user, lane, (user_part + stride * item_part) * user_keep)
            store(item_factors, item, lane, (item_part + stride * user_part) * item_keep)
            prefetch(user_factors, next_user, lane)
            prefetch(item_factors, next_item, lane)
