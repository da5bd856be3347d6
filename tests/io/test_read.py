import multiprocessing
import os
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from polars.testing import assert_frame_equal

import penchant as pc
from tests.logs import random_log, rows

LOG = random_log()


@pytest.mark.parametrize(
    "form",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_dicts,
        pl.DataFrame.rows,
        pl.DataFrame.to_numpy,
    ],
)
def test_frames_of_any_library_read_alike(form):
    assert_frame_equal(pc.read(form(LOG)).to_frame(), pc.read(LOG).to_frame())


def test_clean_files_read_alike(tmp_path):
    LOG.write_csv(tmp_path / "a.csv")
    LOG.write_csv(tmp_path / "a.tsv", separator="\t")
    LOG.write_parquet(tmp_path / "a[1].parquet")
    expected = LOG.with_columns(
        pl.col("rating").cast(pl.Float32), pl.from_epoch("timestamp").cast(pl.Datetime("ns"))
    )
    for path in tmp_path.iterdir():
        assert_frame_equal(pc.read(path).to_frame(), expected)


def test_a_sparse_matrix_keeps_its_shape_and_values():
    matrix = scipy.sparse.csr_matrix(np.array([[0, 0, 0, 0], [2, 0, 5, 0], [0, 0, 1, 0]]))
    data = pc.read(matrix)
    assert data.to_frame().rows() == [(1, 0, 2), (1, 2, 5), (2, 2, 1)]
    np.testing.assert_array_equal(data.matrix().toarray(), matrix.toarray())
    assert (data.scale, pc.read(matrix, rating=True).scale.high) == (None, 5)
    assert pc.fit(data).recommend(0, k=1).row(0)[1::3] == (2, "fallback:popular")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["7", "-3", "0", str(2**63 - 1)], [7, -3, 0, 2**63 - 1]),
        (["17850.0", "12.0"], [17850, 12]),
        (["007", "7"], None),
        (["+7", "7"], None),
        (["-0", "0"], None),
        (["7.0", "7"], None),
        (["1e3", "7"], None),
        (["٣", "7"], None),
        ([str(2**53 + 1), str(2**64 + 1)], None),
        (["NA", "null", "7"], None),
    ],
)
def test_ids_are_kept_exactly(read_text, written, expected):
    for data in (
        read_text("user,item\n" + "".join(f"{user},1\n" for user in written)),
        pc.read(rows([(user, 1) for user in written])),
    ):
        assert data.to_frame()["user_id"].to_list() == (expected or written)


def test_a_leading_zero_far_down_a_file_is_kept(read_text):
    data = read_text("user,item,rating\n" + "".join(f"{n},7,4\n" for n in range(5_000)) + "1,007, 3\n")
    assert data.item_ids.to_list() == ["007", "7"]
    assert data.to_frame().row(-1) == (1, "007", 3)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([17850.0, np.nan, 3.0]), [17850, 3]),
        (pd.Series([1, None, "a"]), ["1", "a"]),
        (pd.Series([2**70, None, 1]), [str(2**70), "1"]),
        (pd.Series([2**53 + 1, None, 1], dtype="Int64"), [2**53 + 1, 1]),
        (pd.Series([2**64 - 1, 1, 2], dtype="uint64"), [str(2**64 - 1), "1", "2"]),
        (pd.Series(["b", None, "a"], dtype="category"), ["b", "a"]),
        (pd.Series([5, None, 3], dtype="category"), [5, 3]),
    ],
)
def test_pandas_ids_of_any_type(column, expected):
    assert pc.read(pd.DataFrame({"user": column, "item": 1})).to_frame()["user_id"].to_list() == expected


def test_ids_that_a_float_has_rounded_are_refused():
    with pytest.raises(pc.PenchantError, match="digits may be lost"):
        pc.read(pa.table({"user": [2.0**60], "item": [1]}))


def test_indices_follow_the_sorted_ids():
    data = pc.read(rows([(10, "b"), (9, "a"), (10, "a"), (10, "a")]))
    assert (data.user_ids.to_list(), data.item_ids.to_list()) == ([9, 10], ["a", "b"])
    assert data.matrix().toarray().tolist() == [[1, 0], [2, 1]]


def test_a_pair_rated_twice_keeps_its_latest_rating():
    log = rows(
        [(1, 1, 2, datetime(2024, 1, 9)), (1, 2, 3, datetime(2024, 1, 1)), (1, 1, 5, datetime(2024, 1, 2))],
        "rating",
        "time",
    )
    assert pc.read(log).to_frame()["rating"].to_list() == [2, 3]
    assert pc.read(log, time=False).to_frame()["rating"].to_list() == [3, 5]
    assert pc.read(log).provenance.dropped == {"replaced by a later rating of the same item": 1}


def test_blank_users_are_dropped_and_counted(read_text):
    data = read_text('user,item\n,1\n" ",2\n"",3\na,\nb,4\n')
    assert (data.to_frame().rows(), data.provenance.dropped) == ([("b", 4)], {"no user": 3, "no item": 1})


def test_text_in_a_number_column_names_the_line_and_the_value(read_text):
    with pytest.raises(pc.PenchantError, match=r"log.csv, line 5: rating is 'five', which is not a number"):
        read_text('user,item,rating\n1,"two\nlines",4\n\n1,2,five\n')


@pytest.mark.parametrize(
    ("scale", "liked"), [((1, 5), 3.8), ((0, 10), 7), ((0, 1), 0.7), ((-10, 10), 4), ((-9, -1), 0)]
)
def test_a_like_is_70_percent_up_the_scale_and_never_negative(scale, liked):
    assert pc.read(rows([(1, 1, scale[0]), (1, 2, scale[1])], "rating")).scale.liked == liked


def test_the_catalogue_holds_items_with_no_interactions():
    items = pd.DataFrame({"movieId": ["x", "2"], "title": ["New", "Two"]}).set_index("movieId")
    data = pc.read(rows([(1, 2), (1, 10)]), items=items)
    assert data.items.rows() == [("10", None), ("2", "Two"), ("x", "New")]
    assert data.to_frame()["item_id"].to_list() == ["2", "10"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_reading_after_a_fork_is_refused_rather_than_left_hanging():
    pc.read(LOG)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(pc.PenchantError, match="spawn"):
        pool.apply_async(pc.read, ([(1, 2)],)).get(60)


def test_rows_may_start_with_a_header_and_come_one_by_one():
    assert pc.read(iter([["item", "user"], [1, 2]])).to_frame().rows() == [(2, 1)]


def test_a_pivoted_frame_is_refused():
    with pytest.raises(pc.PenchantError, match="a column for each item"):
        pc.read(LOG.to_pandas().pivot(index="user_id", columns="item_id", values="rating"))


def test_data_sets_and_any_frame_can_be_prepared_and_written(tmp_path):
    for table in (pc.prepare(LOG), LOG.to_pandas(), LOG.iter_slices(50)):
        pc.write(table, tmp_path / "a.csv")
        assert_frame_equal(pc.read(tmp_path / "a.csv").to_frame(), pc.read(LOG).to_frame())


def test_with_no_header_declined_ratings_are_not_taken_for_times(read_text):
    text = "1::10::5::978300760\n1::11::3::978302109\n"
    assert read_text(text, rating=False).to_frame().equals(read_text(text).to_frame().drop("rating"))
