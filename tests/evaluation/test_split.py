from collections import Counter
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penchant as pc
from tests.logs import lists_of, random_log, rows
from tests.web_logs import web_log

SPLITS = {
    "random": lambda data: [pc.split.random(data, 0.3)],
    "random rows": lambda data: [pc.split.random(data, 0.3, by_pair=False)],
    "by_time": lambda data: [pc.split.by_time(data, 0.3)],
    "leave_last": lambda data: [pc.split.leave_last(data, 2)],
    "k_fold": lambda data: pc.split.k_fold(data, 3),
    "cold_users": lambda data: [pc.split.cold_users(data, 0.3, known=1)],
    "cold_items": lambda data: [pc.split.cold_items(data, 0.3)],
}
DAYS = st.integers(1, 6).map(lambda day: datetime(2024, 1, day))
# Enough rows for every split to have two sides, whatever is drawn.
BASE = [(user, item, 1, datetime(2024, 1, 1 + user)) for user in range(5) for item in "abc"]
EVENTS = st.lists(
    st.tuples(st.integers(0, 4), st.sampled_from("abcdef"), st.integers(-2, 5), DAYS), max_size=30
).map(BASE.__add__)


def pairs_of(data):
    return set(data.to_frame().select("user_id", "item_id").rows())


@pytest.mark.parametrize("name", SPLITS)
@given(EVENTS, st.sampled_from(["rating", "weight"]))
def test_every_split_partitions_its_input(name, events, feedback):
    data = pc.read(rows(events, feedback, "time"))
    for train, test in SPLITS[name](data):
        assert Counter(train.to_frame().rows() + test.to_frame().rows()) == Counter(data.to_frame().rows())
        assert set(train.user_ids) == set(train.to_frame()["user_id"])
        if feedback == "rating" or name in ("random", "k_fold", "cold_items"):
            assert not pairs_of(train) & pairs_of(test)
        if name == "by_time":
            assert train.log.times.max() < test.log.times.min()


@pytest.mark.parametrize("name", SPLITS)
def test_a_seed_fixes_the_split_whatever_the_order_of_rows(name):
    log = random_log()
    one, other = (SPLITS[name](pc.read(frame))[0].test for frame in (log, log.reverse()))
    assert pairs_of(one) == pairs_of(other)


def test_random_takes_its_share_and_follows_the_seed():
    data = pc.read(random_log())
    first, second = (pc.split.random(data, 0.25, seed=seed).test for seed in (1, 2))
    assert len(first) == len(second) == round(0.25 * len(data))
    assert pairs_of(first) != pairs_of(second)


def test_the_folds_test_each_row_once():
    data = pc.read(random_log())
    tests = [test.to_frame() for _, test in pc.split.k_fold(data, 4)]
    assert sorted(pl.concat(tests).rows()) == sorted(data.to_frame().rows())
    assert max(map(len, tests)) - min(map(len, tests)) <= 1


@pytest.mark.parametrize(
    "test",
    [
        0.3,
        "0.3",
        "3d",
        "72 hours",
        timedelta(days=3),
        "2024-01-08",
        "8 Jan 2024",
        date(2024, 1, 8),
        datetime(2024, 1, 7, 12),
    ],
)
def test_by_time_takes_a_share_a_length_or_a_date(test):
    log = rows([(1, day, datetime(2024, 1, day)) for day in range(1, 11)], "time")
    assert pc.split.by_time(log, test).test.item_ids.to_list() == [8, 9, 10]


def test_leave_last_keeps_a_users_only_row_in_training():
    log = rows([(1, "b", 9), (1, "a", 3), (1, "c", 5), (2, "a", 9)], "time")
    assert pc.split.leave_last(log).test.to_frame().drop("timestamp").rows() == [(1, "b")]
    assert pc.split.leave_last(log.drop("time")).test.to_frame().rows() == [(1, "c")]


def test_cold_users_keep_only_their_first_rows():
    log = random_log()
    train, test = pc.split.cold_users(log, 0.25)
    assert (test.n_users, set(train.user_ids) & set(test.user_ids)) == (10, set())
    train, test = pc.split.cold_users(log, 0.25, known=2)
    first, kept = lists_of(log.sort("timestamp")), lists_of(train.to_frame().sort("timestamp"))
    assert all(kept[user] == first[user][:2] for user in test.user_ids)


def test_cold_items_stay_in_the_catalogue_with_their_attributes():
    train, test = pc.split.cold_items(random_log().with_columns(title=pl.format("Film {}", "item_id")))
    assert not set(train.used_item_ids()) & set(test.used_item_ids())
    assert set(test.used_item_ids()) < set(train.item_ids)
    assert train.items["title"].null_count() == 0


