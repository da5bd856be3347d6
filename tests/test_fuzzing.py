"""Our own parsers give a result or a PenchantError, whatever they are fed.

PENCHANT_FUZZ_EXAMPLES=50000 makes it a long, unseeded search.
"""

import contextlib
import json
import os

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import penchant as pc
from penchant.data.durations import nanoseconds
from penchant.engine import container
from penchant.io.parse.times import parse_times
from tests.logs import described, lists_of, random_log

EXAMPLES = int(os.environ.get("PENCHANT_FUZZ_EXAMPLES", "0"))
fuzzing = settings(
    max_examples=EXAMPLES or 150, derandomize=not EXAMPLES, suppress_health_check=list(HealthCheck)
)
pytestmark = [pytest.mark.filterwarnings("ignore::penchant.PenchantWarning"), pytest.mark.timeout(3_600)]


def made_of(*pieces):
    piece = st.sampled_from(pieces) | st.integers(0, 10**21).map(str) | st.text(max_size=2)
    return st.lists(piece, max_size=9).map("".join)


CONDITIONS = st.tuples(
    st.sampled_from(["price", "in_stock", "title", "tags", "added", "item_id", "", "not "]),
    st.sampled_from(["=", "!=", "<", "<=", ">", ">=", " ", "=="]),
    made_of(
        "|",
        " and ",
        " or ",
        "'",
        '"',
        "(",
        ")",
        "-",
        ".",
        "e",
        "nan",
        "inf",
        "true",
        "2024-01-31",
        "price<",
        ",",
    ),
).map("".join)
DATES = made_of(
    *(
        "2024",
        "01",
        "13",
        "31",
        "99",
        "0",
        "-",
        "/",
        ".",
        ":",
        " ",
        "T",
        "Z",
        "+",
        "Jan",
        "March",
        "PM",
        "UTC",
        ",",
        "e",
    ),
    *("2024-01-31", "31/01/2024", " 10:20", ":30", "+01:00", "1st", "Mon", "d", "h"),
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 40)
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def shop():
    items = pl.DataFrame({"item_id": range(500, 530)}).with_columns(
        price=pl.col("item_id") % 7,
        in_stock=True,
        title=pl.lit("a b"),
        tags=["x", "y"],
        added=pl.date(2024, 1, 31),
    )
    return pc.fit(pc.read(random_log(), items=items), "popular")


@fuzzing
@given(CONDITIONS)
def test_conditions(shop, text):
    with contextlib.suppress(pc.PenchantError):
        kept, whole = shop.recommend("nobody", k=30, where=text), shop.recommend("nobody", k=30)
        assert kept.drop("rank").equals(
            whole.filter(pl.col("item_id").is_in(kept["item_id"].implode())).drop("rank")
        )
        if "item" not in text:  # items that differ only in their ids pass or fail together
            prices = {item % 7 for item in kept["item_id"]}
            assert set(kept["item_id"]) == {item for item in range(500, 530) if item % 7 in prices}


@fuzzing
@given(
    st.lists(DATES, min_size=1, max_size=2) | st.lists(st.floats(), min_size=1, max_size=2),
    st.sampled_from([None, True]),
)
def test_dates(cells, day_first):
    with contextlib.suppress(pc.PenchantError):
        times = parse_times(pl.Series("time", cells), np.ones(len(cells), bool), str, day_first)
        years = times.nanoseconds.cast(pl.Datetime("ns")).dt.year()
        assert len(years) == len(cells)
        assert years.is_between(1699, 2200).all()
    with contextlib.suppress(pc.PenchantError):
        assert nanoseconds(cells[0], "half_life") > 0


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "model"
    pc.fit(
        described(random_log(12, 8, 0.6)), pc.models.Blend(["ials", "item-knn", "content"], rater="mf")
    ).save(path)
    return path


def with_one_change(tree, draw):
    """Goes down to a random place, and replaces or removes what is there."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    if not keys or not draw(st.integers(0, 9)):
        return draw(VALUES)
    key = draw(st.sampled_from(keys))
    if draw(st.integers(0, 9)):
        tree[key] = with_one_change(tree[key], draw)
    else:
        del tree[key]
    return tree


@fuzzing
@given(st.data())
def test_a_model_files_header(saved, data):
    whole, changed = saved.read_bytes(), saved.with_name("changed")
    end = 8 + int.from_bytes(whole[:8], "little")
    header = json.dumps(with_one_change(json.loads(whole[8:end]), data.draw)).encode()
    header += b" " * (-len(header) % 8)
    changed.unlink(missing_ok=True)
    changed.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
    with contextlib.suppress(pc.PenchantError):
        assert pc.load(changed).recommend().equals(pc.load(saved).recommend())


@fuzzing
@given(st.data())
def test_a_manifest_with_a_good_checksum(saved, data):
    (_, manifest, arrays), changed = container.read(saved), saved.with_name("changed")
    original, altered = json.loads(manifest), with_one_change(json.loads(manifest), data.draw)
    container.write(changed, json.dumps(altered), arrays)
    try:
        rec = pc.load(changed)
        lists = rec.recommend(k=8, repeats="allow")
        others = [rec.recommend(history=[500], k=8), rec.similar(500, k=8)]
    except pc.PenchantError:
        assert json.dumps(altered) != json.dumps(original)
        return
    expected, catalogue = pc.load(saved).recommend(k=8, repeats="allow"), set(pc.load(saved).items["item_id"])
    if altered["ranker"] == original["ranker"]:
        assert lists.equals(expected)
    # Other numbers give other scores, but each list still holds every item that the user has not seen.
    seen, listed = lists_of(rec.history(rec.users["user_id"])), lists_of(lists)
    for user, items in seen.items():
        assert len(set(listed.get(user, []))) == len(listed.get(user, []))
        assert {*listed.get(user, []), *items} == catalogue
    for answer in (lists, *others):
        assert answer["score"].is_finite().all()
    assert sorted(others[1]["item_id"]) == sorted(catalogue - {500})
