"""Times in their usual spellings, as nanoseconds since 1970 in UTC."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.durations import DAY, SECOND
from penchant.errors import PenchantError, quoted
from penchant.io.parse.numbers import MISSING, Place

EPOCH_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EARLIEST, _LATEST = -8_520_336_000 * SECOND, 7_258_118_400 * SECOND  # the years 1700 and 2200
NO_TIME = -(2**63)  # before any time that can be read
_SPREADSHEET_1970 = 25_569  # a spreadsheet's serial number for 1970-01-01
_SPREADSHEET_DAYS = range(29_221, 54_789)  # 1980 to 2049
_MAX_SPELLINGS = 40
_ORDER_BELOW = 10**8  # seconds, which is 1973

# A spelling is a pattern, and the strptime format for it, from each of these lists in turn. Text is
# matched in upper case, and {a} and {b} stand for the day and the month in the column's order.
_YEAR, _TWO = r"(?:1[7-9]|2[01])\d\d", r"\d{1,2}"
_YEARS = [(_YEAR, "%Y"), (r"\d\d", "%y")]
_WEEKDAY = r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? "
_MONTHS = [("[A-Z]{3}", "%b"), ("[A-Z]{4,9}", "%B")]
_DATES = [
    *[(f"{_YEAR}[{mark}]{_TWO}[{mark}]{_TWO}", f"%Y{mark}%m{mark}%d") for mark in "-/."],
    *[
        (f"{_TWO}[{mark}]{_TWO}[{mark}]{year}", f"{{a}}{mark}{{b}}{mark}{code}")
        for mark in "-/."
        for year, code in _YEARS
        if (mark, code) != ("-", "%y")  # 24-01-31 may as well start with the year
    ],
    *[
        (f"{_TWO}{mark}{month}{mark}{year}", f"%d{mark}{name}{mark}{code}")
        for mark in " -/"
        for month, name in _MONTHS
        for year, code in _YEARS
    ],
    *[
        (f"{month} {_TWO}{mark} {_YEAR}", f"{name} %d{mark} %Y")
        for mark in (",", "")
        for month, name in _MONTHS
    ],
    (rf"{_YEAR}\d{{4}}", "%Y%m%d"),
]
_MINUTE, _FRACTION = rf"{_TWO}:\d\d", r"(?:\.\d{1,9})?"
_CLOCKS = [
    (rf"{_MINUTE}:\d\d", "%H:%M:%S"),
    (rf"{_MINUTE}:\d\d{_FRACTION}", "%H:%M:%S%.f"),
    (_MINUTE, "%H:%M"),
    (r"\d{6}", "%H%M%S"),
    (r"\d{4}", "%H%M"),
    *[(rf"{_MINUTE}:\d\d{_FRACTION}{gap}[AP]M", f"%I:%M:%S%.f{gap}%p") for gap in (" ", "")],
    *[(f"{_MINUTE}{gap}[AP]M", f"%I:%M{gap}%p") for gap in (" ", "")],
]
_OFFSET = r"[-+]\d\d(?::?\d\d)?"
_ZONES = [
    ("", ""),
    *[(gap + zone, gap + zone) for gap in ("", " ") for zone in ("Z", "UTC", "GMT")],
    *[(name + _OFFSET, name + "%#z") for name in ("", " ", " UTC", " GMT")],
]
# A name after an offset adds nothing: +05:30[Asia/Kolkata], +0530 IST, +0530 (India Standard Time).
_ZONE_NAME = r"(\d:\d\d.*(?:Z|[-+]\d\d:?\d\d))(?: ?\[[^\]]+\]| \([^)]+\)| [A-Z]{3,5}| [-+]\d{2,4})$"
_TIMES_OF_DAY = [("", "")] + [
    (gap + clock + zone, gap + clock_code + zone_code)
    for gap in (" ", "T", ", ", "")
    for clock, clock_code in _CLOCKS
    for zone, zone_code in _ZONES
]


@dataclass(frozen=True, eq=False)
class Times:
    """Each row's instant, null where it was blank, and how the column was understood."""

    nanoseconds: pl.Series
    read_as: str = ""
    day_first: bool | None = None
    epoch_unit: str | None = None


