from collections import defaultdict
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penchant as pc
from penchant.io.parse.conditions import parse_rule
from tests.logs import rows

VIEWS = "user,item,watch_time,completed,device\n1,a,90,0,tv\n1,b,10,1,Phone\n1,c,60,0,tv\n2,a,,0,big screen\n"


@pytest.mark.parametrize(
    ("rule", "weights"),
    [
        ("watch_time>60 or completed=1", [1, 1, 0, 0]),
        ("completed", [0, 1, 0, 0]),
        ("!completed", [1, 0, 1, 1]),
        ("watch_time!>60 and !device=phone", [0, 0, 1, 1]),
        ("Watch Time >= 60 AND device = tv|phone or device='big screen'", [1, 0, 1, 1]),
        ("device != tv and watch_time != 10", [0, 0, 0, 1]),
    ],
)
def test_a_rule_says_which_rows_are_likes(read_text, rule, weights):
    assert read_text(VIEWS, prefer=rule).to_frame()["weight"].to_list() == weights


def test_a_row_that_fails_the_rule_is_seen_and_not_liked(read_text):
    rec = pc.fit(read_text(VIEWS, prefer="watch_time>60"), "popular")
    assert rec.recommend(2).select("item_id", "score").rows() == [("b", 0), ("c", 0)]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("watchtme>60", "Did you mean 'watch_time'"),
        ("watch_time>long", "holds numbers, and cannot be compared with 'long'"),
        ("device>3", "needs numbers or dates"),
        ("watch_time>900", "No row"),
        ("~completed", "has no column"),
        ("__import__('os')", "has no column"),
        *[(rule, "Cannot read the condition") for rule in ("", "a>", ">1", "a>1 or", "a>1>2", "a|b", "or a")],
    ],
)
def test_a_bad_rule_is_named(read_text, rule, message):
    with pytest.raises(pc.PenchantError, match=message):
        read_text(VIEWS, prefer=rule)


def test_a_label_that_no_row_has_is_reported(read_text):
    with pytest.warns(pc.PenchantWarning, match="tv,phone"):
        read_text(VIEWS, prefer="device!=tv,phone")


def test_on_lists_equals_means_has():
    cells = pl.Series([["Comedy", "War"], [], None, ["Drama"]])
    holds = {
        rule: parse_rule(rule).groups[0][0].holds(cells).tolist() for rule in ("g=war|Drama", "g!=War", "g")
    }
    assert holds == {
        "g=war|Drama": [True, False, False, True],
        "g!=War": [False, True, True, True],
        "g": [True, False, False, True],
    }


@given(st.text("ab \"'|<>=!orand", max_size=14))
def test_any_text_parses_or_is_refused(text):
    try:
        rule = parse_rule(text)
    except pc.PenchantError:
        return
    assert rule.columns


def test_event_types_have_weights_that_add_up(read_text):
    text = "user,item,event,qty\n1,a,view,\n1,a,Cart,\n1,a,purchase,2\n1,b,view,\n1,b,,\n"
    data = read_text(text, event_weights={"view": 1, "cart": 3, "purchase": 5})
    assert (data.matrix().toarray().tolist(), data.provenance.dropped) == ([[14, 1]], {"no event type": 1})
    with pytest.raises(pc.PenchantError, match="No weight was given for the event cart, purchase"):
        read_text(text, event_weights={"view": 1})


def day(number):
    return datetime(2024, 1, number)


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(-4, 4), st.integers(1, 5).map(day)),
        min_size=1,
        max_size=14,
    )
)
def test_returns_cancel_earlier_purchases_and_nothing_else(events):
    held = defaultdict(int)
    for user, item, quantity, _ in sorted(events, key=lambda event: (event[3], -event[2])):
        held[user, item] = max(held[user, item] + quantity, 0)
    data = pc.read(rows(events, "quantity", "date"))
    matrix = data.matrix().todok()
    assert {
        (data.user_ids[int(user)], data.item_ids[int(item)]): total for (user, item), total in matrix.items()
    } == {pair: total for pair, total in held.items() if total}


def test_a_return_never_reaches_across_a_split():
    train, test = pc.split.by_time(
        rows([(1, "a", 2, day(1)), (1, "a", -2, day(9)), (1, "a", 1, day(10))], "quantity", "date"),
        "2024-01-05",
    )
    assert (train.matrix().sum(), test.matrix().sum()) == (2, 1)


def test_a_refund_cancels_whatever_the_sign_of_its_quantity(read_text):
    text = "user,item,event,qty\n1,a,buy,3\n1,a,refund,-1\nuser,item,event,qty\n1,a,refund,1\nTotal,,3,3\n"
    assert read_text(text, event_weights={"buy": 5, "refund": -5}).matrix().sum() == 5


def test_rules_read_numbers_and_flags_as_the_file_writes_them(read_text):
    text = "user;item;secs;done\n1;a;1.200;t\nuser;item;secs;done\n1;b;7;t\n1;c;90;f\n"
    assert read_text(text, prefer="secs>60 and done", decimal=",").to_frame()["weight"].to_list() == [1, 0, 0]
