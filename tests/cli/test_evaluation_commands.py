import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import episodes, random_log


@pytest.fixture(autouse=True)
def files(penchant):
    random_log(100, 30).write_csv("log.csv")
    penchant("split log.csv -o .")
    penchant("fit train.parquet --model mf -o m")


def test_evaluate_answers_as_the_library_does(penchant):
    expected = pc.evaluate(pc.load("m"), "test.parquet", k=[3, 5], liked=3, graded=True)
    line = "evaluate m test.parquet -k 3 5 --liked 3 --graded"
    result = penchant(f"{line} --per-user users.parquet")
    assert_frame_equal(result.table, expected.table)
    assert "rated 3 or more" in result.err
    assert_frame_equal(pl.read_parquet("users.parquet"), expected.per_user)
    assert json.loads(penchant(f"{line} --format json").out) == json.loads(expected.to_json())
    assert penchant(f"{line} --format table").out.split() == str(expected).split()


def test_evaluate_takes_lists_and_predictions(penchant):
    penchant("recommend m --all -o lists.csv")
    penchant("predict m test.parquet -o predictions.jsonl")
    expected = pc.evaluate("m", "test.parquet")
    assert penchant("evaluate lists.csv test.parquet --train train.parquet --metrics ndcg,novelty").table[
        "value"
    ].to_list() == pytest.approx([expected["ndcg"], expected["novelty"]])
    assert penchant("evaluate predictions.jsonl test.parquet").table["value"].to_list() == pytest.approx(
        [expected["rmse"], expected["mae"]]
    )


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("log.csv", {}),
        ("log.csv --folds 2", {"folds": 2}),
        ("log.csv --test 3d --repeats allow", {"test": "3d", "repeats": "allow"}),
        ("train.parquet --test-file test.parquet", {}),
    ],
)
def test_compare_answers_as_the_library_does(penchant, line, options):
    expected = pc.compare("log.csv", [pc.models.ImplicitALS(factors=2, iterations=3), "bias"], **options)
    result = penchant(f"compare {line} --models ials:factors=2,iterations=3 bias")
    assert_frame_equal(result.table[:, :-2], expected.table[:, :-2])
    assert expected.summary in result.err


def test_compare_writes_the_report_and_json(penchant):
    assert penchant("compare log.csv --models bias --report r.html -o r.json").status == 0
    assert "Models compared on log.csv" in Path("r.html").read_text(encoding="utf-8")
    assert json.loads(Path("r.json").read_text())["metric"] == "ndcg@10"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate m test.parquet -o test.parquet", "would be replaced"),
        ("evaluate nothing test.parquet", "no file nothing"),
        ("compare log.csv --report log.csv", "would be replaced"),
        ("compare log.csv --report nowhere/r.html", "folder does not exist"),
        ("compare log.csv --models als", "Did you mean"),
        ("compare log.csv --test-file test.parquet --by random", "already split"),
    ],
)
def test_mistakes(penchant, line, message):
    result = penchant(line)
    assert result.status == 2
    assert message in result.err.splitlines()[-1]


def test_each_command_takes_the_next_item_task(penchant):
    episodes().write_csv("plays.csv")
    penchant("split plays.csv --by leave-last -o last")
    penchant("fit last/train.parquet --model item-knn --task next -o next")
    assert pc.load("next").task == "next"
    for task in ("next", "period"):
        result = penchant(f"evaluate next last/test.parquet --task {task} --format json")
        assert json.loads(result.out) == json.loads(
            pc.evaluate("next", "last/test.parquet", task=task).to_json()
        )
    assert_frame_equal(
        penchant("dials m test.parquet --task next").table, pc.dials("m", "test.parquet", task="next")
    )
    board = json.loads(penchant("compare plays.csv --task next --models sequence --format json").out)
    assert board["settings"]["method"] == "leave one out"
    assert "for the next item" in penchant("tune plays.csv --model ease --task next --trials 1 -o tuned").err
