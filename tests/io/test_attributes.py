import polars as pl
import pytest

import penchant as pc

LOG = [(1, 1), (1, 2)]


def test_cells_get_their_types(file):
    table = file(
        "Catalogue\n\n"
        "id;title;genres;tags;price;stock;in_stock;zip;vector;note\n"
        "1;Heat|Cold;Comedy|Drama;['a, b', \"c\"];2,5;3;Yes;02139;[0.5, 1];n/a\n"
        "2;1984;Drama;[];n/a;;no;10001;[-1e-1, 2];  fine \n"
    )
    assert pc.read(LOG, items=table).items.rows() == [
        (1, "Heat|Cold", ["Comedy", "Drama"], ["a, b", "c"], 2.5, 3, True, "02139", [0.5, 1], "n/a"),
        (2, "1984", ["Drama"], [], None, None, False, "10001", [-0.1, 2], "fine"),
    ]


@pytest.mark.parametrize("name", ["items.csv", "items.jsonl", "items.parquet"])
def test_lists_survive_each_format(tmp_path, name):
    table = pl.DataFrame({"item_id": [1, 2], "genres": [["Comedy", "Drama"], ["War"]], "price": [1.5, 2.0]})
    pc.write(table, tmp_path / name)
    assert pc.read(LOG, items=tmp_path / name).items.equals(table)


def test_a_table_with_no_header_has_ids_titles_and_genres(file):
    items = pc.read(LOG, items=file('1::"Heat" (1995)::Crime|Drama\n2::Book::\n', "movies.dat")).items
    assert items.columns == ["item_id", "title", "genres"]
    assert items.row(0) == (1, '"Heat" (1995)', ["Crime", "Drama"])


def test_user_tables_read_the_same_way(file):
    data = pc.read(LOG, users=file("Customer ID,age,likes\n1,30,a|b\n9,41,\n1,31,a|b\n"))
    assert data.users.rows() == [(1, 31, ["a", "b"]), (9, 41, None)]
    assert "1 row repeated an id" in str(data.summary())
    assert pc.fit(data).audience(1, repeats="allow", columns="age")["age"].to_list() == [31]


def test_attributes_in_the_log_take_each_items_most_frequent_value(read_text):
    text = (
        "user,item,Description,Country\n1,a,Mug "
        ",UK\n2,a,damaged,UK\n3,a,Mug,UK\n4,a,,UK\n5,a,,UK\n6,a,,UK\n1,b,,UK\n"
    )
    data = read_text(text)
    assert (data.items.rows(), data.provenance.unused) == ([("a", "Mug"), ("b", None)], ("Country",))


def test_a_customers_name_is_no_item_attribute(read_text):
    assert read_text("user,item,name\n1,a,Ann\n2,a,Bo\n3,a,Cy\n").items.columns == ["item_id"]


def test_leading_zeros_on_one_side_are_reported_and_add_no_phantom_items():
    with pytest.warns(
        pc.PenchantWarning, match="Few ids matched.*the log has 007, 012, and the table has 7, 12"
    ):
        data = pc.read(
            [(1, "007"), (1, "012"), (1, "100")], items={"item": [7, 12, 100, 500], "title": list("abcd")}
        )
    assert data.items.rows() == [("007", None), ("012", None), ("100", "c"), ("500", "d")]
    assert "Few ids matched" in str(data.summary())


def test_a_table_of_other_ids_is_reported():
    with pytest.warns(pc.PenchantWarning, match="describes 0 of the log's 2 items.*the table has x"):
        pc.read(LOG, items={"item": ["x"], "title": ["X"]})


def test_a_table_needs_an_id_column():
    with pytest.raises(pc.PenchantError, match="which column of The table holds the item ids"):
        pc.read(LOG, items={"a": [1], "b": [2]})


def test_the_decimal_mark_holds_for_attributes_too(file):
    table = file("item;kg\n1;1,250\n2;2,500\nitem;kg\nTotal;3,750\n")
    with pytest.raises(pc.PenchantError, match=r"kg holds '1,250'.*--decimal"):
        pc.read(LOG, items=table)
    assert pc.read(LOG, items=table, decimal=",").items.rows() == [(1, 1.25), (2, 2.5)]


def test_tables_may_have_another_encoding(file):
    log, table = file("user,item\n1,é\n".encode("latin-1")), file("code,title\né,Café\n", "items.csv")
    assert pc.read(log, items=table, encoding="latin-1", table_encoding="utf-8").items.rows() == [
        ("é", "Café")
    ]


def test_a_word_that_ends_in_id_is_no_id():
    items = {"item_id": [1, 2, 3], "price_paid": [1.5, 2.5, 4.0], "tmdbId": [7, 8, 9]}
    assert pc.read(items=items).kinds("item") == {"price_paid": "number", "tmdbId": "filter"}
