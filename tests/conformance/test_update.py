import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import lists_of


def everything(rec):
    return rec.history(rec.users["user_id"]).sort(pl.all())


def fresh_rows(log, pairs):
    """Likes, with the columns of `log`."""
    users, items = zip(*pairs, strict=True)
    frame = pl.DataFrame({"user_id": users, "item_id": items}).with_columns(
        rating=5.0, timestamp=pl.lit(1_702_000_000, pl.Int64)
    )
    return frame.select(log.columns)


def test_an_update_holds_what_a_refit_would_and_leaves_the_original(rec, log, tmp_path):
    before = rec.recommend()
    new = fresh_rows(log, [(7, 500), (7, 502), (7, 3), (101, 3), (101, 531), (900, 900), log.row(0)[:2]])
    updated = rec.update(new)
    assert_frame_equal(everything(updated), everything(pc.fit(pl.concat([log, new]), "popular")))
    assert_frame_equal(rec.recommend(), before)
    lists = updated.recommend(k=50)
    assert lists["score"].is_finite().all()
    assert set(lists_of(lists)[7]) == {900, 501, *range(503, 533)}
    updated.save(tmp_path / "m")
    assert_frame_equal(pc.load(tmp_path / "m").recommend(k=50), lists)


def test_a_new_user_gets_the_list_of_their_basket(rec, log):
    basket = [500, 502, 504, 506]
    updated = rec.update(fresh_rows(log, [(7, item) for item in basket]))
    # Once stored, the user would be the basket's own nearest neighbour.
    asked = rec if rec.model.name == "user-knn" else updated
    stored, visitor = (
        updated.recommend(7, k=3, repeats="allow"),
        asked.recommend(history=basket, k=3, repeats="allow"),
    )
    # Equal ratings give a regression nothing to learn from.
    assert set(stored["source"]) == {
        "fallback:trending" if rec.model.name == "content-regression" else rec.model.name
    }
    np.testing.assert_allclose(stored["score"], visitor["score"], rtol=0.1 if asked is rec else 0.02)


def test_text_ids_join_a_model_of_numbers(rec, log):
    updated = rec.update(fresh_rows(log, [("ann", "a-1"), ("ann", "500")]))
    as_text = pl.col("user_id", "item_id").cast(pl.String)
    kept = everything(updated).filter(pl.col("user_id") != "ann")
    assert_frame_equal(kept, everything(rec).with_columns(as_text).sort(pl.all()))
    assert updated.recommend("ann", k=50).height == 32


def test_a_new_item_has_similar_items_from_its_features_alone(rec):
    tags = rec.items.filter(item_id=500)["tags"][0].to_list()
    updated = rec.update(items={"item_id": [1], "tags": [tags], "title": ["No500"]})
    similar = updated.similar(1, k=8, only=rec.items.filter(pl.col("tags").is_not_null())["item_id"])
    is_own = rec.model.name in ("content", "hybrid", "bayes-mf")
    assert similar["source"][0] == (rec.model.name if is_own else "fallback:content")
    if rec.model.name == "bayes-mf":  # whose few factors hold the two tastes, and little else
        assert [item % 2 for item in similar["item_id"]] == [0] * 8
        assert similar.filter(item_id=500)["score"].item() > 0.95
    else:
        assert similar["item_id"][0] == 500
    assert 1 in updated.recommend(101, k=50)["item_id"]


def test_a_new_item_keeps_learning_until_the_next_fit(rec, log):
    if rec.model.name not in ("ials", "hybrid", "mf", "bpr", "bayes-mf"):
        assert 900 in rec.update(items={"item_id": [900]}).items["item_id"]
        return
    first, second = (
        fresh_rows(log, [(100, 900)]),
        fresh_rows(log, [(user, 900) for user in range(101, 120, 2)]),
    )
    vectors = [
        updated.item_vectors().filter(item_id=900)["vector"].to_numpy()
        for updated in (rec.update(first).update(second), rec.update(pl.concat([first, second])))
    ]
    assert np.linalg.norm(vectors[0] - vectors[1]) <= 0.1 * np.linalg.norm(vectors[1])


def test_rows_of_another_kind_are_refused(rec, log):
    new = fresh_rows(log, [(7, 500)])
    with pytest.raises(pc.PenchantError, match="the new rows differ"):
        rec.update(new.drop("rating") if "rating" in new.columns else new.with_columns(rating=3))
