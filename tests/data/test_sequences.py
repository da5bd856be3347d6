import numpy as np
import pytest

import penchant as pc
from penchant.data.durations import SECOND
from penchant.data.event_columns import EventRows
from penchant.data.histories import Histories
from penchant.data.sequences import Sequences


def random_rows(seed):
    rng = np.random.default_rng(seed)
    users, items, minutes, baskets = (rng.integers(size, size=40) for size in (4, 9, 12, 6))
    rows = EventRows(
        users.astype(np.int32),
        items.astype(np.int32),
        times=minutes * 20 * 60 * SECOND,
        baskets=baskets * (baskets < 4),
    )
    return rows.numbered()


def steps_of(sequences):
    users, steps = sequences.histories.events.entry_rows(), {}
    for user, step, item in zip(
        users.tolist(), sequences.steps.tolist(), sequences.items.tolist(), strict=True
    ):
        steps.setdefault(user, {}).setdefault(step, []).append(item)
    return {user: list(own.values()) for user, own in steps.items()}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_steps_are_those_of_a_plain_sort_whether_rows_come_at_once_or_later(seed, ordered):
    rows, expected = random_rows(seed), {}
    for row in sorted(range(len(rows)), key=lambda row: 0 if ordered else rows.times[row]):
        step = rows.baskets[row] or f"row {row}"
        expected.setdefault(rows.users[row], {}).setdefault(step, []).append(rows.items[row])
    expected = {user: [sorted(step) for step in steps.values()] for user, steps in expected.items()}
    first, later = rows.take(np.arange(25)), rows.take(np.arange(25, 40))
    for histories in (
        Histories.build(rows, (5, 9), None, ordered=ordered),
        Histories.build(first, (5, 9), None, ordered=ordered).inserted(later),
    ):
        assert steps_of(Sequences.of(histories)) == expected


@pytest.mark.parametrize(
    ("sessions", "expected"),
    [(None, [1, 0, 1, 0, 1]), ([5, 6, 6, 6, 6], [1, 1, 0, 0, 1]), ([5, 0, 0, 7, 7], [1, 0, 1, 0, 1])],
)
def test_session_ids_decide_and_otherwise_a_gap_of_over_half_an_hour(sessions, expected):
    users, times = np.array([0, 0, 0, 0, 1], np.int32), np.array([0, 30, 61, 62, 62]) * 60 * SECOND
    rows = EventRows(
        users, np.arange(5, dtype=np.int32), times=times, sessions=sessions and np.array(sessions)
    )
    assert Sequences.of(Histories.build(rows, (2, 5), None)).starts_session().tolist() == expected


def test_an_anonymous_session_and_basket_with_one_id_are_two_histories():
    log = {
        "user_id": [1, None, None],
        "item_id": [1, 2, 3],
        "session_id": [3, 7, None],
        "basket_id": [3, None, 7],
    }
    assert pc.read(log, session="session_id", basket="basket_id").histories.events.row_counts.tolist() == [
        1,
        1,
        1,
    ]
