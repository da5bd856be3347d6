import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import fitted, lists_of, random_log, rows

CATALOGUE = set(range(500, 533))


def test_lists_have_the_documented_shape(rec):
    lists = rec.recommend(k=5)
    assert lists.columns == ["user_id", "item_id", "rank", "score", "source"]
    assert lists["user_id"].unique(maintain_order=True).to_list() == rec.users["user_id"].to_list()
    assert all(ranks == [1, 2, 3, 4, 5] for ranks in lists_of(lists, of="rank").values())
    assert lists["score"].is_finite().all()
    assert lists.select((pl.col("score").diff() <= 0).all().over("user_id", "source")).to_series().all()


def test_batch_equals_single(rec):
    singles = [rec.recommend([user], k=7) for user in rec.users["user_id"]]
    assert_frame_equal(pl.concat(singles), rec.recommend(k=7))


def test_the_fast_path_equals_scoring_every_item(rec, log):
    for user, seen in list(lists_of(log).items())[:12]:
        slow = rec.rank(user, sorted(CATALOGUE - set(seen)))
        fast = rec.recommend(user, k=6)
        assert fast["source"].to_list() == slow["source"][:6].to_list()
        np.testing.assert_allclose(fast["score"], slow["score"][:6], rtol=1e-4, atol=1e-5)
        score_of = dict(slow.select("item_id", "score").iter_rows())
        np.testing.assert_allclose(
            fast["score"], [score_of[item] for item in fast["item_id"]], rtol=1e-4, atol=1e-5
        )


def test_saved_equals_loaded(rec, tmp_path):
    rec.save(tmp_path / "m.penchant")
    for loaded in (pc.load(tmp_path / "m.penchant"), pickle.loads(pickle.dumps(rec))):
        assert loaded.model == rec.model
        assert loaded.losses == rec.losses
        for ask in (
            lambda r: r.recommend(k=40, columns=["title"]),
            lambda r: r.recommend(["nobody"]),
            lambda r: r.recommend(history=[500, 502]),
            lambda r: r.predict([(101, 503), (1, 503), (101, 1)]),
            lambda r: r.similar([500, 532]),
            lambda r: r.audience(501),
        ):
            assert_frame_equal(ask(loaded), ask(rec), check_exact=True)


def test_k_beyond_the_catalogue_gives_each_unseen_item_once(rec, log):
    seen = lists_of(log)
    listed = {user: sorted(items) for user, items in lists_of(rec.recommend(k=10**12)).items()}
    assert listed == {user: sorted(CATALOGUE - set(items)) for user, items in seen.items()}


def test_a_user_who_has_seen_everything_gets_no_rows(model):
    log = random_log().drop("timestamp")
    everything = log.unique("item_id").with_columns(user_id=pl.lit(1, pl.Int64))
    rec = fitted(pl.concat([log, everything]), model)
    assert_frame_equal(rec.recommend([101, 1, 102], k=3), rec.recommend([101, 102], k=3))
    assert rec.recommend([1]).is_empty()


def test_allow_list_still_hides_seen_items(rec, log):
    user, seen = next(iter(lists_of(log).items()))
    unseen = sorted(CATALOGUE - set(seen))[:2]
    assert sorted(rec.recommend(user, only=seen + unseen)["item_id"]) == unseen


@pytest.mark.parametrize("copies", [1, 3], ids=["few users", "many users"])
def test_allow_and_deny_lists_give_the_best_that_qualify(rec, copies):
    only, exclude = range(500, 533, 2), [502, 503, 510]
    unfiltered = rec.recommend(k=40).filter(pl.col("item_id").is_in(set(only) - set(exclude)))
    expected = unfiltered.filter(pl.int_range(pl.len()).over("user_id") < 4)
    lists = rec.recommend(rec.users["user_id"].to_list() * copies, k=4, only=only, exclude=exclude)
    assert_frame_equal(lists.drop("rank"), pl.concat([expected.drop("rank")] * copies))


def test_an_empty_allow_list_allows_nothing(rec):
    assert rec.recommend(only=[]).is_empty()
    assert rec.recommend([]).schema == rec.recommend(k=1).schema


def test_unknown_ids_in_a_deny_list_or_a_basket_are_ignored_and_reported(rec):
    with pytest.warns(pc.PenchantWarning, match="1 unknown id in exclude: ghost"):
        assert_frame_equal(rec.recommend(exclude=[500, "ghost"]), rec.recommend(exclude=[500]))
    with pytest.warns(pc.PenchantWarning, match="1 unknown id in history: 9"):
        assert_frame_equal(rec.recommend(history=[500, 9, 502]), rec.recommend(history=[500, 502]))


def test_repeats_can_be_allowed_or_the_only_thing_listed(rec, log):
    liked = lists_of(log.filter(pl.col("rating") >= 4) if "rating" in log.columns else log)
    seen = lists_of(log)
    allowed, repeated = (lists_of(rec.recommend(k=40, repeats=mode)) for mode in ("allow", "only"))
    for user, items in liked.items():
        assert set(items) <= set(repeated[user]) <= set(seen[user])
        assert set(allowed[user]) == CATALOGUE - set(seen[user]) | set(repeated[user])


def test_the_same_rows_in_another_order_give_the_same_lists(case):
    model, log = case
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(fitted(shuffled, model).recommend(), fitted(log, model).recommend(), check_exact=True)


