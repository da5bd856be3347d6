from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penchant as pc
from tests.logs import lists_of, random_log

_rng = np.random.default_rng(0)
ITEMS = pl.DataFrame(
    {
        "item_id": range(500, 540),
        "brand": [None if n % 9 == 0 else "abcd"[n % 4] for n in range(40)],
        "genre": [[g for g in ("Comedy", "Drama", "War") if _rng.random() < 0.4] for _ in range(40)],
        "price": [None if n == 3 else float(n % 10) for n in range(40)],
        "in_stock": _rng.random(40) < 0.8,
        "added": [date(2024, 1 + n % 12, 1) for n in range(40)],
    }
)
ROWS = ITEMS.rows_by_key("item_id", named=True, unique=True)
CONDITIONS = {
    "in_stock": lambda row: row["in_stock"],
    "!in_stock": lambda row: not row["in_stock"],
    "price!<2": lambda row: row["price"] is None or row["price"] >= 2,
    "! price >= 8": lambda row: row["price"] is None or row["price"] < 8,
    "!genre=War|Drama or !'In-Stock'": lambda row: (
        not {"War", "Drama"} & set(row["genre"] or []) or not row["in_stock"]
    ),
    "!brand!=a": lambda row: row["brand"] == "a",
    "price<7": lambda row: row["price"] is not None and row["price"] < 7,
    "Price >= 2": lambda row: row["price"] is not None and row["price"] >= 2,
    "genre=Comedy|Drama": lambda row: bool({"Comedy", "Drama"} & set(row["genre"] or [])),
    "genre!=War": lambda row: "War" not in (row["genre"] or []),
    "brand=a|b|c": lambda row: row["brand"] in ("a", "b", "c"),
    "added>2024-03-01": lambda row: row["added"] > date(2024, 3, 1),
}
RULES = st.fixed_dictionaries(
    {
        "only": st.none() | st.sets(st.sampled_from(sorted(ROWS)), min_size=15),
        "exclude": st.none() | st.sets(st.sampled_from(sorted(ROWS)), max_size=8),
        "where": st.lists(st.sampled_from(list(CONDITIONS)), max_size=3),
        "max_per": st.dictionaries(st.sampled_from(["brand", "genre", "price"]), st.integers(1, 3)),
    }
)


@pytest.fixture(scope="module", params=["ials", "item-knn", "graph"])
def rec(request):
    return pc.fit(pc.read(random_log(items=36), items=ITEMS), request.param)


def walk(ranking, k, only, exclude, where, max_per):
    """Down a whole ranking, taking each item that breaks no rule."""
    used, chosen = Counter(), []
    for item in ranking:
        row = ROWS[item]
        values = {name: row[name] if isinstance(row[name], list) else [row[name]] for name in max_per}
        labels = [(name, value) for name in max_per for value in values[name] if value is not None]
        passes = (only is None or item in only) and item not in (exclude or ())
        fits = all(used[label] < max_per[label[0]] for label in labels)
        if passes and fits and all(CONDITIONS[text](row) for text in where):
            chosen.append(item)
            used.update(labels)
    return chosen[:k]


@given(RULES, st.integers(1, 12), st.sampled_from(["exclude", "allow", "only"]))
def test_any_mix_of_rules_gives_the_best_qualifying_items(rec, rules, k, repeats):
    found = lists_of(rec.recommend(k=k, repeats=repeats, **rules))
    for user, ranking in lists_of(rec.recommend(k=40, repeats=repeats)).items():
        assert found.get(user, []) == walk(ranking, k, **rules)


@given(RULES, st.integers(1, 12))
def test_similar_items_follow_the_same_rules(rec, rules, k):
    found = lists_of(rec.similar([500, 511, 538], k, **rules), by="query_id")
    for item, ranking in lists_of(rec.similar([500, 511, 538], 40), by="query_id").items():
        assert found.get(item, []) == walk(ranking, k, **rules)


@given(RULES, st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_no_dial_breaks_a_rule(rec, rules, diversity, novelty, explore):
    lists = rec.recommend(k=5, diversity=diversity, novelty=novelty, explore=explore, seed=0, **rules)
    for items in lists_of(lists).values():
        assert items == walk(list(dict.fromkeys(items)), 5, **rules)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "prise<3"}, "no column 'prise'. Did you mean 'price'"),
        ({"where": "price<cheap"}, "cheap"),
        ({"where": "added>soon"}, "soon"),
        ({"where": "genre<3"}, "genre"),
        ({"where": {"price": 3}}, "where takes"),
        ({"where": "__import__('os').getcwd()"}, "no column"),
        ({"max_per": {"brnad": 2}}, "Did you mean 'brand'"),
        ({"max_per": {"brand": 0}}, "max_per brand cannot be 0"),
        ({"max_per": "brand"}, "column: count"),
        ({"diversity": 1.5}, "diversity cannot be 1.5"),
        ({"explore": float("nan")}, "explore cannot be nan"),
    ],
    ids=str,
)
def test_a_bad_rule_is_named(rec, options, message):
    with pytest.raises(pc.PenchantError, match=message):
        rec.recommend(101, **options)


def test_a_value_that_no_item_has_is_pointed_out(rec):
    with pytest.warns(pc.PenchantWarning, match="Comdy"):
        assert rec.recommend(101, where="genre=Comdy").is_empty()


@pytest.mark.parametrize(
    "condition",
    [
        *(
            "~in_stock",
            "-in_stock",
            "¬in_stock",
            "in_stock!",
            "not in_stock",
            "!",
            "!(in_stock)",
            "'in_stock",
        ),
        *("-price<2", "price~<2", "price+=2", "price%>2", "brand=!a", "brand!=a && in_stock", "brand~=a"),
        "(in_stock or price<2) and genre",
    ],
)
def test_no_part_of_a_condition_is_dropped(rec, condition):
    with pytest.raises(pc.PenchantError, match=r"Cannot read the condition|has no column"):
        rec.recommend(where=condition)


@pytest.mark.parametrize("rules", [{"max_per": {"!brand": 1}}, {"columns": ["-brand"]}])
def test_punctuation_in_a_column_name_is_not_dropped(rec, rules):
    with pytest.raises(pc.PenchantError, match="has no column"):
        rec.recommend(**rules)


def test_punctuation_in_a_feature_name_is_not_dropped(rec):
    with pytest.raises(pc.PenchantError, match="!brand"):
        rec.similar(features={"!brand": "a"})


def test_columns_that_differ_only_in_punctuation_stay_apart():
    items = pl.DataFrame({"item_id": [1, 2], "off": [5, 0], "Off %": [0, 9], "Price ($)": [1, 2]})
    rec = pc.fit(pc.read([(7, 1), (8, 2)], items=items), "popular")
    listed = [rec.recommend(0, where=text)["item_id"].to_list() for text in ("OFF", "off%", "price>1")]
    assert listed == [[1], [2], [2]]
    changed = rec.update(items=pl.DataFrame({"item_id": [1], "off": [3]}))
    assert changed.items.rows() == [(1, 3, 0, 1), (2, 0, 9, 2)]


def test_no_is_false_beside_a_third_answer():
    items = pl.DataFrame({"item_id": [1, 2, 3], "in_stock": ["Yes", "No", "soon"]})
    rec = pc.fit(pc.read([(7, 1)], items=items), "popular")
    assert rec.recommend(0, where="!in_stock")["item_id"].to_list() == [2]
