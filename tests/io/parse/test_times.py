from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

import penchant as pc

INSTANT = datetime(2024, 1, 31, 14, 5, 9)


@pytest.fixture
def times(read_text):
    def read(*cells, **options):
        text = "user,item,time\n" + "".join(f'1,1,"{cell}"\n' for cell in cells)
        return read_text(text, **options).to_frame()["timestamp"]

    return read


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "1706709909",
            "1706709909000",
            "1706709909000000",
            "1706709909000000000",
            "1706709909.0",
            "1.706709909E+09",
        ),
        *(
            "2024-01-31 14:05:09",
            "2024-01-31T14:05:09Z",
            "2024-01-31t15:05:09+01:00",
            "2024-01-31 09:05:09 -0500",
        ),
        *(
            "2024-01-31 16:05:09+02",
            "2024-01-31 14:05:09.000 UTC",
            "2024/1/31 14:05:09",
            "20240131140509",
            "20240131T140509Z",
        ),
        *(
            "31/01/2024 14:05:09",
            "1/31/2024 2:05:09 PM",
            "1/31/24, 2:05:09\u202fpm",
            "31.01.2024  14:05:09",
            "31-01-2024 14:05:09",
        ),
        *(
            "31 Jan 2024 14:05:09",
            "31-jan-24 14:05:09",
            "January 31, 2024 14:05:09",
            "Wed, 31 Jan 2024 14:05:09 GMT",
        ),
        "45322.586910",
    ],
)
def test_spellings_of_one_instant(times, cell):
    assert times(cell).to_list() == [INSTANT]


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "20240131", "31/1/2024", "Jan 31 2024", "45322", "2024-01-31 00:00", "1/31/2024 12:00 AM"],
)
def test_spellings_of_one_day(times, cell):
    assert times(cell).to_list() == [datetime(2024, 1, 31)]


@pytest.mark.parametrize(
    "cell", ["1706709909123456789", "1706709909.123456789", "2024-01-31T15:05:09.123456789+01:00"]
)
def test_full_precision(times, cell):
    assert times(cell).cast(pl.Int64).to_list() == [1706709909123456789]


def test_a_column_may_mix_spellings(times):
    cells = ["2024-01-31 14:05:09", "2024-01-31 14:05:09.5", "2024-01-31T16:05:09+02:00", "2024-01-31"]
    assert times(*cells).to_list() == [
        INSTANT,
        INSTANT + timedelta(seconds=0.5),
        INSTANT,
        datetime(2024, 1, 31),
    ]


def test_one_row_settles_day_and_month_for_all(times):
    assert times(*["01/02/2024"] * 2_000, "13/02/2024 10:00")[0] == datetime(2024, 2, 1)
    assert times("01/02/2024", "02/13/2024")[0] == datetime(2024, 1, 2)
    assert times("01.02.2024")[0] == datetime(2024, 2, 1)


def test_day_and_month_that_cannot_be_told_apart_name_the_option(times):
    with pytest.raises(pc.PenchantError, match=r"line 2: time is '01/02/2024'.*--day-first.*day_first="):
        times("01/02/2024", "03/04/2024")
    assert [times("01/02/2024", day_first=first)[0].month for first in (True, False)] == [2, 1]
    with pytest.raises(pc.PenchantError, match=r"line 2 has the day first.*line 3 has the month first"):
        times("13/02/2024", "02/13/2024")


@pytest.mark.parametrize("cell", ["soon", "2024-02-30", "9999-12-31", "1706709909000", "14:05"])
def test_a_cell_that_is_no_time_is_named(times, cell):
    usual = "1706709909" if cell.isdigit() else "2024-01-31"
    with pytest.raises(pc.PenchantError, match=f"line 4: time is '{cell}'.*--time-format"):
        times(usual, usual, cell)


def test_a_format_or_a_unit_can_be_given(times):
    assert times("31|01|2024 14h05", time_format="%d|%m|%Y %Hh%M")[0] == INSTANT.replace(second=0)
    assert times("01022024", time_format="%d%m%Y")[0] == datetime(2024, 2, 1)
    assert times("86400000", time_format="ms")[0] == datetime(1970, 1, 2)
    with pytest.raises(pc.PenchantError, match="time"):
        times("2024-01-31", time_format="%Q")


def test_blank_times_are_dropped_and_counted(read_text):
    data = read_text("user,item,time\n1,1,2024-01-31\n1,2,\n1,3,NULL\n")
    assert (len(data), data.provenance.dropped) == (1, {"no time": 2})


def test_small_numbers_keep_their_order_and_say_so(read_text):
    data = read_text("user,item,time\n1,1,2\n1,2,1\n")
    assert data.log.times[0] > data.log.times[1]
    assert "too small for dates" in str(data.summary())


def test_typed_times_become_utc():
    for value, expected in [
        (INSTANT.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=5))), INSTANT),
        (date(2024, 1, 31), datetime(2024, 1, 31)),
        (1706709909.25, INSTANT + timedelta(seconds=0.25)),
    ]:
        assert pc.read({"user": [1], "item": [1], "time": [value]}).to_frame()["timestamp"][0] == expected


@pytest.mark.parametrize("day", ["20240131", "45322", "1706659200", "2024013100"])
def test_a_zero_among_dates_is_a_blank(times, day):
    assert times(day, day, "0").to_list() == [datetime(2024, 1, 31)] * 2


@pytest.mark.parametrize(
    ("usual", "odd"), [("1706709909000", "1706709909"), ("20240131", "99991231"), ("2024-01-31", "24-01-31")]
)
def test_a_cell_in_another_unit_or_order_is_named(times, usual, odd):
    with pytest.raises(pc.PenchantError, match=f"line 4: time is '{odd}'"):
        times(usual, usual, odd)
