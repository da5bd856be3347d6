from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penchant as pc
from tests.logs import random_log, rows

TEN = [
    (1, 10, 5),
    (1, 20, 4),
    (2, 10, 3),
    (2, 30, 5),
    (2, 40, 2),
    (3, 20, 4),
    (3, 30, 5),
    (4, 10, 3),
    (4, 50, 4),
    (5, 40, 5),
]
TEN_DAYS = rows([(*row, datetime(2024, 1, day)) for day, row in enumerate(TEN, 1)], "rating", "timestamp")


def test_the_worked_example():
    data = pc.read(TEN_DAYS)
    summary, matrix = data.summary(), data.matrix()
    assert (matrix.shape, summary.density, summary.sparsity) == ((5, 5), 0.4, 0.6)
    assert summary.sparse_bytes == matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
    assert summary.dense_bytes == matrix.toarray().nbytes
    assert summary.ratings == {"2": 1, "3": 2, "4": 3, "5": 4}
    train, test = pc.split.by_time(data, test=0.2)
    assert (len(train), len(test)) == (8, 2)
    assert (set(test.item_ids) - set(train.item_ids), set(test.user_ids) - set(train.user_ids)) == ({50}, {5})


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=50),
    st.integers(1, 3),
    st.integers(1, 3),
    st.booleans(),
)
def test_rare_users_and_items_go_as_in_a_plain_loop(events, min_user, min_item, one_pass):
    kept = events
    for _ in range(1 if one_pass else 20):
        for side, least in enumerate((min_user, min_item)):
            counts = Counter(pair[side] for pair in set(kept))
            kept = [pair for pair in kept if counts[pair[side]] >= least]
    if not kept:
        with pytest.raises(pc.PenchantError, match="No rows are left"):
            pc.prepare(pc.read(events), min_user=min_user, min_item=min_item, one_pass=one_pass)
        return
    data = pc.prepare(pc.read(events), min_user=min_user, min_item=min_item, one_pass=one_pass)
    assert data.to_frame().rows() == kept
    assert data.item_ids.to_list() == sorted({item for _, item in kept})
    assert len(data) + sum(data.provenance.dropped.values()) == len(events)


def test_rare_items_leave_the_catalogue_too():
    data = pc.read(TEN_DAYS, items={"item_id": [10, 20, 30, 40, 50, 60], "title": list("abcdef")})
    assert pc.prepare(data, min_item=2).items["title"].to_list() == list("abcd")
    assert pc.prepare(data, min_user=2).items["title"].to_list() == list("abcdef")


@pytest.mark.parametrize(
    ("kind", "trained", "applied"), [("mean", [0.5, -0.5], [1, 1.125]), ("minmax", [1, 2 / 3], [2 / 3, 1])]
)
def test_normalising_is_learnt_on_training_data_and_reversible(tmp_path, kind, trained, applied):
    train, test = pc.split.by_time(TEN_DAYS, test=0.2)
    prepared = pc.prepare(train, normalize=kind)
    prepared.normalizer.save(tmp_path / "n.json")
    normalizer = pc.Normalizer.load(tmp_path / "n.json")
    assert prepared.to_frame()["rating"][:2].to_list() == pytest.approx(trained)
    treated = pc.prepare(test, normalize=normalizer)
    assert treated.to_frame()["rating"].to_list() == pytest.approx(applied)
    assert normalizer.invert(treated).to_frame().equals(test.to_frame())
    assert normalizer.invert(prepared.to_frame()).equals(train.to_frame())


def test_predictions_come_back_on_the_first_scale():
    data = pc.read(random_log())
    prepared = pc.prepare(data, normalize="minmax")
    restored = prepared.normalizer.invert(pc.fit(prepared, "mf").predict(data))
    np.testing.assert_allclose(
        restored["prediction"], pc.fit(data, "mf").predict(data)["prediction"], atol=0.01
    )


def test_only_ratings_can_be_normalised():
    with pytest.raises(pc.PenchantError, match="Only ratings"):
        pc.prepare(pc.read([(1, 2)]), normalize="mean")


def test_the_summary_says_what_was_done(read_text):
    summary = read_text(
        "Buyer ID,SKU,Qty,Day,Colour "
        "code\n1,a,1,2024-01-01,x\n1,a,2,2024-01-03,x\n,b,1,2024-01-02,x\n1,a,-1,2024-01-04,x\n"
    ).summary()
    for said in (
        "user = Buyer ID, item = SKU, weight = Qty, time = Day",
        "not used: Colour code",
        "3 kept of 4",
        "1 dropped (no user)",
        "3 days",
        "returns",
        'repeats="allow"',
    ):
        assert said in str(summary)
    assert (summary.repeat_share, summary.to_dict()["account"]["dropped"]) == (0.5, {"no user": 1})
