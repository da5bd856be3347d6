import numpy as np
import polars as pl
import pytest

import penchant as pc
from tests.logs import described, random_log, rows

FILMS = pl.DataFrame({"item_id": [1, 2, 3, 4], "title": ["Heat", "Casino", "Ronin", "Up"]})


def test_a_reason_names_titles():
    log = rows([(user, item) for user in range(5) for item in (1, 2, 3)] + [(9, 4)])
    lists = pc.fit(pc.read(log, items=FILMS), "item-knn").recommend(history=[1, 2], explain=True)
    assert lists["reason"].to_list() == [
        "Because you liked Heat and Casino",
        "A fallback, not personal: popular with other users",
    ]


def test_shares_of_implicit_als_follow_hu_koren_and_volinsky():
    log = random_log().filter(rating=5).drop("rating")
    rec = pc.fit(log, pc.models.ImplicitALS(factors=6, confidence=3, regularization=2))
    vectors = {item: np.array(vector) for item, _, vector in rec.item_vectors().iter_rows()}
    everything, history = np.array(list(vectors.values())), list(vectors)[:3]
    system = everything.T @ everything + 2 * np.eye(6)
    system += sum(3 * np.outer(vectors[item], vectors[item]) for item in history)
    for item, because in rec.recommend(history=history, k=3, explain=True)["item_id", "because"].iter_rows():
        assert because[0]["item_id"] is not None
        for cause in (cause for cause in because if cause["item_id"]):
            expected = 4 * vectors[item] @ np.linalg.solve(system, vectors[cause["item_id"]])
            assert cause["share"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "exact"),
    [("ials", True), ("mf", True), ("bpr", False), (pc.models.MatrixFactorization(solver="sgd"), False)],
)
def test_an_approximation_says_so(model, exact):
    reasons = pc.fit(described(random_log()), model).recommend(k=2, explain=True)["reason"]
    assert reasons.str.ends_with("(approximately)").any() != exact


def test_a_reason_does_not_call_a_view_a_like_or_a_purchase():
    events = [(user, item, "purchase") for user in range(5) for item in (1, 2)] + [(9, 1, "view")]
    log = pl.DataFrame([*events, (8, 1, "purchase")], ["user_id", "item_id", "event_type"], orient="row")
    rec = pc.fit(pc.read(log, items=FILMS), "item-knn")
    assert rec.recommend([8, 9], only=[2], explain=True)["reason"].to_list() == [
        "Because you liked Heat",
        "Because you looked at Heat",
    ]
    rec = pc.fit(pc.read(pl.concat([log, log]), items=FILMS, ordered=True), "sequence", repeats="allow")
    assert rec.recommend([8, 9], only=[1], explain=True)["reason"].to_list() == [
        "Because you had it before",
        "Because you looked at it before",
    ]
