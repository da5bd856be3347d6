import polars as pl
import pytest

import penchant as pc
from penchant import cli

LOG = {
    "user": [1, 1, 2],
    "item": [1, 2, 2],
    "event": ["view", "buy", "buy"],
    "watch": [90, 70, 80],
    "qty": [1, 2, 3],
}
NEW = {"user": [3, 3], "item": [1, 2], "event": ["view", "buy"], "watch": [2, 99], "qty": [500, 7]}
ITEMS = {"item": [1, 2], "title": ["tea", "cake"], "size": ["S", "M"]}


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ({"event_weights": {"view": 1, "buy": 5}, "weight": False}, [1, 5]),
        ({"prefer": "watch>60"}, [0, 7]),
        ({"weight": False}, [1, 1]),
    ],
    ids=["event weights", "a rule", "no weight"],
)
def test_new_rows_are_read_as_the_log_was(reading, expected, tmp_path):
    path, both = str(tmp_path / "m"), pl.concat([pl.DataFrame(LOG), pl.DataFrame(NEW)])
    pc.fit(pc.read(LOG, **reading), "popular").save(path)
    pl.DataFrame(NEW).write_csv(tmp_path / "new.csv")
    from_python = pc.load(path).update(NEW)
    assert cli.run(["update", path, str(tmp_path / "new.csv"), "-o", path]) == 0
    refitted = pc.fit(pc.read(both, **reading), "popular").history(3)
    assert from_python.history(3).rows() == pc.load(path).history(3).rows() == refitted.rows()
    assert refitted["weight"].to_list() == expected


def test_a_data_set_that_was_read_without_the_rule_is_refused():
    with pytest.raises(pc.PenchantError, match="read with prefer"):
        pc.fit(pc.read(LOG, prefer="watch>60")).update(pc.read(NEW))


@pytest.mark.parametrize(
    "text", ["user,item,watch\n", "user,item,watch\n,1,90\n", "user,item,watch\n4,1,2\n"]
)
def test_a_quiet_day_adds_nothing(text, tmp_path):
    rec = pc.fit(pc.read(LOG, prefer="watch>60"))
    (tmp_path / "new.csv").write_text(text)
    with pytest.warns(pc.PenchantWarning, match="No events were added"):
        assert rec.update(tmp_path / "new.csv").recommend().rows() == rec.recommend().rows()


def test_new_table_rows_join_the_columns_that_the_model_has():
    rec = pc.fit(pc.read(LOG, items=ITEMS))
    updated = rec.update(
        items={"item": [2, 3], "Title": [None, "jam"], "size": ["L", "S|M"]},
        users={"user": [77], "age": [30]},
    )
    assert updated.items.rows() == [(1, "tea", "S"), (2, "cake", "L"), (3, "jam", "S|M")]
    assert updated.users.row(-1) == (77, 30)


def test_an_id_that_only_respells_a_known_one_is_pointed_out():
    with pytest.warns(pc.PenchantWarning, match="differs only in spelling: 001"):
        pc.fit(LOG).update({"user": [1], "item": ["001"]})


def test_ratings_beyond_the_scale_are_pointed_out():
    with pytest.warns(pc.PenchantWarning, match="beyond the model's 1 to 3"):
        pc.fit(pc.read(LOG, rating="qty")).update(NEW)


def test_what_takes_a_new_fit_is_refused():
    with pytest.raises(pc.PenchantError, match="cannot change liked"):
        pc.fit(LOG).update(NEW, liked=3)


def test_given_attributes_add_to_a_users_stored_ones():
    users = {"user": [1, 2], "age": [20, 60], "club": ["a", "b"]}
    rec = pc.fit(pc.read(LOG, users=users), "hybrid")
    assert (
        rec.recommend(2, features={"age": 60}).rows()
        == rec.recommend(2, features={"age": 60, "club": "b"}).rows()
    )
