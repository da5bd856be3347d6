"""Files as people save them."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import penchant as pc
from penchant.io.sources import limits

ROWS = [
    (1, "007", 4.5, datetime(2024, 1, 31)),
    (2, "A7", 3.0, datetime(2024, 2, 1)),
    (2, "007", 1.0, datetime(2024, 2, 2)),
]
BODY = "1,007,4.5,2024-01-31\n2,A7,3,2024-02-01\n2,007,1,2024-02-02\n"
CLEAN = "user,item,rating,date\n" + BODY


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    options = {
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "strings_to_formulas": False,
        "strings_to_urls": False,
    }
    with xlsxwriter.Workbook(buffer, options) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(cells):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


HEADER = ("user", "item", "rating", "date")
FORMS = {
    **{
        f"separated by {mark!r}": CLEAN.replace(",", mark)
        for mark in (";", "\t", "|", " ", "   ", "::", ", ")
    },
    **{f"no header, {mark!r}": BODY.replace(",", mark) for mark in (",", ";", "\t", "|", " ", "::")},
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "BOM and no header": "\ufeff" + BODY,
    "BOM and quotes, no header": '\ufeff"1"' + BODY[1:],
    "no last line end": CLEAN.strip(),
    "title": "Ratings, January\n\n" + CLEAN,
    "padded title": "Ratings,,,\n,,,\n" + CLEAN,
    "title and no header": "Ratings\n\n" + BODY,
    "export details": "Exported by,admin\nDate,2024-03-01\nUser,admin\n\n" + CLEAN,
    "group names": "Who,,What,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "user,item,rating,date\n" + BODY.replace("\n", ",\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted and padded": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "other names": "Customer ID,StockCode,Book-Rating,InvoiceDate\n" + BODY,
    "camel case": "userId,movieId,RATING ,Time_Stamp\n" + BODY,
    "a stray quote": CLEAN.replace("date", "date,note").replace("01-31", '01-31,a 12" disc'),
    "a quote that opens a cell": CLEAN.replace("date", "date,note").replace("01-31", '01-31,"Weird" Al'),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "two files joined": "\ufeff" + CLEAN.replace("\n2,A7", "\n\ufeffUser,Item,Rating,Date\n2,A7"),
    "xlsx with products first": workbook(products=[("sku", "title"), ("A7", "Seven")], log=[HEADER, *ROWS]),
    "totals": CLEAN + "Total,,8.5,\n",
    "header again": CLEAN + "user,item,rating,date\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"a/log.csv": CLEAN, "__MACOSX/._log.csv": "x"}),
    "JSON lines": "".join(
        json.dumps(dict(zip(HEADER, row, strict=True)), default=str) + "\n" for row in ROWS
    ),
    "JSON": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], default=str, indent=1),
    "xlsx": workbook(log=[HEADER, *ROWS]),
    "xlsx with a title and notes": workbook(
        notes=[["Made by"], ["hand"]], log=[[], ["Ratings"], [], HEADER, *ROWS]
    ),
    "xlsx over two sheets": workbook(one=[HEADER, ROWS[0]], two=[HEADER, *ROWS[1:]]),
    "xlsx with no header": workbook(log=ROWS),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_result(read_text, content):
    data = read_text(content)
    assert data.to_frame().rows() == ROWS
    assert len(data) + sum(data.provenance.dropped.values()) == data.provenance.rows_read


def delimited(cells, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(cells)
    return text.getvalue()


_ids = st.text("ab7 0,;|\"'é日=-.:\n", min_size=1, max_size=5).map(
    lambda text: f"x{text}y"
) | st.sampled_from(["007", "NA", str(2**64)])
_rows = st.tuples(
    _ids,
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-20, 20).map(lambda halves: halves / 2),
    st.datetimes(datetime(1975, 1, 1), datetime(2100, 1, 1)).map(lambda time: time.replace(microsecond=0)),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(_rows, min_size=1, max_size=12, unique_by=lambda row: row[:2]))
def test_any_table_in_any_form_reads_back_the_same(file, tmp_path, rows):
    frame = pl.DataFrame(rows, HEADER, orient="row")
    expected = pc.read(frame).to_frame()
    assert [(str(user), *rest) for user, *rest in expected.rows()] == rows
    paths = [file(delimited([HEADER, *rows], mark), f"{ord(mark)}.txt") for mark in ",;\t|"]
    paths.append(
        file(workbook(log=[HEADER, *[(user, str(item), *rest) for user, item, *rest in rows]]), "a.xlsx")
    )
    for name in ("a.csv", "a.tsv.gz", "a.json", "a.jsonl", "a.parquet"):
        pc.write(expected, tmp_path / name)
        paths.append(tmp_path / name)
    for path in paths:
        assert pc.read(path).to_frame().equals(expected), path.name


@pytest.mark.parametrize("kind", [pl.Int8, pl.Int32, pl.UInt64])
def test_ids_of_any_width_are_written_as_json_numbers(tmp_path, kind):
    pc.write(pl.DataFrame({"user_id": [7]}, {"user_id": kind}), tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == '{"user_id":7}\n'


def test_ids_that_look_like_formulas_survive_csv(tmp_path):
    ids = ["=1+1", "'=1+1", "@SUM(A1)", "-x7Qa", "+4412", "@handle"]
    pc.write(pl.DataFrame({"user_id": ids, "item_id": 1, "title": "-2+3"}), tmp_path / "a.csv")
    written = pl.read_csv(tmp_path / "a.csv")
    assert written["user_id"].to_list() == ["'=1+1", "''=1+1", "'@SUM(A1)", *ids[3:]]
    data = pc.read(tmp_path / "a.csv")
    assert (data.to_frame()["user_id"].to_list(), data.items["title"].to_list()) == (ids, ["-2+3"])


@pytest.mark.parametrize("stray_lines", [[0], [2_999], [1_500, 1_501], [10, 2_000]])
def test_stray_quotes_lose_no_row(read_text, stray_lines):
    items = ['12" disc' if line in stray_lines else "mug" for line in range(3_000)]
    data = read_text("user,item\n" + "".join(f"{line},{item}\n" for line, item in enumerate(items)))
    assert data.to_frame().rows() == list(enumerate(items))


def test_json_values_may_change_type_far_down(file):
    lines = ['{"user": 1, "item": 7, "weight": 1}'] * 20_000 + [
        '{"user": 18446744073709551617, "item": "007", "weight": 2.5}'
    ]
    assert pc.read(file("\n".join(lines))).to_frame().row(-1) == ("18446744073709551617", "007", 2.5)


def test_a_pattern_reads_files_in_order_whatever_their_form(file, tmp_path):
    file("user,item,rating\n1,a,4\n", "day-1.csv")
    file("Rating;Item;User\n2,5;b;2\n\nbad;c;3\n", "day-2.csv")
    with pytest.raises(pc.PenchantError, match=r"day-2.csv, line 4: rating is 'bad'"):
        pc.read(tmp_path / "day-*.csv")
    file('Rating;Item;User\n2;b 7" c;2\n', "day-2.csv")
    file("", "day-3.csv")
    assert pc.read(tmp_path / "day-*.csv").to_frame().rows() == [(1, "a", 4), (2, 'b 7" c', 2)]
    file("user,item\n1,a\n", "day-4.csv")
    with pytest.raises(pc.PenchantError, match="need the same columns"):
        pc.read(tmp_path / "day-*.csv")


def test_files_agree_on_ids_that_pandas_wrote_with_a_point(file, tmp_path):
    file("user,item\n17850.0,a\n,b\n", "1.csv"), file("user,item\n17850,c\n", "2.csv")
    assert pc.read(tmp_path / "*.csv").user_ids.to_list() == [17850]
    rec = pc.fit(file("user,item\n17850.0,a\nguest,b\n"))
    assert (
        rec.history([17850])["item_id"].to_list()
        == rec.history([17850] * 300)["item_id"].unique().to_list()
        == ["a"]
    )


@pytest.mark.parametrize("marker", ["NULL", "guest", "#REF!"])
def test_a_marker_among_text_ids_is_no_giant_user(read_text, marker):
    data = read_text("user,item\n" + "".join(f"c{n},1\n{marker},2\n" for n in range(30)) + "NA,1\n")
    assert (data.n_users, data.provenance.dropped) == (31, {"no user": 30})


def test_a_slip_of_the_finger_does_not_stretch_the_scale(read_text):
    stars = "".join(f"{n},1,{n % 5 + 1}\n" for n in range(3_000))
    data = read_text(f"user,item,rating\n{stars}1,2,45\n")
    assert (data.scale.liked, list(data.provenance.dropped.values())) == (3.8, [1])


def test_a_sheet_can_be_named(file):
    path = file(workbook(orders=[HEADER, *ROWS], products=[("item", "title"), ("A7", "Seven")]), "shop.xlsx")
    data = pc.read(path, items=f"{path}#products")
    assert data.items.rows() == [("007", None), ("A7", "Seven")]
    assert any("Not read" in note for note in data.provenance.notes)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert pc.read("-").to_frame().rows() == ROWS


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
@pytest.mark.parametrize("rows_before", [0, 5_000])
def test_an_encoding_is_asked_for_and_never_guessed(read_text, encoding, rows_before):
    content = ("user,item\n" + "1,a\n" * rows_before + "1,café\n").encode(encoding)
    with pytest.raises(pc.PenchantError, match=r"line \d+ is not UTF-8.*--encoding"):
        read_text(content)
    assert read_text(content, encoding=encoding).item_ids[-1] == "café"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,b\n1,2\n", {"user": "B", "item": 1}, [(2, 1)]),
        ("who,what\nann,heat\n", {"user": "who", "item": "what"}, [("ann", "heat")]),
        ("ann,heat\nann,alien\n", {}, [("ann", "heat"), ("ann", "alien")]),
        ("ann,heat\nbo,alien\n", {"header": False}, [("ann", "heat"), ("bo", "alien")]),
        ("al,Heat,5\nviewer,Show,3\n", {}, [("al", "Heat", 5), ("viewer", "Show", 3)]),
        ("u1,book\nu2,game\n", {}, [("u1", "book"), ("u2", "game")]),
        ("1,2,1700000000\n", {}, [(1, 2, datetime(2023, 11, 14, 22, 13, 20))]),
        ("1,2,9\n", {"weight": 3}, [(1, 2, 9)]),
        ("user_id,user_name,session_id,item\n1,ann,s,2\n", {}, [(1, 2, "s")]),
        ("user,item,rating\n1,2,3\n", {"rating": False}, [(1, 2)]),
        ("user;item;plays\n1;2;1.200\n1;3;1.200.000\n", {}, [(1, 2, 1_200), (1, 3, 1_200_000)]),
        ("user;item;plays\n1;2;1.200\n", {"decimal": ","}, [(1, 2, 1_200)]),
        ("user;item;plays\n1;2;1 200,5\n1;3;(3)\n1;4;−2\n", {}, [(1, 2, 1_200.5), (1, 3, -3), (1, 4, -2)]),
    ],
)
def test_columns_and_numbers(read_text, content, options, expected):
    assert read_text(content, **options).to_frame().rows() == expected


def test_a_marker_among_numbers_is_a_blank_and_not_a_giant_user(read_text):
    data = read_text("user,item\n" + "".join(f"{n},1\nNULL,2\n" for n in range(30)))
    assert (data.user_ids.to_list(), data.provenance.dropped) == (list(range(30)), {"no user": 30})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "log.csv is empty"),
        ("\n \n", "log.csv is empty"),
        ("user,item\n", "has a header and no rows"),
        ("user,item\n,1\n", r"no usable rows: no user \(1\)"),
        (
            "InvoiceNo,StockCode,Buyer\n1,2,3\n",
            "has no user column. Its columns are InvoiceNo, StockCode, Buyer. Name one with --user-col",
        ),
        ("user_id,customer_id,item\n1,2,3\n", "could be user_id or customer_id"),
        ("user,item,item\n1,2,3\n", "the item column could be"),
        ("user,item,rating\n" + "1,2,3\n" * 2_000 + "1,2,4,5\n", "line 2002 has 4 cells"),
        ("user;item;plays\n1;2;7\n1;3;1.200\n", "line 3: plays is '1.200'.*--decimal"),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', "line 2 is not a JSON object"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        ('user,item,title\n1,a,"Weird Al\n' + "2,b,c\n" * 9 + '3,c,Vinyl 12"\n', "line 2 opens a quote"),
        ("user,item\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("alice,apple\nbob,pear\n", "--no-header"),
        ("user,item\n1,2\nuser,item,date\n3,4,2024-01-01\n", "line 3 has 3 cells"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "Cannot read"),
        (zipped(a="1,2", b="1,2"), "holds a, b"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unreadable_file_names_the_cause(read_text, content, message):
    with pytest.raises(pc.PenchantError, match=message):
        read_text(content)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: CLEAN * 100 + "x" * (limits.LONGEST_LINE + 1) + "\n",
            "line 401 is longer than the limit of 1 MB",
        ),
        (lambda: "user,item" + ",x" * limits.MAX_COLUMNS + "\n1,2\n", "10,002 columns, above the limit"),
        (lambda: gzip.compress(b"1,2\n" * 2**20) * 200, "unpacks to more than the limit"),
        (lambda: zipped(a=b"1,2\n" * 2**25 + b"1,2\n"), "unpacks to more than the limit"),
        (
            lambda: workbook(log=[HEADER, *[[]] * 20_000, [None] * 15_000 + [1]]),
            "above the limit of 200,000,000 cells",
        ),
    ],
    ids=["line", "columns", "gzip", "zip", "sheet"],
)
def test_input_past_a_limit_is_refused(read_text, make, message):
    with pytest.raises(pc.PenchantError, match=message):
        read_text(make())
