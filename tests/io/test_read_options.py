"""A fit's read options, in updates and recipes."""

import inspect
import json
from dataclasses import fields
from datetime import datetime

import polars as pl
import pytest
import scipy.sparse

import penchant as pc
from penchant import cli
from penchant.cli.arguments import Reading
from penchant.data.read_options import OPTION_NAMES
from tests.logs import random_log

FEBRUARY_FIRST = datetime(2024, 2, 1)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(name, content):
    if not isinstance(content, str | bytes):
        return content
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def updated(first, options, later):
    pc.fit(pc.read(source("first", first), **options), "popular").save("model")
    return pc.load("model").update(source("later", later))


def test_python_and_the_command_line_take_the_same_options():
    names = {*OPTION_NAMES, "items", "users", "store"}
    assert set(inspect.signature(pc.read).parameters) - {"source"} == names
    assert {field.name.removesuffix("_col") for field in fields(Reading)} == names


SWAPPED = {"user": 2, "item": 1}


@pytest.mark.parametrize(
    ("first", "options", "later"),
    [
        ("10,1\n11,2\n", SWAPPED, "12,3\n"),
        ("10,1\n11,2\n", SWAPPED, "12;3\n"),
        ("10,1\n11,2\n", SWAPPED, {"user_id": [3], "item_id": [12]}),
        ("10,1\n11,2\n", SWAPPED | {"header": False}, "user,item\n3,12\n"),
        ("10,1,5\n11,2,6\n", SWAPPED | {"time": 3}, [(3, 12)]),
        ("10,1,5\n11,2,6\n", SWAPPED | {"time": 3}, {"user": [3], "item": [12]}),
        ([(10, 1), (11, 2)], SWAPPED, [(12, 3)]),
        ("a,b\n10,1\n", SWAPPED, "b,a\n3,12\n"),
        ("a,b\n10,1\n", SWAPPED, "x,y\n12,3\n"),
        ("a,b\n10,1\n", SWAPPED, "12,3\n"),
        ("a,b\n10,1\n", SWAPPED, "user,item\n3,12\n"),
        ("user,item\n10,1\n", SWAPPED, "user,item\n12,3\n"),
        ("0,1\n10,1\n", SWAPPED | {"header": True}, "0,1\n12,3\n"),
        ("0,1\n1,10\n", {"user": 1, "item": 2, "header": True}, "3,12\n"),
        ("a,b\n10,1\n", {"user": "b", "item": "a"}, {"user_id": [3], "item_id": [12]}),
        ("item,user\n10,1\n", {}, [(3, 12)]),
    ],
)
def test_an_update_finds_the_user_and_the_item(first, options, later):
    rec = updated(first, options, later)
    assert rec.history(3)["item_id"].to_list() == [12]
    assert set(rec.users["user_id"]) <= {1, 2, 3}


@pytest.mark.parametrize(
    ("first", "options", "later"),
    [("10,1\n", SWAPPED, "12,3,5\n"), ("10,1\n", SWAPPED, [(12, 3)]), ("item,user\n10,1\n", {}, "12,3\n")],
)
def test_rows_whose_order_could_be_either_are_refused(first, options, later):
    with pytest.raises(pc.PenchantError, match="user in column 2"):
        updated(first, options, later)


def test_a_line_of_words_is_data_where_the_log_had_no_header():
    rec = updated("anna,tea\nbob,cake\n", {"header": False}, "cleo,jam\n")
    assert rec.history("cleo")["item_id"].to_list() == ["jam"]


