"""Stochastic steps of Bayesian personalised ranking: a liked item against a sampled other one."""

import math

import numpy as np

from penchant.kernels.gradients import dot
from penchant.kernels.jit import (
    Floats,
    Indices,
    Integer,
    Matrix,
    OutBytes,
    OutFloats,
    OutMatrix,
    Single,
    helper,
    kernel,
)
from penchant.kernels.simd import SIMD_WIDTH, load, prefetch, splat, store

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOOK_AHEAD = 3


@helper
def _draw(counter: Integer, low: int, high: int) -> Integer:
    """A number from `low` to `high` from a counter, by SplitMix64's mixing, so that no state is shared."""
    mixed = np.uint64(counter) * _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + np.int64((mixed >> np.uint64(32)) * np.uint64(high - low) >> np.uint64(32))


@helper
def _rival(
    counter: Integer,
    tries: int,
    low: int,
    high: int,
    is_liked: OutBytes,
    users: Matrix,
    user: Integer,
    items: Matrix,
    biases: Floats,
) -> tuple[int, Single]:
    """The best-scoring of `tries` items from `low` to `high` that the user does not like, and its score."""
    rival: Integer = -1
    best = np.float32(-np.inf)
    for attempt in range(tries):
        soon = _draw((counter + _LOOK_AHEAD) * tries + attempt, low, high)
        for lane in range(0, items.shape[1], SIMD_WIDTH):
            prefetch(items, soon, lane)
        item = _draw(counter * tries + attempt, low, high)
        score = dot(users, user, items, item) + biases[np.uint64(item)]
        if not is_liked[np.uint64(item)]:
            rival, best = item if score > best else rival, max(score, best)
    return rival, best


@helper
def _push(lead: Single) -> Single:
    """The slope of ln σ at `lead`."""
    return np.float32(1) / (np.float32(1) + math.exp(min(lead, np.float32(30))))


@kernel()
def descend_pairs(
    first: int,
    stop: int,
    first_liked: int,
    stop_liked: int,
    low: int,
    high: int,
    counter: int,
    pair_users: Indices,
    pair_items: Indices,
    weights: Floats,
    tries: int,
    rate: Single,
    keep: Single,
    move_items: bool,
    users: OutMatrix,
    items: OutMatrix,
    biases: OutFloats,
    is_liked: OutBytes,
) -> None:
    """One step for each liked pair from `first` to `stop`, against an item from `low` to `high`.

    The pairs from `first_liked` to `stop_liked` are the same users' likes among those items. Both ranges
    are sorted by user, so one cursor marks a user's likes in `is_liked`, which is otherwise all 0. Each
    vector that a step moves shrinks to `keep`.
    """
    marked = cursor = first_liked
    origin = 0
    for pair in range(first, stop):
        user, item = np.int64(pair_users[pair]), np.uint32(pair_items[pair])
        if pair == first or user != pair_users[pair - 1]:
            for other in range(marked, cursor):
                is_liked[pair_items[other]] = 0
            while cursor < stop_liked and pair_users[cursor] < user:
                cursor += 1
            marked = cursor
            origin = 0 if move_items else pair  # with the items still, a history alone decides its draws
            while cursor < stop_liked and pair_users[cursor] == user:
                is_liked[pair_items[cursor]] = 1
                cursor += 1
        soon = min(pair + _LOOK_AHEAD, stop - 1)
        for lane in range(0, users.shape[1], SIMD_WIDTH):
            prefetch(users, pair_users[soon], lane)
            prefetch(items, pair_items[soon], lane)
        rival, score = _rival(counter + pair - origin, tries, low, high, is_liked, users, user, items, biases)
        if rival < 0:
            continue
        step = rate * weights[pair] * _push(dot(users, user, items, item) + biases[item] - score)
        for lane in range(0, users.shape[1], SIMD_WIDTH):
            user_part, good, bad = load(users, user, lane), load(items, item, lane), load(items, rival, lane)
            store(users, user, lane, splat(keep) * user_part + splat(step) * (good - bad))
            if move_items:
                store(items, item, lane, splat(keep) * good + splat(step) * user_part)
                store(items, rival, lane, splat(keep) * bad - splat(step) * user_part)
        if move_items:
            biases[item], biases[rival] = keep * biases[item] + step, keep * biases[rival] - step
    for other in range(marked, cursor):
        is_liked[pair_items[other]] = 0
