import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant.models.neighbours.outliers import outliers
from tests.logs import random_log

MANY = 12_000


@pytest.mark.parametrize(
    ("usual", "long", "left_out"),
    [
        ([10] * 500, [10_000], []),
        ([10] * 500, [10_001], [10_001]),
        ([10] * 500, [50_000] * 3, [50_000] * 3),
        ([1_000] * 500, [20_000, 900_000], [900_000]),
        ([10] * 60, [20_000] * 40, []),
        ([], [20_000] * 5, []),
        ([0], [20_000], []),
    ],
    ids=["short", "a bot", "equal bots", "a long tail", "many long rows", "all long", "one row"],
)
def test_the_rule(usual, long, left_out):
    counts = np.array(long + usual)
    assert counts[outliers(counts)].tolist() == left_out


@pytest.mark.parametrize("name", ["item-knn", "rp3beta", "ease"])
def test_a_bot_changes_neither_the_lists_nor_the_estimated_cost(name):
    log, items = random_log().select("user_id", "item_id"), {"item_id": np.arange(MANY)}
    bot = pl.DataFrame({"user_id": np.ones(MANY - 510, int), "item_id": np.arange(510, MANY)})
    plain, crawled = pc.read(log, items=items), pc.read(pl.concat([log, bot]), items=items)
    rec = pc.fit(crawled, name)
    for estimate in (rec.model.operations, rec.model.memory):
        assert estimate(crawled.histories) == estimate(plain.histories)
    assert_frame_equal(
        rec.recommend(plain.user_ids, k=3), pc.fit(plain, name).recommend(k=3), check_exact=True
    )
    assert set(rec.recommend(1, k=2)["source"]) == {name}


@pytest.mark.parametrize("similarity", ["cosine", "jaccard"])
def test_users_are_not_compared_on_a_blockbuster_and_are_still_offered_it(similarity):
    rng, model = np.random.default_rng(0), pc.models.UserKNN(similarity=similarity)
    log = pl.DataFrame({"user_id": np.arange(MANY).repeat(3), "item_id": rng.integers(1, 5_000, 3 * MANY)})
    hit = pl.DataFrame({"user_id": np.arange(1, MANY), "item_id": np.zeros(MANY - 1, int)})
    plain, data = pc.fit(log, model), pc.read(pl.concat([log, hit]))
    rec = pc.fit(data, model)
    assert model.operations(data.histories) == model.operations(plain.histories)
    assert rec.recommend(0, k=1).select("item_id", "source").row(0) == (0, "user-knn")
    basket = log["item_id"][:2].to_list()
    pairs = [
        (rec.recommend(range(50), k=2, exclude=[0]), plain.recommend(range(50), k=2)),
        (rec.recommend(history=[0, *basket], k=2), plain.recommend(history=basket, k=2)),
    ]
    for ours, expected in pairs:
        assert_frame_equal(ours, expected)
