import numpy as np
import polars as pl
import pytest

import penchant as pc

STARS, HALF_STARS = [1, 2, 3, 4, 5], np.arange(1, 11) / 2


def rated(ratings):
    numbers = np.arange(len(ratings))
    columns = {"user": numbers // 23, "item": numbers % 23, "rating": np.array(ratings, float)}
    return pl.DataFrame(columns)


def threshold(ratings):
    return pc.read(rated(ratings)).scale.liked


@pytest.mark.parametrize(
    ("steps", "liked", "strays"),
    [
        (STARS, 3.8, [0, -1, -5, 6, 10]),
        (HALF_STARS, 3.8, [0, 5.5]),
        (range(11), 7, [-1, 11]),
        (range(1, 11), 7, [0, 15]),
        (np.arange(11) / 10, 0.7, [-1, 2]),
        (range(1, 101), 70, [0, 101]),
        (range(-10, 11), 4, [-20, 15]),
    ],
)
@pytest.mark.parametrize("rows", [200, 30_000])
def test_the_threshold_follows_the_scale_and_not_its_extreme_rows(steps, liked, strays, rows):
    steps = list(steps)
    whole = list(np.resize(steps, rows))
    logs = [
        whole,
        np.resize(steps[1:], rows),
        np.resize(steps[:-1], rows),
        *([*whole, one] for one in strays),
    ]
    assert [threshold(ratings) for ratings in logs] == [liked] * len(logs)


@pytest.mark.parametrize(
    ("ratings", "likes"),
    [
        ([4, 5, 4, 3, 2], {4, 5}),
        ([4, 5], {4, 5}),
        ([4, 4], {4}),
        ([0, 3, 3.5, 4], {4}),
        ([5, 6, 7, 8], {7, 8}),
        ([55, 69, 72, 90], {72, 90}),
        ([0, 1], {1}),
        ([1, 1], {1}),
        ([0] * 2_000 + [1], {1}),
        ([-1, 1], {1}),
        ([-6, 3, 4, 8], {4, 8}),
        ([1, 2, 3] * 50 + [5], {3, 5}),
        ([0, 1, 2, 3, 4] * 50, {3, 4}),
        ([*range(1, 8)] * 50, {6, 7}),
        ([-1, -1, *range(1, 11)] * 20, {7, 8, 9, 10}),
        ([*range(0, 1_001, 100)] * 20 + [0, 1_500], {700, 800, 900, 1_000, 1_500}),
    ],
)
def test_small_logs_and_other_scales_have_the_likes_that_their_raters_meant(ratings, likes):
    liked = threshold(ratings)
    assert {rating for rating in ratings if rating >= liked} == likes


def test_centred_ratings_are_liked_above_zero_in_each_part_of_a_split():
    stars = rated(np.random.default_rng(0).choice(STARS, 5_000, p=[0.05, 0.1, 0.25, 0.35, 0.25]))
    centred = stars.with_columns(pl.col("rating") - pl.col("rating").mean().over("user"))
    assert [part.scale.liked for part in (pc.read(centred), *pc.split.random(centred))] == [0, 0, 0]
    assert threshold([-2.25, 0.75, 1.75, -0.25]) == 0


def test_a_slider_around_zero_is_a_scale():
    assert threshold(np.random.default_rng(0).uniform(-10, 10, 5_000)) == 4


def test_minmax_keeps_the_same_likes():
    data = pc.prepare(rated([2, 3, 4, 5]), normalize="minmax")
    assert data.scale.is_liked(data.log.ratings).tolist() == [False, False, True, True]
