import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import random_log, rows

TITLES = ["=1+1", "<script>", "[bold]x[/bold] :smile:", "\x1b[31mred\nline", "-minus", "Amélie"]


@pytest.fixture
def rec(penchant):
    random_log().write_csv("ratings.csv")
    pl.DataFrame({"item_id": range(500, 530), "title": TITLES * 5}).write_csv("movies.csv")
    result = penchant(
        "fit ratings.csv --items movies.csv --model ials --set factors=8 iterations=3 --seed 4 -o m"
    )
    assert (result.status, result.out) == (0, "")
    return pc.load("m")


def test_fit_makes_the_model_that_python_makes(rec):
    same = pc.fit(
        pc.read("ratings.csv", items="movies.csv"), pc.models.ImplicitALS(factors=8, iterations=3), seed=4
    )
    assert_frame_equal(rec.recommend(), same.recommend(), check_exact=True)


@pytest.mark.parametrize(
    ("line", "ask"),
    [
        ("recommend m --user 101 102 --user 7 -k 3", lambda rec: rec.recommend([101, 102, 7], k=3)),
        ("recommend m --all --only 500 501 502 --exclude 501", lambda rec: rec.recommend(only=[500, 502])),
        (
            "recommend m --history 500 503 --repeats allow",
            lambda rec: rec.recommend(history=[500, 503], repeats="allow"),
        ),
        (
            "recommend m --user 101 --history 500=1 503=5",
            lambda rec: rec.recommend(101, history={500: 1, 503: 5}),
        ),
        ("recommend m --histories ratings.csv -k 2", lambda rec: rec.recommend(histories="ratings.csv", k=2)),
        ("recommend m --user 101 --task next", lambda rec: rec.recommend(101, task="next")),
        ("rank m --user 101 --item 503 500 --task next", lambda rec: rec.rank(101, [503, 500], task="next")),
        ("rank m --user 101 --item 503 500 9", lambda rec: rec.rank(101, [503, 500, 9])),
        ("similar m --item 500 501 -k 4", lambda rec: rec.similar([500, 501], k=4)),
        ("audience m --item 500 -k 5", lambda rec: rec.audience(500, k=5)),
    ],
)
def test_commands_answer_as_the_library_does(penchant, rec, line, ask):
    expected = ask(rec)
    assert_frame_equal(penchant(line + " --columns").table.cast(expected.schema), expected)


def test_predict_reads_pairs_in_order(penchant, rec):
    Path("pairs.csv").write_text("movie,who\n503,102\n9,101\n")
    expected = rec.predict([(102, 503), (101, 9)])
    assert_frame_equal(penchant("predict m pairs.csv --user-col who").table.cast(expected.schema), expected)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.parquet", pl.read_parquet),
        ("a.JSON", pl.read_json),
        ("a.jsonl", pl.read_ndjson),
        ("a.jsonl.gz", pl.read_ndjson),
    ],
)
def test_all_users_stream_to_a_file(penchant, rec, monkeypatch, name, read):
    expected = rec.recommend(columns="title")
    monkeypatch.setattr("penchant.engine.recommending._ROWS_PER_BATCH", 50)
    assert f"Wrote {expected.height} rows" in penchant(f"recommend m --all -o {name}").err
    assert_frame_equal(read(name).cast(expected.schema), expected)
    assert {path.name for path in Path().iterdir()} == {"ratings.csv", "movies.csv", "m", name}


def test_titles_stay_text(penchant, rec):
    line = "recommend m --user stranger -k 30"
    assert set(penchant(line).table["title"]) == {"'=1+1", "'-minus", *TITLES[1:4], "Amélie"}
    assert {row["title"] for row in json.loads(penchant(line + " --format json").out)} == set(TITLES)
    shown = penchant(line + " --format table").out
    assert "[bold]x[/bold] :smile:" in shown
    assert "\x1b" not in shown


