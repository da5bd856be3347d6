from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.data.durations import DAY
from penchant.data.outliers import sorted_sample, time_range

START = datetime(2024, 1, 1)
STRAYS = [datetime(1701, 1, 1), datetime(1973, 6, 1), datetime(2024, 5, 15), datetime(2199, 1, 1)]


def timed_log(rows=3_000):
    """Distinct pairs, evenly over 100 days."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(100 * 60)[:rows]
    times = [START + timedelta(days=100 * row / rows) for row in range(rows)]
    return pl.DataFrame(
        {"user": pairs // 60, "item": pairs % 60, "rating": rng.integers(1, 6, rows), "time": times}
    )


def with_row(log, time):
    return pl.concat([log, pl.DataFrame([(1_000, 0, 1, time)], log.schema, orient="row")])


@pytest.mark.parametrize("rows", [5, 12, 300, 50_000])
@pytest.mark.parametrize("strays", [[-19_000], [900], [-90_000, 60_000]])
def test_the_range_is_that_of_the_other_times(rows, strays):
    times = np.linspace(0, 100 * DAY, rows).astype(np.int64)
    assert time_range(times) == time_range(np.append(times, np.array(strays) * DAY)) == (0, 100 * DAY)


def test_many_rows_from_a_wrong_clock_are_outliers_too():
    times = np.linspace(0, 100 * DAY, 100_000).astype(np.int64)
    assert time_range(np.append(times, np.arange(300) + 9_000 * DAY)) == (0, 100 * DAY)


def test_a_log_that_goes_on_after_a_pause_has_no_outliers():
    times = np.append(np.linspace(0, 100 * DAY, 100_000), np.linspace(130 * DAY, 131 * DAY, 50))
    assert time_range(times.astype(np.int64)) == (0, 131 * DAY)


def test_a_small_log_can_have_a_few_outliers():
    assert time_range(np.append(np.arange(40), [9_000, 9_001]) * DAY) == (0, 39 * DAY)
    assert time_range(np.append(np.arange(40), [90, 91]) * DAY) == (0, 91 * DAY)


def test_a_day_that_has_only_begun_is_no_outlier():
    assert time_range(np.append(np.repeat(np.arange(10), 500), 10) * DAY) == (0, 10 * DAY)


def test_samples_of_partitions_keep_the_ends_of_the_whole():
    values = np.random.default_rng(0).permutation(200_000)
    sample = sorted_sample(np.concatenate([sorted_sample(part) for part in np.split(values, 4)]))
    assert [*sample[:12], *sample[-12:]] == [*range(12), *range(199_988, 200_000)]


@pytest.mark.parametrize("stray", STRAYS)
@pytest.mark.parametrize("half_life", ["auto", "7d"])
def test_a_stray_time_changes_no_trend(stray, half_life):
    clean, dirty = (
        pc.fit(log, pc.models.Popular(half_life=half_life)).recommend(-1, k=60)
        for log in (timed_log(), with_row(timed_log(), stray))
    )
    assert dirty["item_id"].to_list() == clean["item_id"].to_list()
    assert dirty["score"].to_numpy() == pytest.approx(clean["score"].to_numpy(), rel=0.02)


@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_time_moves_no_split_and_is_reported(stray):
    log = timed_log()
    data = pc.read(with_row(log, stray))
    test = pc.split.by_time(data, "14d").test.to_frame().filter(pl.col("user_id") != 1_000)
    assert test.equals(pc.split.by_time(log, "14d").test.to_frame())
    assert "1 row dated far outside 2024-01-01 to 2024-04-09" in str(data.summary())
    with pytest.raises(pc.PenchantError, match="leaves none to train"):
        pc.split.by_time(data, "200d")


def test_rows_without_times_take_the_present_and_still_replace_a_stray_rating():
    log = timed_log()
    rec = pc.fit(with_row(log, STRAYS[-1]), "bias")
    rec = rec.update(pl.DataFrame({"user": [1_000, 1_000, -5], "item": [0, 1, 0], "rating": [5, 4, 3]}))
    last = log["time"].max()
    history = rec.history([1_000, -5]).select("rating", "timestamp")
    assert history.rows() == [(5, STRAYS[-1]), (4, last), (3, last)]


def test_a_stray_time_is_not_today_for_bayes_mf():
    log, model = timed_log(), pc.models.BayesianMF(iterations=10)
    clean, dirty = (
        pc.fit(with_row(log, time), model).recommend(history={1: 5}, k=60).sort("item_id")["score"].to_numpy()
        for time in (log["time"].max(), STRAYS[-1])
    )
    assert dirty == pytest.approx(clean, abs=1e-3)
