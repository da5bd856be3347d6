"""Ids and times in the types that database drivers and columnar files give."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import penchant as pc

PAIRS = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 2), (2, 3)]


def uuid(number):
    return UUID(int=0xABCDEF << 100 | number)


# For each kind of id: how to make one, and the other ways to ask for it.
KINDS = {
    "uuid": (uuid, [str, lambda one: one.hex, lambda one: str(one).upper(), lambda one: one.bytes]),
    "whole": (lambda n: Decimal(n + 100), [str, int, float]),
    "scaled": (lambda n: Decimal(f"{n + 100}.00"), [str, int, float, lambda one: one.normalize()]),
    "fraction": (lambda n: Decimal(f"{n / 2:.2f}"), [str, float, lambda one: one.normalize()]),
    "long": (lambda n: Decimal(10**39 + n), [str, int]),
}


def parquet(columns, folder):
    pq.write_table(pa.table(columns), path := folder / f"{len(list(folder.iterdir()))}.parquet")
    return path


def objects(columns):
    return pl.DataFrame([pl.Series(name, cells, pl.Object) for name, cells in columns.items()])


SOURCES = {
    "rows": lambda columns, _: [tuple(columns), *zip(*columns.values(), strict=True)],
    "records": lambda columns, _: pd.DataFrame(columns, dtype=object).to_dict("records"),
    "columns": lambda columns, _: columns,
    "numpy": lambda columns, _: np.array([tuple(columns), *zip(*columns.values(), strict=True)], object),
    "pandas": lambda columns, _: pd.DataFrame(columns),
    "pandas on arrow": lambda columns, _: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars objects": lambda columns, _: objects(columns),
    "lazy objects": lambda columns, _: objects(columns).lazy(),
    "arrow": lambda columns, _: pa.table(columns),
    "parquet": parquet,
}


@pytest.mark.parametrize(
    ("kind", "source"),
    # Polars reads no Parquet decimal of more than 38 digits.
    [(kind, source) for kind in KINDS for source in SOURCES if (kind, source) != ("long", "parquet")],
)
def test_an_id_is_found_however_it_is_asked(kind, source, tmp_path):
    make, spellings = KINDS[kind]

    def table(**columns):
        return SOURCES[source](columns, tmp_path)

    log = table(user=[make(user) for user, _ in PAIRS], item=[make(item) for _, item in PAIRS])
    items = table(item=[make(n) for n in range(5)], title=list("abcde"))
    users = table(user=[make(n) for n in range(3)], title=list("xyz"))
    pc.fit(pc.read(log, items=items, users=users), "item-knn").save(tmp_path / "model")
    rec = pc.load(tmp_path / "model")
    assert (rec.users["title"].to_list(), rec.items["title"].to_list()) == (list("xyz"), list("abcde"))

    def titles(*user, **options):
        return "".join(rec.recommend(*user, columns=["title"], **options)["title"])

    for spell in (lambda one: one, *spellings):
        ids = [spell(make(n)) for n in range(5)]
        assert rec.recommend(ids[0], k=1, columns=["title"]).select("source", "title").row(0) == (
            "item-knn",
            "c",
        )
        assert rec.recommend(ids[:3] * 100, k=1)["source"].unique().to_list() == ["item-knn"]
        assert titles(ids[0], only=ids[3:], exclude=ids[4]) == "d"
        assert titles(history={ids[3]: 1}, k=1) == "c"
        assert rec.predict([(ids[0], ids[2])])["source"].to_list() == ["item-knn"]
    assert rec.predict(table(user=[make(0)], item=[make(2)]))["source"][-1] == "item-knn"
    grown = rec.update(table(user=[make(0), make(8)], item=[make(2), make(2)]))
    assert (grown.users.height, grown.items.height, grown.history([make(0), make(8)]).height) == (4, 5, 4)


def test_uuids_come_back_as_they_are_written():
    data = pc.read(pl.DataFrame({"user": [uuid(1).bytes], "item": [b"\x01\xff"]}))
    assert data.to_frame().row(0) == (str(uuid(1)), "01ff")


@pytest.mark.parametrize(
    ("stored", "given"), [(lambda n: uuid(n).hex, uuid), (lambda n: f"{n}.00" if n else "x", Decimal)]
)
def test_an_update_in_another_spelling_adds_no_second_user(stored, given):
    rec = pc.fit([(stored(user), item) for user, item in PAIRS], "popular")
    grown = rec.update([(given(1), 3), (given(9), 3)])
    assert (grown.users.height, grown.history(given(1)).height, grown.history(given(9)).height) == (4, 4, 1)


def test_text_with_another_count_of_zeros_is_another_id():
    assert pc.read([("1.10", 1), ("1.2", 1)]).log.user_ids.index(["1.1", "1.20", "1.2"]).tolist() == [
        -1,
        -1,
        1,
    ]


@pytest.mark.parametrize("source", ["rows", "records", "columns", "pandas"])
@pytest.mark.parametrize(
    "users",
    [
        [uuid(1), None, str(uuid(1)), "x"],
        ["x", uuid(1), None, uuid(1)],
        [Decimal(1), Decimal("NaN"), Decimal("1.0"), 2],
    ],
)
def test_blanks_and_mixed_types_among_objects(source, users):
    data = pc.read(SOURCES[source]({"user": users, "item": [1, 2, 3, 4]}, None))
    assert (data.n_users, len(data), data.provenance.dropped) == (2, 3, {"no user": 1})


def test_decimal_ratings_and_attributes_are_numbers():
    log = pd.DataFrame({"user": [1, 1], "item": [1, 2], "rating": [Decimal("4.500"), Decimal(2)]})
    items = pd.DataFrame({"item": [1, 2], "price": [Decimal("1.200"), Decimal("30.000")]})
    data = pc.read(log, items=items)
    assert (data.log.ratings.tolist(), data.items["price"].to_list()) == ([4.5, 2], [1.2, 30])


def test_a_uuid_attribute_can_be_asked_for():
    items = pa.table({"item": [1, 2], "seller": [uuid(1), uuid(2)]})
    rec = pc.fit(pc.read([(1, 1)], items=items), "popular")
    assert rec.recommend(5, where=f"seller={uuid(2)}")["item_id"].to_list() == [2]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("minutes", [330, -210])
def test_a_zone_that_is_an_offset(source, minutes, tmp_path):
    instant = datetime(2024, 1, 31, 14, 5, 9)
    local = (instant + timedelta(minutes=minutes)).replace(tzinfo=timezone(timedelta(minutes=minutes)))
    log = SOURCES[source]({"user": [1], "item": [1], "time": [local]}, tmp_path)
    items = SOURCES[source]({"item": [1, 2], "date": [local, local + timedelta(minutes=2)]}, tmp_path)
    data = pc.read(log, items=items)
    assert data.to_frame()["timestamp"].to_list() == [instant]
    pc.fit(data, "popular").save(tmp_path / "model")
    listed = pc.load(tmp_path / "model").recommend(5, where="date>2024-01-31 14:06:00 Z", columns=["date"])
    assert [row[1] for row in listed.rows()] == [2]


@pytest.mark.parametrize(
    "text",
    [
        *(f"2024-01-31 14:05:09{zone}" for zone in (" Z", " z", "UTC", ".000 Z", " +0000 UTC", "Z[UTC]")),
        *(f"2024-01-31 19:35:09{zone}" for zone in (" +05:30", " UTC+05:30", " +0530 IST", " +0530 +0530")),
        "2024-01-31T19:35:09+05:30[Asia/Kolkata]",
        "Wed Jan 31 2024 19:35:09 GMT+0530 (India Standard Time)",
        "1/31/2024 2:05:09 PM Z",
    ],
)
def test_zones_in_text(text):
    assert pc.read([("user", "item", "time"), (1, 1, text)]).to_frame().row(0)[2] == datetime(
        2024, 1, 31, 14, 5, 9
    )


def test_a_zone_name_alone_is_refused():
    with pytest.raises(pc.PenchantError, match="not a date or time"):
        pc.read([("user", "item", "time"), (1, 1, "2024-01-31 19:35:09 IST")])