@pytest.mark.parametrize(
    ("first", "options", "later", "expected"),
    [
        ("2024|31|01", {"time_format": "%Y|%d|%m"}, "2024|01|02", FEBRUARY_FIRST),
        ("2024-31-01", {"time_format": "%Y-%d-%m"}, "2024-01-02", FEBRUARY_FIRST),
        ("2024|31|01", {"time_format": "%Y|%d|%m"}, "2024-02-01", FEBRUARY_FIRST),
        ("2024|31|01", {"time_format": "%Y|%d|%m"}, "1706745600", FEBRUARY_FIRST),
        ("31/01/2024", {}, "01/02/2024", FEBRUARY_FIRST),
        ("01.31.2024", {}, "02.01.2024", FEBRUARY_FIRST),
        ("31/01/2024", {}, "02/13/2024", datetime(2024, 2, 13)),
        ("5000", {"time_format": "ms"}, "6000", datetime(1970, 1, 1, 0, 0, 6)),
        ("100", {}, "36000", datetime(1970, 1, 1, 10)),
        ("1706000000", {}, "1901011200", datetime(2030, 3, 29, 10, 40)),
        ("1706000000000", {"time_format": "ms"}, "1706745600", FEBRUARY_FIRST),
        ("1706000000", {"time_format": "s"}, "1706745600000", FEBRUARY_FIRST),
        ("1706000000", {}, "20240201", FEBRUARY_FIRST),
        ("1706000000", {}, "2024-02-01", FEBRUARY_FIRST),
    ],
)
def test_an_update_reads_times_as_they_were_meant(first, options, later, expected):
    rec = updated(f"user,item,time\n1,1,{first}\n", options, f"user,item,time\n3,1,{later}\n")
    assert rec.history(3)["timestamp"].to_list() == [expected]


def test_iso_times_in_another_source_are_not_read_by_the_format():
    later = {"user_id": [3], "item_id": [1], "timestamp": ["2024-02-01"]}
    rec = updated("user,item,time\n1,1,2024-31-01\n", {"time_format": "%Y-%d-%m"}, later)
    assert rec.history(3)["timestamp"].to_list() == [FEBRUARY_FIRST]


@pytest.mark.parametrize(
    ("first", "options", "later", "expected"),
    [
        ("1;1;1.500", {"decimal": ","}, "3;1;1.200", 1200),
        ("1;1;2,5", {}, "3;1;1.200", 1200),
        ("1;1;2.5", {}, "3;1;1.250", 1.25),
        ('1,1,"2,5"', {}, "3,1,1.200", 1200),
        ("1;1;2,5", {"decimal": ","}, "3,1,1.250", 1.25),
        ("1;1;2,5", {"decimal": ","}, "3;1;4.5", 4.5),
    ],
)
def test_an_update_reads_numbers_as_they_were_meant(first, options, later, expected):
    first, later = (row[1].join(["user", "item", "qty"]) + f"\n{row}\n" for row in (first, later))
    assert updated(first, options, later).history(3)["weight"].to_list() == [expected]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_an_update_is_in_the_fits_encoding_or_in_utf8(encoding):
    first, later = "user,item\n1,café\n".encode(encoding), "user,item\n3,café\n"
    for content in (later.encode(encoding), later.encode()):
        assert updated(first, {"encoding": encoding}, content).items["item_id"].to_list() == ["café"]


def test_a_later_item_table_has_the_encoding_and_the_decimal_mark_of_the_first():
    items = source("items", "item;title;price\n1;thé;2,5\n".encode("cp1252"))
    rec = pc.fit(pc.read([(1, 1)], items=items, table_encoding="cp1252"), "popular")
    rec = rec.update(items=source("more", "item;title;price\n2;café;1.200\n".encode("cp1252")))
    assert rec.items.rows() == [(1, "thé", 2.5), (2, "café", 1200)]


def test_a_matrix_of_ratings_is_updated_by_a_matrix_or_a_frame():
    rec = pc.fit(pc.read(scipy.sparse.csr_array([[5, 0], [0, 1]]), rating=True), "popular")
    for later in (scipy.sparse.csr_array([[0, 3]]), {"user": [0], "item": [1], "rating": [3]}):
        assert rec.update(later).history(0).sort("item_id")["rating"].to_list() == [5, 3]


