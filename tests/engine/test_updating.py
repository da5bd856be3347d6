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
        ({"prefer": "watch>60"}, [0, 35]),
        ({"weight": False}, [1, 5]),
        ({"weight": False, "event": False}, [1, 1]),
    ],
    ids=["event weights", "a rule", "no weight", "no types"],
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


def timed(*rows, unit=1):
    frame = pl.DataFrame(list(rows), ["user", "item", "qty", "time"], orient="row")
    return frame.with_columns(pl.col("time") * unit + 19_000 * 86_400)


@pytest.mark.parametrize("unit", [1, 86_400], ids=["seconds", "dates"])
@pytest.mark.parametrize("reading", [{}, {"rating": "qty"}, {"weight": False}], ids=str)
@pytest.mark.parametrize("has_times", [True, False])
def test_a_retried_update_changes_nothing_and_says_so(unit, reading, has_times, tmp_path):
    old = timed((1, 1, 5, 1), (1, 2, 1, 2), (2, 2, 3, 3), unit=unit)
    new = timed((1, 1, 2, 4), (1, 1, 2, 4), (3, 3, 4, 5), (3, 3, 1, 6), (2, 2, 3, 6), unit=unit)
    pc.fit(pc.read(old if has_times else old.drop("time"), **reading), "ials").update(new).save(
        tmp_path / "once"
    )
    once = pc.load(tmp_path / "once")
    assert once.history([1, 2, 3]).height == (4 if "rating" in reading else 8)
    with pytest.warns(pc.PenchantWarning, match="already has all of these rows"):
        twice = once.update(new)
    assert twice.history([1, 2, 3]).equals(once.history([1, 2, 3]))
    assert twice.recommend().equals(once.recommend())


def test_a_return_in_an_update_cancels_an_earlier_purchase_once():
    rec, returned = pc.fit(timed((1, 1, 5, 1), (2, 2, 1, 2)), "popular"), timed((1, 1, -2, 3), (1, 1, 4, 4))
    once = rec.update(returned)
    assert once.history(1)["weight"].to_list() == [3, 0, 4]
    with pytest.warns(pc.PenchantWarning, match="already has all of these rows"):
        assert once.update(returned).history(1)["weight"].to_list() == [3, 0, 4]


def test_an_export_that_overlaps_the_last_adds_only_its_new_rows():
    rec = pc.fit(timed((1, 1, 1, 1), (1, 2, 1, 2)), "popular")
    with pytest.warns(pc.PenchantWarning, match="Left out 1 of the 4 rows"):
        after = rec.update(timed((1, 2, 1, 2), (1, 2, 1, 2), (1, 1, 7, 1), (1, 3, 1, 3)))
    assert after.history(1).select("item_id", "weight").rows() == [(1, 1), (1, 7), (2, 1), (2, 1), (3, 1)]


def test_with_dates_alone_a_second_purchase_on_the_same_day_counts():
    rec = pc.fit(timed((1, 1, 1, 1), (1, 2, 1, 2), unit=86_400), "popular")
    with pytest.warns(pc.PenchantWarning, match="Left out 1 of the 3 rows"):
        after = rec.update(timed((1, 1, 1, 1), (1, 2, 1, 2), (2, 2, 1, 2), unit=86_400))
    assert after.history(1)["item_id"].to_list() == [1, 2, 2]


def test_types_that_the_fit_lacked_weigh_as_shares_of_a_purchase():
    rec = pc.fit({"user": [1, 1, 2], "item": [1, 2, 2]}, "item-knn")
    for user, kinds in enumerate([["view", "buy"], ["click", "cart"], ["click", "share"]], 3):
        rec = rec.update({"user": [user] * 2, "item": [1, 2], "event": kinds})
    assert rec.history([3, 4, 5])["weight"].to_list() == pytest.approx([0.2, 1, 1, 0.6, 1, 1])


def test_later_views_do_not_lower_the_weight_of_a_usual_event():
    rec = pc.fit({"user": [1, 1, 2], "item": [1, 2, 2]}, "item-knn")
    viewed = rec.update({"user": range(3, 23), "item": [1] * 20, "event": ["view"] * 20})
    assert viewed.history([3])["weight"].to_list() == pytest.approx([0.2])
    assert viewed.histories.typical_weight == 1
