from pathlib import Path

import pytest

import penchant as pc


@pytest.fixture(autouse=True)
def files(penchant):
    Path("items.csv").write_text(
        "sku,name,sweet\n1,green tea,0\n2,black tea,0\n3,lemon cake,1\n4,plum cake,1\n"
    )
    Path("log.csv").write_text("user,sku,rating\nann,1,5\nann,3,1\nbo,3,5\nbo,2,1\n")


def test_from_a_catalogue_to_a_first_user(penchant):
    assert penchant("fit --items items.csv -o m").status == 0
    assert penchant("similar m -k 1 --features", "name=a slice of plum").table["item_id"].to_list() == [4]
    assert sorted(item > 2 for item in penchant("starters m -k 2").table["item_id"]) == [
        False,
        True,
    ]  # tea, cake
    Path("more.csv").write_text("sku,name,sweet\n5,mint tea,0\n")
    assert "2 new users and 1 new item" in penchant("update m log.csv --items more.csv -o m").err
    assert sorted(penchant("recommend m --user ann -k 2").table["item_id"]) == [2, 5]


def test_weights_are_shown_by_name(penchant):
    penchant(
        "fit log.csv --items items.csv --item-features name=filter --model "
        "content-regression --set regularization=0 -o m"
    )
    weights = penchant("weights m --user ann").table
    assert dict(weights.select("feature", "weight").iter_rows()) == pytest.approx(
        {"sweet": -4, "(intercept)": 5}, abs=0.01
    )


def test_a_visitor_with_attributes(penchant):
    Path("users.csv").write_text("user,age\nann,20\nbo,60\n")
    penchant("fit log.csv --users users.csv --model hybrid -o m")
    expected = pc.load("m").recommend(features={"age": 55})["score"].to_list()
    assert penchant("recommend m --features age=55").table["score"].to_list() == pytest.approx(
        expected, abs=1e-5
    )
    assert "has to be a number" in penchant("recommend m --features age=old").err


def test_a_fit_can_start_from_the_file_that_it_replaces(penchant):
    penchant("fit log.csv --model ials --set factors=2 --repeats allow -o m")
    assert penchant("fit log.csv --start m --set iterations=3 -o m").status == 0
    assert pc.load("m").model == pc.models.ImplicitALS(factors=2, iterations=3)
    assert pc.load("m").repeats == "allow"