def test_large_and_padded_ids_come_out_exactly(penchant):
    rows([(2**53 + 1, "007"), (2**53 + 2, "-x")]).write_csv("log.csv")
    penchant("fit log.csv -o m")
    assert penchant("recommend m --all --repeats only").out.count("9007199254740993,007,1,") == 1
    answer = json.loads(penchant("recommend m --user 9007199254740993 --format json").out)
    assert (answer[0]["user_id"], answer[0]["item_id"]) == ("9007199254740993", "-x")


def test_ignored_ids_are_reported_on_standard_error(penchant, rec):
    result = penchant("recommend m --history 500 ghost")
    assert result.err == "Ignored 1 unknown id in history: ghost.\n"
    assert result.table["item_id"].to_list() == rec.recommend(history=[500])["item_id"].to_list()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recomend m", "recommend"),
        ("recommend m", "--all"),
        ("recommend m --all --user 1", "--all"),
        ("recommend m --usr 1", "--user"),
        ("recommend m --user", "--user"),
        ("recommend m --all -k ten", "ten"),
        ("recommend m --all -k 0", "k cannot be 0"),
        ("recommend m --all -o out.txt", "End its name with .csv"),
        ("recommend m --all -o out.csv --format json", "does not match"),
        ("recommend m --all -o nowhere/out.csv", "folder does not exist"),
        ("recommend m --all --histories ratings.csv", "Say whom to list for"),
        ("recommend m --histories ratings.csv -o ratings.csv", "would be replaced"),
        ("recommend m --history 500=good", "give a number"),
        ("recommend ratings.csv --all", "not a Penchant model file"),
        ("similar m --item ghost", "no item ghost"),
        ("fit nothing.csv -o n", "no file nothing.csv"),
        ("fit ratings.csv", "--output"),
        ("fit ratings.csv -o ratings.csv", "would be replaced"),
        ("fit ratings.csv -o n --model als", "Did you mean 'ials'"),
        ("fit ratings.csv -o n --model ials --set factor=3", "Did you mean 'factors'"),
        ("fit ratings.csv -o n --model ials --set factors", "NAME=VALUE"),
        ("fit ratings.csv -o n --set factors=3", "--model"),
        ("fit ratings.csv -o n --user-col nobody", "has no column 'nobody'"),
        ("demo -o m", "Name a new one"),
    ],
)
def test_a_mistake_exits_2_with_one_line(penchant, rec, line, message):
    result = penchant(line)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_the_demo_says_it_is_simulated_and_finds_the_tastes(penchant):
    assert "simulated" in penchant("demo -o shop").out
    rec = pc.load("shop/shop.penchant")
    gardeners = rec.users.filter(taste="gardener")["user_id"]
    assert (rec.recommend(gardeners, k=5, columns="category")["category"] == "Garden").mean() > 0.7
    assert penchant("fit shop/orders.csv --items shop/products.csv --model ials -o again").status == 0
    assert_frame_equal(pc.load("again").recommend(), rec.recommend())


def test_fit_chooses_and_says_so_and_its_recipe_fits_again(penchant):
    penchant("demo -o shop")
    said = penchant("fit shop/orders.csv --trials 2 --metric recall@5 --save-recipe r.json -o first").err
    assert "Recall@5  trials  model" in said
    assert "times popularity's" in said
    assert "Chose" not in penchant("fit shop/orders.csv --recipe r.json -o second").err
    assert_frame_equal(pc.load("first").recommend(), pc.load("second").recommend())
    assert penchant("tune shop/orders.csv --model ials --set factors=8 --trials 2 -o tuned").status == 0
    assert pc.load("tuned").model.factors == 8


def test_models_lists_models_and_options(penchant):
    assert penchant("models").table["model"].to_list() == list(pc.models.REGISTRY)
    assert "confidence" in penchant("models ials").table["option"]


def test_movielens_from_file_to_titles(penchant, real_data):
    folder = real_data / "ml-latest-small"
    penchant("fit --model ials -o m", folder / "ratings.csv", "--items", folder / "movies.csv")
    assert penchant("recommend m --user 1 -k 10").table["title"].is_not_null().sum() == 10
    assert "Toy Story 2 (1999)" in penchant("similar m --item 1 -k 5").table["title"]
