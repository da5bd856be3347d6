"""A table of histories gets the lists that one call for each would."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from penchant.errors import PenchantWarning, collected_warnings

OPTIONS = [
    {},
    {"task": "next"},
    {"repeats": "allow", "explain": True, "task": "next"},
    {"repeats": "only"},
    {"diversity": 0.4, "novelty": 0.2, "explain": True},
]


def assert_same_lists(left, right):
    """Reasons compare by their amounts, since rounding decides which of two equal causes is named."""
    if "because" in left:
        shares = pl.col("because").list.eval(pl.element().struct.field("share"))
        left, right = (one.with_columns(shares).drop("reason") for one in (left, right))
    assert_frame_equal(left, right, rel_tol=1e-3, abs_tol=1e-5)


@pytest.fixture(scope="module")
def table(rec):
    """Interleaved rows of known users and visitors. Some have unknown items, or nothing else."""
    users, items = rec.users["user_id"].to_list(), rec.items["item_id"].to_list()
    random = np.random.default_rng(0)
    ids = [users[3], 9001, users[0], 9000, users[7]]
    rows = [(ids[random.integers(len(ids))], items[random.integers(len(items))]) for _ in range(25)]
    rows[4:4] = [(users[5], -1), (9002, -2), (9000, -1)]
    return pl.DataFrame(rows, ["user_id", "item_id"], orient="row")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_table_equals_the_calls_one_by_one(rec, table, options):
    options = options | {"k": 5, "exclude": rec.items["item_id"][:2], "columns": rec.items.columns[1:2]}
    with pytest.warns(PenchantWarning, match="2 unknown ids in histories") as warned:
        together = rec.recommend(histories=table, **options)
    assert len(warned) == 1
    with collected_warnings():
        alone = pl.concat(
            rec.recommend([user], history=rows["item_id"], **options)
            for (user,), rows in table.group_by("user_id", maintain_order=True)
        )
    assert_same_lists(together, alone)


def test_the_next_item_of_several_users_equals_that_of_each(rec):
    users = [*rec.users["user_id"].head(3), 9000]
    alone = pl.concat(rec.recommend([user], 100, task="next") for user in users)
    together = rec.recommend(users, 100, task="next")
    assert_same_lists(together.select("user_id", "rank", "score"), alone.select("user_id", "rank", "score"))
    assert_same_lists(*(one.drop("rank").sort("user_id", "item_id") for one in (together, alone)))