def test_an_unknown_user_gets_labelled_rows(rec):
    lists = rec.recommend(["stranger"], k=4)
    assert lists["user_id"].to_list() == ["stranger"] * 4
    assert set(lists["source"]) == ({"popular"} if rec.model.name == "popular" else {"fallback:trending"})


def test_items_that_nobody_has_fill_a_list_last_and_labelled(rec):
    if rec.model.name in ("hybrid", "bayes-mf", "content-regression"):  # which score them from their features
        assert set(rec.recommend(101, only=[530, 531, 532])["source"]) == {rec.model.name}
        return
    last = rec.recommend(rec.users["user_id"][0], k=40).tail(3)
    assert last["item_id"].to_list() == [530, 531, 532]
    assert set(last["source"]) == {"popular" if rec.model == pc.models.Popular() else "fallback:trending"}


def test_a_known_history_as_a_basket_scores_much_as_its_user(rec, log):
    user, own = max(log.partition_by("user_id", as_dict=True).items(), key=lambda entry: entry[1].height)
    own = own.sort("timestamp")
    basket = dict(own.select("item_id", "rating").iter_rows()) if "rating" in log.columns else own["item_id"]
    if rec.model.needs_order and "rating" in log.columns:  # ratings in a mapping have no order
        user, basket = 1, own["item_id"]
        rec = rec.update(own.with_columns(user_id=user, rating=5.0))
    both = rec.recommend(user, k=40).join(rec.recommend(history=basket, k=40), "item_id", "full")
    assert both.null_count().sum_horizontal().item() == both.height  # the visitor's user_id alone
    spread = both["score"].max() - both["score"].min()
    assert (both["score"] - both["score_right"]).abs().max() <= 0.1 * spread


def test_a_fresh_click_counts_at_once(rec):
    user = rec.users["user_id"][0]
    clicked = rec.recommend(user, k=1)["item_id"][0]
    after = rec.recommend(user, history=[clicked], k=40)
    assert set(after["user_id"]) == {user}
    assert set(after["item_id"]) == set(rec.recommend(user, k=40)["item_id"]) - {clicked}


def test_similar_lists_other_items_and_refuses_unknown_ones(rec):
    similar = rec.similar([500, 532], k=40, exclude=[501])
    assert similar.columns == ["query_id", "item_id", "rank", "score", "source"]
    listed = {query: sorted(items) for query, items in lists_of(similar, by="query_id").items()}
    assert listed == {query: sorted(CATALOGUE - {query, 501}) for query in (500, 532)}
    with pytest.raises(pc.PenchantError, match="no item ghost"):
        rec.similar([500, "ghost"])


def test_audience_is_the_users_who_would_get_the_item_with_the_best_scores(rec, log):
    audience = rec.audience(503, k=100)
    owners = set(log.filter(item_id=503)["user_id"])
    assert sorted(audience["user_id"]) == sorted(set(log["user_id"]) - owners)
    own = audience.filter(source=rec.model.name).join(
        rec.recommend(k=40, only=[503]), "user_id", maintain_order="left"
    )
    assert own["score"].is_sorted(descending=True)
    np.testing.assert_allclose(own["score"], own["score_right"], rtol=1e-4, atol=1e-5)
    fans = set(
        (log.filter(pl.col("rating") >= 4) if "rating" in log.columns else log).filter(item_id=503)["user_id"]
    )
    assert fans <= set(rec.audience(503, repeats="only")["user_id"]) <= owners


def test_rank_keeps_every_candidate(rec, log):
    user, seen = next(iter(lists_of(log).items()))
    ranked = rec.rank(user, ["ghost", seen[0], 532, 532, 529], columns="title")
    assert sorted(ranked["item_id"]) == sorted({"ghost", str(seen[0]), "532", "529"})
    assert ranked["rank"].to_list() == list(range(1, ranked.height + 1))
    assert ranked.row(-1)[1:] == ("ghost", ranked.height, 0, "fallback:unknown", None)


def test_predictions_come_in_input_order_for_any_pair(rec):
    pairs = [(105, 501), (7, 501), (101, 500), (101, 7), (105, 501), (7, 7)]
    predicted = rec.predict(pairs)
    assert predicted.select("user_id", "item_id").rows() == pairs
    assert predicted["prediction"].is_finite().all()
    assert predicted["source"][3].startswith("fallback:")
    assert_frame_equal(predicted, pl.concat([rec.predict([pair]) for pair in pairs]))
    assert_frame_equal(predicted, rec.predict(rows(pairs)))


def test_equal_scores_go_in_id_order(model):
    log = rows([(user, item, 4) for user in range(3) for item in (9, 2, 5, 30)], "rating")
    assert fitted(log, model).recommend("stranger")["item_id"].to_list() == [2, 5, 9, 30]


@pytest.mark.parametrize("worst", [1, -10])
def test_a_bad_rating_is_no_like_and_never_filler(model, worst):
    log = [(user, "loathed", worst) for user in range(20)] + [
        (1, "loved", 5),
        (2, "loved", 5),
        (30, "other", 5),
    ]
    rec = fitted(rows(log, "rating"), model)
    if model != pc.models.Popular(by="blend"):  # which counts ratings, by definition
        assert rec.recommend("stranger", k=1)["item_id"].to_list() != ["loathed"]
    for repeats in ("allow", "only"):
        lists = rec.recommend(range(20), repeats=repeats)
        assert lists.filter(pl.col("source") != model.name, item_id="loathed").is_empty()
    assert rec.audience("loathed", repeats="only").filter(pl.col("source") != model.name).is_empty()
