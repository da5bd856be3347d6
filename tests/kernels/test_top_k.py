import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from penchant.data.sparse import SparseRows, starts_of
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.lists import Lists
from penchant.scoring.dense import Products, Vectors


def sparse(mask, values=None):
    values = np.ones(mask.shape) if values is None else values
    return SparseRows(
        starts_of(mask.sum(axis=1)),
        mask.nonzero()[1].astype(np.int32),
        values[mask].astype(np.float32),
        mask.shape[1],
    )


def best(scores, k):
    order = np.argsort(-scores, kind="stable")
    return order[~np.isnan(scores[order])][:k].tolist()


def random_vectors(rng, count, width):
    """Small whole numbers, so that float32 is exact and ties are common."""
    factors = rng.integers(-2, 3, (count, width)) * rng.integers(0, 4, (count, 1))
    return Vectors.of(factors, rng.integers(-3, 3, count), rng.random(count) < 0.9)


@given(
    st.integers(0, 10**6),
    st.integers(1, 90),
    st.integers(1, 300),
    st.integers(0, 20),
    st.integers(1, 40),
    st.booleans(),
)
def test_two_sources_in_turn_equal_sorting_every_score(seed, n_queries, n_items, width, k, filtered):
    rng = np.random.default_rng(seed)
    hidden = rng.random((n_queries, n_items)) < rng.random()
    hidden_rows = rng.integers(-1, n_queries, n_queries, dtype=np.int32)
    allowed = rng.random(n_items) < 0.5 if filtered else None
    lists, expected = Lists(n_queries, k), [[] for _ in range(n_queries)]
    for source in ("first", "second"):
        users, items = random_vectors(rng, 7, width), random_vectors(rng, n_items, width)
        rows = rng.integers(-1, 7, n_queries, dtype=np.int32)
        lists.add_best(
            source, Products(users, rows, items), Exclusions.of(sparse(hidden), hidden_rows), allowed
        )
        for query, (row, hidden_row) in enumerate(zip(rows, hidden_rows, strict=True)):
            scores = items.factors @ users.factors[row] + items.offsets + users.offsets[row]
            scores[
                ~items.known | (row < 0) | ~users.known[row] | (hidden[hidden_row] & (hidden_row >= 0))
            ] = np.nan
            scores[[item for item, _, _ in expected[query]]] = np.nan
            if filtered:
                scores[~allowed] = np.nan
            expected[query] += [
                (item, scores[item], source) for item in best(scores, k - len(expected[query]))
            ]
    for query, count in enumerate(lists.counts):
        sources = [lists.sources[number] for number in lists.origins[query]]
        assert (
            list(zip(lists.items[query, :count], lists.scores[query], sources, strict=False))
            == expected[query]
        )


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_the_best_of_given_candidates(seed, k):
    rng = np.random.default_rng(seed)
    scores = rng.choice([-1.5, -0.0, 0.0, 2.0, 1e30, np.nan], (9, 20)).astype(np.float32)
    given_to = rng.random(scores.shape) < rng.random((9, 1))
    lists = Lists(9, k)
    lists.add_best_of("model", sparse(given_to, scores))
    for query, count in enumerate(lists.counts):
        assert lists.items[query, :count].tolist() == best(
            np.where(given_to[query], scores[query], np.nan), k
        )


def test_pair_scores_equal_the_plain_product():
    rng = np.random.default_rng(0)
    users, items = random_vectors(rng, 30, 19), random_vectors(rng, 40, 19)
    rows, columns = (rng.integers(-1, 30, 500, dtype=np.int32), rng.integers(-1, 40, 500, dtype=np.int32))
    expected = (
        (users.factors[rows] * items.factors[columns]).sum(axis=1)
        + users.offsets[rows]
        + items.offsets[columns]
    )
    expected[(rows < 0) | (columns < 0) | ~users.known[rows] | ~items.known[columns]] = np.nan
    np.testing.assert_array_equal(Products(users, rows, items).at(np.arange(500), columns), expected)
