import json

import pytest

import penchant as pc


@pytest.fixture
def shop(penchant):
    assert penchant("demo -o shop").status == 0
    return pc.load("shop/shop.penchant")


def test_rules_dials_and_reasons_match_the_library(penchant, shop):
    line = "--where price!>=60 --max-per category=2 --explain"
    line += " --diversity 0.4 --novelty 0.2 --explore 0.2 --seed 3"
    found = json.loads(penchant(f"recommend shop/shop.penchant --user C0003 {line} --format json").out)
    dials = {"diversity": 0.4, "novelty": 0.2, "explore": 0.2, "seed": 3}
    expected = shop.recommend("C0003", where="price<60", max_per={"category": 2}, explain=True, **dials)
    assert [(row["item_id"], row["reason"]) for row in found] == expected["item_id", "reason"].rows()
    assert sum(cause["share"] for cause in found[0]["because"]) == pytest.approx(found[0]["score"], rel=1e-4)


def test_shown_lists_feed_exploration(penchant, shop):
    penchant("recommend shop/shop.penchant --user C0003 --explain -o shown.csv")
    assert (
        "10 impressions and 0 clicks"
        in penchant("observe shop/shop.penchant --impressions shown.csv -o b").err
    )
    assert pc.load("b").feedback["impressions"].sum() == 10


def test_dials_prints_a_curve_for_each(penchant, shop):
    penchant("split shop/orders.csv -o parts")
    penchant("fit parts/train.parquet --model ials -o model")
    assert set(penchant("dials model parts/test.parquet").table["dial"]) == {
        "diversity",
        "novelty",
        "explore",
    }
