import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import penchant as pc
from penchant.evaluation import metrics

ODD, RELEVANT = list(range(1, 20, 2)), {2, 3, 5, 8, 11, 15}


def near(value):
    return pytest.approx(value, abs=5e-5)


@pytest.mark.parametrize(
    ("relevant", "k", "expected"),
    [
        (RELEVANT, 5, (0.4, 0.3333, 0.3636)),
        (RELEVANT, 10, (0.4, 0.6667, 0.5)),
        (RELEVANT | {20}, 5, (0.4, 0.2857, 0.3333)),
    ],
)
def test_precision_recall_and_f1(relevant, k, expected):
    assert [metric(ODD, relevant, k=k) for metric in (metrics.precision, metrics.recall, metrics.f1)] == near(
        expected
    )


@pytest.mark.parametrize(
    ("grades", "expected"),
    [
        ([3, 2, 0, 1, 4, 0, 2, 3, 1, 0], (0.3881, 0.5962, 0.7151)),
        ([3, 2, 5, 0, 1, 4, 2, 0, 3, 1], (0.5548, 0.5147, 0.6723)),
    ],
)
def test_graded_ndcg(grades, expected):
    assert [pc.metrics.ndcg(grades, k=k) for k in (3, 5, 10)] == near(expected)


def test_dcg_and_its_ideal():
    grades = [3, 2, 0, 1, 4, 0, 2, 3, 1, 0]
    assert [metrics.dcg(grades, k=5), metrics.dcg(sorted(grades, reverse=True), 5)] == near(
        [15.1263, 25.3691]
    )


def test_average_precision():
    lists, relevant = [(1, 3, 5, 7, 9), (2, 4, 6, 8, 10), (1, 2, 3, 4, 5)], [(3, 5, 9), (4, 8), (1, 2, 5)]
    assert [metrics.average_precision(*pair, k=5) for pair in zip(lists, relevant, strict=True)] == near(
        [0.5889, 0.5, 0.8667]
    )
    assert metrics.mean_average_precision(lists, relevant, k=5) == near(0.6519)
    assert metrics.average_precision([1, 2], range(1, 9), k=2) == 1


def test_coverage_uniqueness_and_gini():
    lists = [(1, 2, 3, 4, 5), (1, 3, 6, 7, 8), (2, 4, 9, 10, 11), (1, 5, 12, 13, 14)]
    assert (metrics.coverage(lists, 50), metrics.coverage(lists, range(11, 61))) == (0.28, 0.08)
    assert [metrics.uniqueness(items) for items in [*lists, ["a", "b", "a", "c"]]] == [1, 1, 1, 1, 0.75]
    counts = np.bincount(np.ravel(lists), minlength=50)
    assert metrics.gini(lists, 50) == pytest.approx(
        np.abs(counts[:, None] - counts).mean() / counts.mean() / 2
    )
    assert metrics.gini([[1, 2], [3, 4]], 4) == 0


def test_short_empty_and_repeating_lists():
    assert (metrics.precision([1], [1], k=5), metrics.ndcg([1, 2, 3], {1, 2, 3}, k=2)) == (0.2, 1)
    assert [
        metric([], [1], k=5)
        for metric in (metrics.precision, metrics.recall, metrics.f1, metrics.ndcg, metrics.mrr)
    ] == [0] * 5
    assert (metrics.precision([1, 1, 1], [1, 1]), metrics.ndcg([1, 1, 1], [1, 1]), metrics.ndcg([0, 0])) == (
        1 / 3,
        1,
        0,
    )
    assert metrics.recall(["17850"], [17850]) == 1


def test_hit_rate_mrr_and_the_variants():
    assert [metrics.hit_rate(ODD, RELEVANT, k=k) for k in (1, 2)] == [0, 1]
    assert [metrics.mrr(ODD, RELEVANT, k=k) for k in (1, 9)] == [0, 0.5]
    assert metrics.recall(ODD, RELEVANT, k=5, capped=True) == 0.4
    assert metrics.ndcg([1, 3], linear=True) == pytest.approx((1 + 3 / math.log2(3)) / (3 + 1 / math.log2(3)))


def test_diversity_is_the_mean_cosine_distance():
    vectors = np.random.default_rng(0).normal(size=(6, 4))
    assert metrics.diversity(range(6), dict(enumerate(vectors)), k=5) == near(
        pdist(vectors[:5], "cosine").mean()
    )
    assert metrics.diversity(["a", "b", "c"], {"a": ["x", "y"], "b": {"x", "y"}, "c": ["z"]}) == near(2 / 3)
    assert math.isnan(metrics.diversity([1], {1: ["x"]}))


def test_serendipity_novelty_and_popularity():
    assert metrics.serendipity([1, 2, 3, 4], relevant=[1, 2, 9], popular=[1, 7, 8, 9, 2]) == 0.25
    assert metrics.novelty([1, 2, 3], {1: 8, 2: 2}, n_users=8) == pytest.approx((0 + 2 + 3) / 3)
    assert metrics.popularity([1, 2, 3], {1: 8, 2: 1}) == 3


def test_errors():
    assert (metrics.rmse([1, 5], [4, 1]), metrics.mae([1, 5], [4, 1])) == (12.5**0.5, 3.5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: metrics.precision([1], [1], k=0), "k cannot be 0"),
        (lambda: metrics.precision("abc", [1]), "Give a list of items, and not 'abc'"),
        (lambda: metrics.ndcg(["a", "b"]), "must be finite numbers"),
        (lambda: metrics.ndcg([5_000]), "A grade is above 1,000"),
        (lambda: metrics.rmse([1], [1, 2]), "1 predictions and 2 ratings"),
        (lambda: metrics.coverage([[1, 2]], 1), "2 items, more than a catalogue of 1"),
        (lambda: metrics.mean_average_precision([[1]], []), "1 lists and 0 sets"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(pc.PenchantError, match=message):
        mistake()
