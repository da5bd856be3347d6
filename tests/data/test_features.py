import datetime

import numpy as np
import polars as pl
import pytest

import penchant as pc
from penchant.data.attributes.features import Encoder, Features

TABLE = pl.DataFrame(
    {
        "item_id": [1, 2, 3],
        "title": ["Red TEA cup", "red mug", None],
        "brand": ["Ash", "ash ", "Elm"],
        "tags": ["a|b", "b", None],
        "price": [2.0, None, 10.0],
        "added": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        "vector": [[1.0, 0.0], [0.0, 2.0], None],
        "in_stock": [True, False, True],
    }
)


def encoded(table, **kinds):
    data = pc.read(items=table, item_features=kinds)
    return Features(Encoder.fit(data.items, data.kinds("item")), data.items)


def test_kinds_are_inferred_shown_and_can_be_overridden():
    data = pc.read(items=TABLE, item_features={"added": "filter"})
    assert data.kinds("item") == {
        "title": "text",
        "brand": "category",
        "tags": "labels",
        "price": "number",
        "added": "filter",
        "vector": "embedding",
        "in_stock": "filter",
    }
    assert "brand (category)" in str(data.summary())


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"prise": "number"}, "price"),
        ({"brand": "number"}, "cannot be a feature"),
        ({"brand": "txt"}, "text"),
    ],
)
def test_a_wrong_kind_is_refused(kinds, message):
    with pytest.raises(pc.PenchantError, match=message):
        pc.read(items=TABLE, item_features=kinds)


def test_the_plain_form_keeps_numbers_and_marks_labels():
    features = encoded(TABLE.select("item_id", "brand", "tags", "price", "vector"))
    assert features.encoder.names() == [
        "brand=ash",
        "brand=elm",
        "tags=b",
        "tags=a",
        "price",
        "vector[0]",
        "vector[1]",
    ]
    expected = [[1, 0, 1, 1, 2, 1, 0], [1, 0, 1, 0, 6, 0, 2], [0, 1, 0, 0, 10, 0.5, 1]]
    np.testing.assert_allclose(features.plain.to_scipy().toarray(), expected)


def test_text_is_sublinear_tf_times_smooth_idf():
    features = encoded({"item_id": [1, 2, 3], "title": ["tea tea, cup", "Cup", "pot"]})
    assert features.encoder.names() == ["title:cup", "title:pot", "title:tea"]
    first = np.array([1 + np.log(4 / 3), 0, (1 + np.log(2)) * (1 + np.log(4 / 2))])
    np.testing.assert_allclose(
        features.weighted.to_scipy().toarray()[0], first / np.linalg.norm(first), rtol=1e-6
    )


def test_a_later_row_encodes_as_it_would_have_in_the_table():
    features = encoded(TABLE.drop("added"))
    again = Features(features.encoder, TABLE.to_dicts())
    np.testing.assert_array_equal(again.weighted.to_scipy().toarray(), features.weighted.to_scipy().toarray())


@pytest.mark.parametrize(
    ("titles", "asked"),
    [
        (["红色陶瓷茶杯", "无线蓝牙耳机", "儿童运动鞋"], "蓝牙音箱和耳机"),
        (["赤い湯のみ", "ワイヤレスイヤホン", "子供の運動靴"], "ｲﾔﾎﾝケース"),
        (["लाल कप", "नीली किताब", "हरा जूता"], "किताब"),
    ],
)
def test_words_are_found_in_other_scripts(titles, asked):
    rec = pc.fit(pc.read(items={"item_id": [1, 2, 3], "title": titles}))
    assert rec.similar(features={"title": asked}, k=1).select("item_id", "source").row(0) == (2, "content")