def test_the_training_part_knows_nothing_of_the_test_part():
    log = rows(
        [
            (1, "a", 3, 1, "Old"),
            (1, "b", 4, 2, "B"),
            (2, "a", 9, 3, "New"),
            (3, "a", 9, 4, "New"),
            (3, "z", 1, 5, "Z"),
        ],
        "rating",
        "time",
        "title",
    )
    train, _ = pc.split.by_time(log, 0.6)
    assert (train.items.rows(), train.scale.low, train.scale.high) == ([("a", "Old"), ("b", "B")], 3, 4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda log: pc.split.by_time(log.drop("timestamp")), "needs times"),
        (lambda log: pc.split.by_time(log, "2030-01-01"), "none to test on"),
        (lambda log: pc.split.by_time(log, "900y"), "none to train on"),
        (lambda log: pc.split.by_time(log.with_columns(timestamp=1)), "none to train on"),
        (lambda log: pc.split.by_time(log, "lately"), "Give a share"),
        (lambda log: pc.split.by_time(log, 20), "test cannot be 20"),
        (lambda log: pc.split.random(log, 1.0), "test cannot be 1.0"),
        (lambda log: pc.split.k_fold(log, 1), "k cannot be 1"),
    ],
)
def test_an_impossible_split_says_why(mistake, message):
    with pytest.raises(pc.PenchantError, match=message):
        mistake(random_log())


def items_of(data):
    return "".join(data.to_frame()["item_id"])


@pytest.mark.parametrize("name", [*SPLITS, "last_sessions"])
@pytest.mark.parametrize("has_users", [True, False])
def test_every_split_keeps_sessions_baskets_types_and_anonymous_rows(name, has_users):
    data = pc.read(web_log() if has_users else web_log().with_columns(user_id=None))
    for train, test in SPLITS[name](data) if name in SPLITS else [pc.split.last_sessions(data)]:
        assert Counter(train.to_frame().rows() + test.to_frame().rows()) == Counter(data.to_frame().rows())
        for part in (train, test):
            anonymous = part.to_frame().filter(pl.col("user_id").is_null())["session_id"].n_unique()
            assert part.histories.n_users == part.n_users + anonymous
            assert part.log.event_types == data.log.event_types


def test_cold_users_are_never_anonymous_where_there_are_users():
    assert not pc.split.cold_users(web_log(), 0.5).test.log.is_anonymous.any()


def test_leave_last_follows_the_rows_of_ordered_data():
    log = rows([(1, "a", 1_700_000_009), (1, "b", 1_700_000_001)], "time")
    assert [items_of(pc.split.leave_last(pc.read(log, ordered=way)).test) for way in (False, True)] == [
        "a",
        "b",
    ]


def test_leave_last_holds_out_whole_baskets_and_never_the_first():
    entries = [(1, "a", 1), (1, "b", 2), (2, "c", 5), (1, "d", 3), (1, "e", 2), (1, "f", 3), (2, "g", 5)]
    log = rows([*entries, (1, "h", None), (None, "i", 9), (None, "j", 9)], "order_id")
    assert [items_of(pc.split.leave_last(log, n).test) for n in (1, 2, 3, 9)] == [
        "h",
        "dfh",
        "bdefh",
        "bdefh",
    ]


def at(day, hour, minute=0):
    return datetime(2024, 1, day, hour, minute)


@pytest.mark.parametrize(
    ("test", "items"), [(0.25, "ef"), (0.5, "bcef"), ("1d", "ef"), ("2024-01-03", "bcef")]
)
def test_last_sessions_go_whole_by_their_last_event(test, items):
    times = [at(1, 9), at(2, 23, 50), at(3, 0, 10), at(2, 23, 55), at(5, 9), at(5, 9, 20)]
    log = rows(list(zip([1, 1, 1, 2, 2, 2], "abcdef", times, strict=True)), "time")
    assert items_of(pc.split.last_sessions(log, test).test) == items


def test_a_session_that_a_user_comes_back_to_is_not_cut():
    log = rows([(1, "a", "s"), (1, "b", "t"), (2, "c", "s"), (1, "d", "s")], "session_id")
    assert items_of(pc.split.last_sessions(pc.read(log, ordered=True), 0.3).test) == "ad"
    with pytest.raises(pc.PenchantError, match="--ordered"):
        pc.split.last_sessions(log)
    with pytest.raises(pc.PenchantError, match="needs times"):
        pc.split.last_sessions(pc.read(log, ordered=True), "7d")
