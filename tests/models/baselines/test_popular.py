from datetime import datetime, timedelta

import numpy as np
import pytest

import penchant as pc
from penchant.models import Popular
from tests.logs import rows

RATINGS = rows([(1, "a", 5), (2, "a", 4), (3, "a", 3), (1, "b", 1), (2, "c", 5)], "rating")


def scores(model, log=RATINGS, user="stranger"):
    return dict(pc.fit(log, model).recommend(user, repeats="allow").select("item_id", "score").iter_rows())


def test_the_default_counts_users_who_liked_the_item():
    assert scores(Popular()) == {"a": 2, "c": 1, "b": 0}
    assert scores(Popular(), rows([(1, "a"), (1, "a"), (1, "a"), (1, "b"), (2, "b")])) == {"b": 2, "a": 1}


def test_blend_weighs_the_count_and_the_mean():
    assert scores(Popular(by="blend")) == pytest.approx({"a": 3.7, "b": 1.0, "c": 3.8})
    assert scores(Popular(by="blend", count_weight=1, mean_weight=0)) == {"a": 3, "b": 1, "c": 1}


@pytest.mark.parametrize(("user", "user_mean"), [(1, 3.0), (2, 4.5), ("stranger", 3.6)])
def test_ranking_adds_the_users_mean(user, user_mean):
    expected = {
        item: 0.5 * mean + 0.3 * user_mean + 0.2 * np.log(1 + count)
        for item, mean, count in (("a", 4, 3), ("b", 1, 1), ("c", 5, 1))
    }
    assert scores(Popular(by="ranking"), user=user) == pytest.approx(expected)


@pytest.mark.parametrize("half_life", ["1w", "7d", "168 hours", 7, timedelta(days=7)])
def test_a_half_life_counts_each_users_latest_like(half_life):
    events = [(1, "old", 1), (2, "old", 1), (3, "old", 1), (3, "old", 8), (4, "new", 15)]
    log = rows([(user, item, datetime(2024, 1, day)) for user, item, day in events], "timestamp")
    assert scores(Popular(half_life=half_life), log) == pytest.approx({"old": 0.25 + 0.25 + 0.5, "new": 1})


def test_formulas_say_which_column_they_lack():
    with pytest.raises(pc.PenchantError, match="half_life needs times"):
        pc.fit(RATINGS, Popular(half_life="7d"))
    with pytest.raises(pc.PenchantError, match="needs ratings"):
        pc.fit(RATINGS.drop("rating"), Popular(by="blend"))


def test_weights_that_would_do_nothing_are_refused():
    with pytest.raises(pc.PenchantError, match="need by=blend"):
        Popular(count_weight=5)
