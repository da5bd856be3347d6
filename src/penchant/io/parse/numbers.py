"""Numbers as people write them: decimal commas, thousands marks, and markers for a missing value."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.coding import Coded
from penchant.data.read_options import DecimalMark
from penchant.errors import PenchantError, quoted

MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-"]

Place = Callable[[int], str]
"""Says where a row is, such as "ratings.csv, line 12"."""


def _read_with(text: pl.Series, decimal: str) -> pl.Series:
    """The numbers that `text` holds if `decimal` is the decimal mark; null where it holds none."""
    marks = "[ ',]" if decimal == "." else "[ '.]"
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d+)?$")
    text = text.str.replace_all(marks, "").zip_with(grouped.fill_null(False), text)
    if decimal == ",":
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def readings(text: pl.Series) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Which cells are blank, and the cells' numbers for each decimal mark."""
    text = text.str.normalize("NFKC").str.strip_chars().str.replace("−", "-", literal=True)
    blank = text.str.to_lowercase().is_in(MISSING).fill_null(True)
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")  # as accountants write negative numbers
    return blank, {decimal: _read_with(text, decimal) for decimal in ".,"}


def shown_mark(column: pl.Series) -> DecimalMark | None:
    """The decimal mark that a column of a text file shows, if it shows one."""
    if column.dtype.is_numeric():  # converted as it was fetched, which takes a point
        return "." if (column.head(100_000) % 1 > 0).any() else None
    _, by_mark = readings(column.unique().cast(pl.String))
    points, commas = (by_mark[mark].null_count() for mark in ".,")
    return None if points == commas else "." if points < commas else ","


def unclear_mark(found: str) -> PenchantError:
    return PenchantError(
        f"{found}, which may have a decimal mark or a thousands mark. Give the decimal mark with "
        "--decimal . or --decimal , (decimal= in Python)."
    )


def parse_numbers(
    column: pl.Series, wanted: NDArray[np.bool_], decimal: str | None, place: Place
) -> NDArray[np.floating]:
    """A column's numbers, with NaN for blanks. Text is an error, in the `wanted` rows alone.

    With no `decimal` mark given, it is the one that reads every cell; if both do, and disagree, that
    is an error too.
    """
    if column.dtype == pl.Float32:
        return column.to_numpy()
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64).to_numpy()
    if column.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        raise PenchantError(f"{place(0)}: {column.name} holds {column.dtype} values, not numbers.")
    coded = Coded.of(column)
    blank, by_mark = readings(coded.labels)
    matters = coded.keep(wanted).used() & ~blank.to_numpy()
    unread = {mark: matters & numbers.is_null().to_numpy() for mark, numbers in by_mark.items()}

    def first(labels: NDArray[np.bool_]) -> str:
        row = int(np.argmax(labels[coded.codes] & wanted))
        return f"{place(row)}: {column.name} is {quoted(column[row])}"

    if decimal is None:
        decimal = min(unread, key=lambda mark: unread[mark].sum())
        disputed = matters & by_mark["."].ne_missing(by_mark[","]).to_numpy()
        if disputed.any() and not (unread["."] | unread[","]).any():
            raise unclear_mark(first(disputed))
    if unread[decimal].any():
        raise PenchantError(f"{first(unread[decimal])}, which is not a number. Fix or empty that cell.")
    return by_mark[decimal].to_numpy()[coded.codes]
