import pytest

import penchant as pc


@pytest.mark.parametrize(
    ("name", "rows", "users", "items"),
    [
        ("ml-100k", 100_000, 943, 1_682),
        ("ml-100k/u.data", 100_000, 943, 1_682),
        ("ml-100k/u?.test", 100_000, 943, 1_682),
        ("ml-100k/u1.base", 80_000, 943, 1_650),
        ("ml-latest-small", 100_836, 610, 9_724),
        ("ml-1m", 1_000_209, 6_040, 3_706),
        ("ml-1m-ultragcn/train.parquet", 796_244, 6_022, 3_043),
        ("gowalla", 810_128 + 217_242, 29_858, 40_981),
        ("citeulike-a/t*.parquet", 55_510 + 149_476, 5_551, 16_980),
        ("movietweetings/ratings.dat", 100_000, 16_554, 10_506),
        ("lastfm/user_artists.dat", 92_834, 1_892, 17_632),
    ],
)
def test_logs_have_their_published_counts(real_data, name, rows, users, items):
    summary = pc.read(real_data / name).summary()
    assert (summary.rows, summary.users, summary.items_with_rows, summary.account.dropped) == (
        rows,
        users,
        items,
        {},
    )


@pytest.mark.parametrize(
    ("log", "table", "count", "item", "title"),
    [
        ("ml-100k/u1.base", "ml-100k/u.item", 1_682, 543, "Misérables, Les (1995)"),
        ("ml-1m/ratings.dat", "ml-1m/movies.dat", 3_883, 73, "Misérables, Les (1995)"),
        ("ml-latest-small/ratings.csv", "ml-latest-small/movies.csv", 9_742, 73, "Misérables, Les (1995)"),
        ("movietweetings/ratings.dat", "movietweetings/movies.dat", 10_506, "0004936", "The Bank (1915)"),
        ("lastfm/user_artists.dat", "lastfm/artists.dat", 17_632, 1686, '"Weird Al" Yankovic'),
    ],
)
def test_item_tables_read_with_no_options(real_data, log, table, count, item, title):
    items = pc.read(real_data / log, items=real_data / table).items
    assert (items.height, items.to_series(1).null_count()) == (count, 0)
    assert items.filter(item_id=item).row(0)[1] == title


@pytest.mark.parametrize(
    ("log", "table"), [("ml-100k/u.data", "ml-100k/u.user"), ("ml-1m/ratings.dat", "ml-1m/users.dat")]
)
def test_user_tables_read_with_no_options(real_data, log, table):
    data = pc.read(real_data / log, users=real_data / table)
    assert (data.users.height, data.users.columns[1:4]) == (data.n_users, ["age", "gender", "occupation"])


def test_a_raw_shop_export(real_data):
    data = pc.read(real_data / "online-retail/online-retail.csv.gz")
    summary = data.summary()
    assert (summary.rows, summary.account.dropped, summary.users, summary.items) == (
        541_909,
        {},
        4_372,
        4_070,
    )
    assert (summary.baskets, summary.anonymous_rows, summary.anonymous_histories) == (25_900, 135_080, 3_710)
    named = pc.read(real_data / "online-retail/online-retail.csv.gz", basket=False)
    assert (named.provenance.dropped, named.summary().pairs) == ({"no user": 135_080}, summary.pairs)
    assert f"{4_070 - named.n_items} items had only rows that were dropped." in named.provenance.notes
    assert data.to_frame().row(0)[:3] == (17850, "85123A", 6)
    assert data.items.filter(item_id="85123A")["Description"][0] == "WHITE HANGING HEART T-LIGHT HOLDER"


def test_book_crossing_needs_only_its_encoding(real_data):
    path = real_data / "book-crossing/BX-Book-Ratings.csv"
    with pytest.raises(pc.PenchantError, match="--encoding"):
        pc.read(path)
    data = pc.read(path, encoding="latin-1")
    assert (data.provenance.rows_read, data.to_frame().row(0)) == (99_998, (276725, "034545104X", 0))
