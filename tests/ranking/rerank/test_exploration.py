import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from benchmarks import clicks
from tests.logs import described, random_log, rows


@pytest.fixture(scope="module")
def rec():
    return pc.fit(described(random_log(), range(500, 540)), "ials")


@pytest.mark.parametrize("seed", range(3))
def test_exploration_finds_good_new_items_and_earns_the_most_clicks(seed):
    (none, _), (uniform, _), (thompson, good) = (
        clicks.simulate(policy, 20, seed)
        for policy in (clicks.no_exploration, clicks.uniform, clicks.thompson)
    )
    assert sum(thompson) > 1.1 * max(sum(none), sum(uniform))
    assert good > 0.8


def test_a_seed_repeats_the_draws(rec):
    first, again, other = (rec.recommend(explore=0.3, seed=seed) for seed in (1, 1, 2))
    assert_frame_equal(first, again)
    assert not first.equals(other)


def test_the_share_of_places_holds_on_average_and_new_items_get_some(rec):
    lists = rec.recommend(list(range(100, 140)) * 25, k=5, explore=0.1, seed=0)
    tried = lists.filter(source="explore")
    assert tried.height / lists.height == pytest.approx(0.1, abs=0.015)
    assert set(range(530, 540)) <= set(tried["item_id"])


def test_feedback_adds_up_and_survives_saving_and_updating(rec, tmp_path):
    rec.recommend(101, k=3).write_csv(tmp_path / "shown.csv")
    rec.observe({535: 7}, [535, 535]).observe(tmp_path / "shown.csv").save(tmp_path / "model")
    counts = pc.load(tmp_path / "model").update(rows([(101, 1, 5)], "rating")).feedback
    assert counts.filter(item_id=535).row(0) == (535, 7, 2)
    assert counts.select(pl.sum("impressions", "clicks")).row(0) == (10, 2)
    assert rec.feedback["impressions"].sum() == 0


def test_unknown_items_in_feedback_are_reported(rec):
    with pytest.warns(pc.PenchantWarning, match="unknown id in clicks: 9"):
        assert rec.observe(clicks=[9, 500]).feedback["clicks"].sum() == 1