def test_the_command_remembers_and_a_data_set_read_otherwise_is_refused():
    source("first", "10,1\n11,2\n"), source("later", "12,3\n")
    for line in ("fit first --user-col 2 --item-col 1 --model popular -o m", "update m later -o m"):
        assert cli.run(line.split()) == 0
    rec = pc.load("m")
    assert rec.history(3)["item_id"].to_list() == [12]
    with pytest.raises(pc.PenchantError, match="read with user, item"):
        rec.update(pc.read("later"))
    assert rec.update(pc.read("later", **rec.read_options)).users.height == 3


@pytest.fixture
def log():
    rows = random_log(60, 30)
    rows = rows.with_columns(
        event=pl.when(pl.col("rating") > 3).then(pl.lit("buy")).otherwise(pl.lit("view"))
    )
    rows.write_csv("log.csv")
    return rows


@pytest.mark.parametrize(
    "options",
    [
        "--event-weights view=1 buy=9",
        "--prefer rating>4",
        "--liked 2",
        "--user-col 2 --item-col 1 --time-col none",
        "--seed 7",
        "--index ann --recall 0.5",
    ],
)
def test_a_recipe_gives_the_same_model(log, options):
    first = f"fit log.csv --model ials --set factors=4 {options} --save-recipe r.json -o first"
    for line in (first, "fit log.csv --recipe r.json -o second"):
        assert cli.run(line.split()) == 0
    rec = pc.load("first")
    assert not pc.fit("log.csv", rec.model).recommend().equals(rec.recommend()) or rec.index
    for again in (
        pc.load("second"),
        pc.fit("log.csv", recipe="r.json"),
        pc.fit(pc.read("log.csv", **rec.read_options), recipe=rec.recipe),
    ):
        assert again.recommend().equals(rec.recommend())
        assert (again.recipe, again.index) == (rec.recipe, rec.index)


def test_a_data_set_takes_on_the_recipes_threshold_and_feature_kinds(log):
    ids = log[:, 1].unique().sort()
    items = {"item_id": ids, "shelf": ids % 3}
    rec = pc.fit(pc.read(log, items=items, liked=2, item_features={"shelf": "category"}), "content")
    assert not pc.fit(pc.read(log, items=items), "content").recommend().equals(rec.recommend())
    assert pc.fit(pc.read(log, items=items), recipe=rec.recipe).recommend().equals(rec.recommend())
    recipe = pc.fit(pc.read(log, items=items), pc.models.Hybrid(factors=2)).recipe
    with pytest.warns(pc.PenchantWarning, match="table of items"):
        pc.fit(log.with_columns(brand=log[:, 1] % 2), recipe=recipe)


def test_a_data_set_read_otherwise_than_the_recipe_is_never_fitted_silently(log):
    recipe = pc.fit(pc.read(log, event_weights={"view": 1, "buy": 9}), "popular").recipe
    with pytest.raises(pc.PenchantError, match="read with event_weights"):
        pc.fit(pc.read(log), recipe=recipe)
    with pytest.warns(pc.PenchantWarning, match="another event_weights"):
        other = pc.fit(pc.read(log, event_weights={"view": 1, "buy": 2}), recipe=recipe)
    assert other.read_options["event_weights"] == {"view": 1, "buy": 2}


def test_options_given_beside_a_recipe_come_first_and_a_bare_recipe_leaves_reading_alone(log):
    recipe = pc.fit(pc.read("log.csv", prefer="rating>4"), "ials", seed=3, index="ann").recipe
    source("r.json", json.dumps(recipe))
    line = "fit log.csv --recipe r.json --prefer rating>1 --seed 0 --index exact -o m"
    assert cli.run(line.split()) == 0
    rec = pc.load("m")
    assert (rec.read_options["prefer"], rec.recipe["seed"], rec.index) == ("rating>1", 0, None)
    bare = {"model": "popular", "repeats": "exclude"}
    assert pc.fit(pc.read(log, liked=2), recipe=bare).read_options == {"liked": 2}