def typical_year(times: NDArray[np.int64]) -> int | None:
    sample = times[:: len(times) // 1_000 + 1]
    return np.datetime64(int(np.median(sample)) // SECOND, "s").item().year if len(sample) else None


def parse_times(
    column: pl.Series,
    wanted: NDArray[np.bool_],
    place: Place,
    day_first: bool | None = None,
    time_format: str | None = None,
) -> Times:
    """Read a column of times. A cell that is not one is an error, in the `wanted` rows alone."""
    cells = column if wanted.all() else column.clone().scatter(np.flatnonzero(~wanted), None)
    if cells.dtype.base_type() in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        cells = _tidied(cells.cast(pl.String))
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if (
        cells.dtype.is_numeric()
        and cells.min() == 0
        and not cells.cast(pl.Float64).is_between(1, _SPREADSHEET_DAYS.start).any()
        and cells.max() != 0
    ):
        cells = cells.replace(0, None)  # among dates, 0 stands for none
    if cells.null_count() == len(cells):
        return Times(pl.Series(dtype=pl.Int64).extend_constant(None, len(cells)))

    if cells.dtype in (pl.Datetime, pl.Date):
        unit = getattr(cells.dtype, "time_unit", None)
        times = Times(_scaled(cells.to_physical(), EPOCH_UNITS[unit] if unit else DAY))
    elif time_format is not None and time_format not in EPOCH_UNITS:
        times = Times(_formatted(cells.cast(pl.String), time_format))
    elif cells.dtype.is_numeric() or (cells.dtype == pl.String and _mostly_numbers(cells)):
        times = _from_numbers(cells, time_format)
    elif cells.dtype == pl.String:
        times = _from_text(cells, day_first, place)
    else:
        raise PenchantError(f"{place(0)}: {column.name} holds {column.dtype} values, not dates.")

    if times.nanoseconds.null_count() > cells.null_count():
        row = (times.nanoseconds.is_null() & cells.is_not_null()).arg_true()[0]
        raise PenchantError(
            f"{place(row)}: {column.name} is {quoted(str(column[row]))}, which is not a date or time "
            "between 1700 and 2200 in a known spelling. Fix that cell, or give its spelling with "
            "--time-format (time_format= in Python), such as '%d.%m.%Y %H:%M'."
        )
    return times


def _each(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """Apply an expression on all threads, which a Series' own methods do not."""
    return cells.to_frame("cell").lazy().select(expression).collect().to_series().alias(cells.name)


def _tidied(text: pl.Series) -> pl.Series:
    cell = pl.first().str.strip_chars()
    blanks = {*MISSING, *map(str.upper, MISSING), "NaN", "NaT", "None", "0000-00-00", "0000-00-00 00:00:00"}
    return _each(text, pl.when(~cell.is_in(list(blanks))).then(cell))


def _mostly_numbers(text: pl.Series) -> bool:
    sample = text.drop_nulls().head(100)
    return 2 * int(sample.str.contains(r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$").sum()) > len(sample)


def _scaled(counts: pl.Series, unit: int) -> pl.Series:
    """Whole numbers of a unit in nanoseconds; null where that would be out of range."""
    low, high = _EARLIEST // unit, _LATEST // unit
    if not low <= counts.min() <= counts.max() <= high:  # type: ignore[operator]
        counts = _between(counts.cast(pl.Int64, strict=False), low, high)
    return counts.cast(pl.Int64) * unit if unit > 1 else counts.cast(pl.Int64)


def _between(counts: pl.Series, low: int, high: int) -> pl.Series:
    return _each(counts, pl.when(pl.first().is_between(low, high)).then(pl.first()))


def _mostly(sample: NDArray[np.integer], span: range) -> bool:
    return bool(((sample >= span.start) & (sample < span.stop)).mean() > 0.7)


def _from_numbers(cells: pl.Series, unit: str | None) -> Times:
    """Epoch counts in the unit that their size implies, 20240131, or a spreadsheet's days."""
    whole, fraction = _whole_and_fraction(cells)
    if whole.null_count() == len(whole):
        return Times(whole)
    sample = whole.drop_nulls().gather_every(len(whole) // 1_000 + 1).to_numpy()
    typical, high = int(np.quantile(sample, 0.5, method="higher")), int(whole.max())  # type: ignore[arg-type]
    if (
        unit is None
        and fraction is None
        and (digits := len(str(typical))) in (8, 10, 12, 14)
        and str(typical)[:2] in ("19", "20")
    ):
        dates = _formatted(whole.cast(pl.String) + "0" * (14 - digits), "%Y%m%d%H%M%S")
        if dates.null_count() - whole.null_count() < len(whole) / 2:
            return Times(dates, "dates written as digits")
    if unit is None and typical in _SPREADSHEET_DAYS and _mostly(sample, _SPREADSHEET_DAYS):
        times = _scaled(
            _between(whole, _SPREADSHEET_DAYS.start, _SPREADSHEET_DAYS.stop) - _SPREADSHEET_1970, DAY
        )
        if fraction is not None:  # a spreadsheet shows no more digits than a second needs
            times += (fraction * (DAY // SECOND)).round().cast(pl.Int64) * SECOND
        return Times(times, "spreadsheet dates")
    if unit is None and typical > _ORDER_BELOW and whole.min() < typical // 300:  # type: ignore[operator]
        whole = _between(whole, typical // 300, high)  # those are in another unit, and would fall in 1970
    unit = unit or next((name for name, size in EPOCH_UNITS.items() if abs(typical) * size < 1e20), "ns")
    times = _scaled(whole, EPOCH_UNITS[unit])
    if fraction is not None:
        times += (fraction * EPOCH_UNITS[unit]).round().cast(pl.Int64)
    if 0 <= high * EPOCH_UNITS[unit] < _ORDER_BELOW * SECOND:
        return Times(
            times, "an order, in steps of one second: the numbers are too small for dates", None, unit
        )
    return Times(times, f"{_UNIT_NAMES[unit]} since 1970", None, unit)


def _whole_and_fraction(cells: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Split numbers at the point. Text is split as text, since a float would round an epoch."""
    if cells.dtype.is_integer():
        return cells.cast(pl.Int64, strict=False), None
    if cells.dtype == pl.String and not cells.str.contains("[eE]").any():
        parts = cells.str.replace(",", ".", literal=True).str.splitn(".", 2).struct.unnest()
        whole = parts.to_series(0).cast(pl.Int64, strict=False)
        fraction = ("0." + parts.to_series(1).fill_null("0")).cast(pl.Float64, strict=False)
        fraction *= 1 - 2 * cells.str.starts_with("-").cast(pl.Int8)
    else:
        numbers = cells.cast(pl.Float64, strict=False)
        whole = numbers.floor().cast(pl.Int64, strict=False)
        fraction = (numbers - whole).round(6)
    exact = (fraction == 0).all() and fraction.null_count() <= whole.null_count()
    return whole, None if exact else fraction


def _formatted(text: pl.Series, spelling: str) -> pl.Series:
    fine = "%.f" in spelling or "%f" in spelling or "%.9f" in spelling
    parse = pl.first().str.to_datetime
    try:
        spelling = spelling.replace(".%f", "%.f")  # Python's way to write a fraction
        coarse = _each(text, parse(spelling, time_unit="us", strict=False, cache=False).to_physical())
        if coarse.null_count() == len(coarse):
            return coarse
        times = _scaled(coarse, EPOCH_UNITS["us"])
        if fine and text.str.contains(r"\.\d{7}").any():
            times += text.str.extract(r"\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
    except pl.exceptions.PolarsError as error:
        raise PenchantError(
            f"time_format cannot be {quoted(spelling)}. Give s, ms, us, ns, or a strptime format with "
            "a whole date, such as '%d.%m.%Y %H:%M'."
        ) from error
    return times


def _spelling_of(example: str) -> tuple[str, str] | None:
    for date, date_code in _DATES:
        if re.match(date, example, re.ASCII):
            for clock, clock_code in _TIMES_OF_DAY:
                if re.fullmatch(date + clock, example, re.ASCII):
                    return f"^{date}{clock}$".replace(r"\d", "[0-9]"), date_code + clock_code
    return None


def _from_text(text: pl.Series, day_first: bool | None, place: Place) -> Times:
    """Read one spelling at a time, each taken from the first cell that is still unread."""
    if _each(
        text, pl.first().str.contains(r"[a-z]|\s\s|[^ -~]|^[A-Z]{3}|[\])]$|[-+]\d\d:?\d\d [-+A-Z]")
    ).any():
        tidy = pl.first().str.to_uppercase().str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")
        text = _each(text, tidy.str.replace(_ZONE_NAME, "$1"))
    times = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    unread, read_as = text.is_not_null(), ""
    for _ in range(_MAX_SPELLINGS):
        if not unread.any() or (spelling := _spelling_of(text[unread.arg_max() or 0])) is None:
            break
        pattern, code = spelling
        if "{a}" in code:
            day_first = _is_day_first(text, place) if day_first is None else day_first
            code = code.format(a="%d", b="%m") if day_first else code.format(a="%m", b="%d")
            read_as = "day first" if day_first else "month first"
        alike = _each(text, pl.first().str.contains(pattern)).fill_null(False) & unread
        if alike.all():
            return Times(_formatted(text, code), read_as, day_first)
        times.scatter(alike.arg_true(), _formatted(text.filter(alike), code))
        unread &= ~alike
    return Times(times, read_as, day_first)


def _is_day_first(text: pl.Series, place: Place) -> bool:
    above_twelve, rest = "(?:1[3-9]|2[0-9]|3[01])", "[-/.][0-9]"
    first = text.str.contains(f"^{above_twelve}[-/.][0-9]{{1,2}}{rest}")
    second = text.str.contains(f"^[0-9]{{1,2}}[-/.]{above_twelve}{rest}")
    if first.any() and second.any():
        one, other = first.arg_true()[0], second.arg_true()[0]
        raise PenchantError(
            f"{place(one)} has the day first ({text[one]}), but {place(other)} has the month first "
            f"({text[other]}). Spell all of {text.name} one way."
        )
    if first.any() or second.any():
        return first.any()
    unclear = text.str.contains(f"^[0-9]{{1,2}}[-/][0-9]{{1,2}}{rest}")
    if not unclear.any():
        return True  # dates with dots put the day first wherever they are used
    row = unclear.arg_true()[0]
    raise PenchantError(
        f"{place(row)}: {text.name} is {quoted(text[row])}, and no row shows whether the day or the "
        "month comes first. Say which with --day-first or --month-first (day_first= in Python)."
    )
