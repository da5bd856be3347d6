"""Rules, dials and reasons, on every model."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from penchant.ranking.explanations import BASELINE, REST
from tests.logs import lists_of


def test_dials_at_zero_change_nothing(rec):
    at_zero = rec.recommend(k=6, diversity=0, novelty=0, explore=0, seed=1, where=[], max_per={})
    assert_frame_equal(at_zero, rec.recommend(k=6), check_exact=True)


@pytest.mark.parametrize("repeats", ["exclude", "allow", "only"])
def test_caps_give_what_a_walk_down_the_whole_ranking_gives(rec, repeats):
    tags = {item: tags or [] for item, tags in rec.items.select("item_id", "tags").iter_rows()}
    capped = lists_of(rec.recommend(k=3, max_per={"tags": 1}, where="item_id!=529", repeats=repeats))
    for user, ranking in lists_of(rec.recommend(k=40, exclude=529, repeats=repeats)).items():
        used, expected = Counter(), []
        for item in ranking:
            if len(expected) < 3 and not any(used[tag] for tag in tags[item]):
                expected.append(item)
                used.update(tags[item])
        assert capped[user] == expected


def test_dials_keep_lists_full_and_within_the_rules(rec, log):
    seen = lists_of(log)
    lists = rec.recommend(k=4, diversity=0.7, novelty=0.6, explore=0.25, where="item_id>503", explain=True)
    for user, items in lists_of(lists).items():
        assert len(set(items)) == 4
        assert not set(items) & {*seen[user], 500, 501, 502, 503}
    assert set(lists.filter(source="explore")["rank"]) == {4}
    assert lists["reason"].str.len_chars().min() > 10


@pytest.mark.parametrize(
    "asked", [{}, {"history": {500: 5, 502: 2, 505: 4}}, {"users": 101, "history": [510]}], ids=str
)
def test_every_share_together_is_the_score(rec, asked):
    """Not only the few that `because` shows, so that nothing hides in "the rest"."""
    _, queries = rec._engine.query_builder.queries(asked.get("users"), asked.get("history"), None)
    lists = rec._ranker.recommend(queries, 20, None, "allow")
    own = lists.filled() & lists.came_from(rec.model.name)
    explanation = rec._ranker.scorer.explain(queries, np.where(own, lists.items, np.int32(-1)))
    sums = explanation.baseline + sum(part.totals(20) for part in explanation.parts)
    # A stored vector is where the solver stopped, a little short of the solution that is taken apart.
    solved = queries.stored and rec.model.name in ("ials", "hybrid", "mf")
    assert own.any()
    np.testing.assert_allclose(sums[own], lists.scores[own], rtol=2e-4, atol=0.02 if solved else 2e-4)


def test_because_names_the_users_own_items_and_adds_up(rec, log):
    seen, lists = lists_of(log), rec.recommend(k=40, explain=True)
    assert_frame_equal(lists.drop("because", "reason"), rec.recommend(k=40), check_exact=True)
    for user, score, source, because, reason in lists.drop("item_id", "rank").iter_rows():
        assert sum(cause["share"] for cause in because) == pytest.approx(score, rel=1e-4, abs=1e-6)
        named = [cause for cause in because if cause["feature"] not in (BASELINE, REST)]
        assert all((cause["item_id"] is None) != (cause["feature"] is None) for cause in named)
        assert {cause["item_id"] for cause in named} <= {*seen[user], None}
        assert [cause["share"] for cause in named] == sorted(
            (cause["share"] for cause in named), reverse=True
        )
        assert source.startswith("fallback:") == reason.startswith("A fallback")
        if named:
            assert (named[0]["feature"] or f"No{named[0]['item_id']}") in reason


def test_reasons_in_a_batch_equal_single_ones(rec):
    singles = [rec.recommend(user, k=3, diversity=0.4, explain=True) for user in (101, "stranger", 120)]
    batch = rec.recommend([101, "stranger", 120], k=3, diversity=0.4, explain=True)
    assert batch["reason"].to_list() == pl.concat([one["reason"] for one in singles]).to_list()
