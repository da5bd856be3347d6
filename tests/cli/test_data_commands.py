import json
from pathlib import Path

import polars as pl
import pytest

import penchant as pc
from tests.logs import random_log
from tests.web_logs import assert_same_histories, web_log


@pytest.fixture
def data(penchant):
    random_log().with_columns(title=pl.format("Film {}", "item_id")).write_csv("log.csv")
    return pc.read("log.csv")


def test_inspect_prints_the_summary(penchant, data):
    assert penchant("inspect log.csv").out.split() == str(data.summary()).split()
    assert json.loads(penchant("inspect log.csv --format json").out) == data.summary().to_dict()


def test_fit_says_what_was_dropped(penchant):
    Path("log.csv").write_text("user,\x1b[31mitem id,item\n,1,1\n1,1,1\n")
    said = penchant("fit log.csv -o m").err
    assert "Of 2 rows, 1 dropped (no user)." in said
    assert "\x1b" not in said + penchant("inspect log.csv").out


def test_reading_options_reach_the_reader(penchant):
    Path("log.csv").write_bytes("é;a;view;01/02/2024;9\né;a;buy;02/02/2024;1\n".encode("latin-1"))
    options = (
        "--encoding latin-1 --no-header --month-first --event-col 3 --event-weights "
        "view=1,buy=5 --time-col 4 --prefer column_5<5"
    )
    assert penchant(f"prepare log.csv {options}").out.splitlines()[1:] == [
        "é,a,0.0,2024-01-02 00:00:00,view,1.0",
        "é,a,5.0,2024-02-02 00:00:00,buy,5.0",
    ]


def test_prepare_equals_the_library_and_can_be_applied_and_undone(penchant, data):
    result = penchant(
        "prepare log.csv -o clean.parquet --min-user 8 --min-item 5 --normalize mean --normalizer n.json"
    )
    expected = pc.prepare(data, min_user=8, min_item=5, normalize="mean")
    assert "for a user with fewer than 8 items" in result.err
    assert pc.read("clean.parquet").to_frame().equals(expected.to_frame())
    assert pc.read("clean.parquet").scale == expected.scale
    assert pc.read("clean.parquet").items.equals(expected.items)
    penchant("prepare log.csv --normalizer n.json -o applied.csv")
    assert pc.read("applied.csv").to_frame().equals(expected.normalizer.apply(data).to_frame())
    penchant("prepare applied.csv --normalizer n.json --undo -o undone.csv")
    assert pc.read("undone.csv").to_frame().equals(data.to_frame())


@pytest.mark.parametrize(
    ("options", "cut"),
    [
        ("", pc.split.by_time),
        ("--by time --test 2d", lambda data: pc.split.by_time(data, "2d")),
        ("--by random --test 0.3 --seed 2", lambda data: pc.split.random(data, 0.3, seed=2)),
        ("--by leave-last --test 2", lambda data: pc.split.leave_last(data, 2)),
        ("--by cold-users --known 1", lambda data: pc.split.cold_users(data, known=1)),
        ("--by cold-items", pc.split.cold_items),
    ],
)
def test_split_equals_the_library(penchant, data, options, cut):
    assert "new in the test set" in penchant(f"split log.csv -o parts {options}").err
    for name, part in cut(data)._asdict().items():
        assert pc.read(f"parts/{name}.parquet").to_frame().equals(part.to_frame())


def test_folds_are_numbered(penchant, data):
    penchant("split log.csv --by k-fold --folds 2 --format csv -o parts")
    assert sorted(path.name for path in Path("parts").iterdir()) == [
        "test-1.csv",
        "test-2.csv",
        "train-1.csv",
        "train-2.csv",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prepare log.csv -o log.csv", "would be replaced"),
        ("prepare *.csv -o log.csv", "would be replaced"),
        ("prepare log.csv --undo", "--normalizer"),
        ("prepare log.csv --normalizer log.csv", "not a saved normaliser"),
        ("split log.csv --by random --folds 3 -o parts", "--folds does not go with --by random"),
        ("inspect .", "is a folder"),
    ],
)
def test_mistakes(penchant, data, line, message):
    result = penchant(line)
    assert result.status == 2
    assert message in result.err.splitlines()[-1]


def test_the_commands_say_what_the_events_mean(penchant):
    Path("log.csv").write_text("who,item,trip,bill,did\n1,a,s,,view\n1,a,s,7,buy\n,b,t,,view\n")
    options = "--user-col who --session-col trip --basket-col bill --event-col did --ordered"
    said = " ".join(penchant(f"fit log.csv {options} --model popular -o m").err.split())
    assert "Read 3 events by 1 user and 1 anonymous history on 2 items" in said
    assert "It has 2 sessions, 1 basket, 1 row with no user. The order is by row." in said
    assert "Event types: view (2 rows, weight 1), buy (1 row, weight 5)." in said
    Path("new.csv").write_text("who,item,trip,bill,did\n2,b,u,8,buy\n")
    assert "Event types: buy (1 row, weight 5)." in penchant("update m new.csv -o m").err
    figures = json.loads(penchant(f"inspect log.csv {options} --format json").out)
    assert figures["event_types"] == {"view": {"rows": 2, "weight": 1}, "buy": {"rows": 1, "weight": 5}}
    assert [figures[name] for name in ("users", "anonymous_rows", "sessions", "order")] == [1, 1, 2, "rows"]


def test_none_leaves_out_sessions_baskets_and_types(penchant):
    web_log().drop("quantity").write_csv("log.csv")
    table = penchant("prepare log.csv --session-col none --basket-col none --event-col none").table
    assert table.columns == ["user_id", "item_id", "timestamp"]
    assert table.height == web_log()["user_id"].count()


def test_split_by_sessions_writes_parts_that_read_as_they_were(penchant):
    web_log().drop("timestamp").write_csv("log.csv")
    said = penchant("split log.csv --ordered --by last-sessions --test 0.25 --format csv -o parts").err
    assert "Read them with --ordered." in said
    for name, part in pc.split.last_sessions(pc.read("log.csv", ordered=True), 0.25)._asdict().items():
        assert_same_histories(pc.read(f"parts/{name}.csv", ordered=True).histories, part.histories)
