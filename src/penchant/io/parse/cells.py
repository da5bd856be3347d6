"""Giving a column of text its type: true or false, numbers, or several values in a cell."""

import re

import polars as pl

from penchant.data.attributes.tables import split
from penchant.data.column_names import plain, title_column
from penchant.data.ids import PLAIN_NUMBER, binary_as_text
from penchant.errors import quoted
from penchant.io.parse.escaping import unescaped
from penchant.io.parse.numbers import readings, unclear_mark
from penchant.io.sources.table import Table

TRUTH = {"true": True, "yes": True, "y": True, "t": True, "false": False, "no": False, "n": False, "f": False}

_PLURAL = re.compile(r".*(genres|tags|categories|keywords|labels|topics|actors|authors|colou?rs)")
_QUOTED_OR_BARE = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]][^,\[\]]*"""


def typed(column: pl.Series, table: Table) -> pl.Series:
    """A text column as the one type that all its cells have. Bytes become text; other columns stay."""
    if column.dtype == pl.Binary:
        return binary_as_text(column)
    if isinstance(column.dtype, pl.Datetime) and (column.dtype.time_zone or "").startswith(("+", "-")):
        return column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))  # see accept_utc_offsets
    if column.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return column.fill_nan(None) if column.dtype.is_float() else column
    text = column.cast(pl.String).str.normalize("NFC").str.strip_chars().replace("", None)
    if table.separator is not None:
        text = unescaped(text, is_id=False)
    if text.null_count() == len(text) or title_column([text.name]):
        return text
    first_cells = text.drop_nulls().head(100)  # enough to rule most types out
    for convert in (_booleans, _bracketed_lists):
        if convert(first_cells) is not None and (converted := convert(text)) is not None:
            return converted.alias(column.name)
    if _number_readings(first_cells, table) and (numbers := _number_readings(text, table)):
        if not numbers[0].equals(numbers[-1]):
            example = text.filter(numbers[0] != numbers[-1])[0]
            raise unclear_mark(f"{table.name}: {text.name} holds {quoted(example)}")
        return numbers[0].alias(column.name)
    return _separated_lists(text)


def _booleans(text: pl.Series) -> pl.Series | None:
    truth = text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
    is_initial = (
        truth.drop_nulls().n_unique() == 1 and text.str.len_chars().max() == 1
    )  # such as F for female
    return truth if truth.null_count() == text.null_count() and not is_initial else None


def _number_readings(text: pl.Series, table: Table) -> list[pl.Series]:
    """The column as numbers, for each decimal mark that reads all of it."""
    if text.str.contains(r"^(0\d|\+|\d{16})").any():  # a postcode, a phone number or a barcode
        return []
    blank, by_mark = readings(text)
    if text.filter(~blank).str.contains(f"^{PLAIN_NUMBER}$").all():
        return [text.cast(pl.Int64, strict=False)]
    is_plain_csv = table.separator in (",", None) and not text.str.contains(",", literal=True).any()
    marks = table.decimal or ("." if is_plain_csv else ".,")
    fitting = [mark for mark in marks if (by_mark[mark].is_not_null() | blank).all()]
    if len(fitting) == 1 < len(marks):
        table.shown_decimal = "." if fitting == ["."] else ","
    return [by_mark[mark].fill_nan(None) for mark in fitting]


def _bracketed_lists(text: pl.Series) -> pl.Series | None:
    """`["a", "b"]`, `['a', 'b']` or `[0.1, 0.2]`, as JSON and pandas write lists."""
    if not (text.str.starts_with("[") & text.str.ends_with("]")).all():
        return None
    if not text.str.contains(r"[^-+\d\s.,eE\[\]]").any():
        return text.str.extract_all(r"[-+\d.eE]+").cast(pl.List(pl.Float64), strict=False)
    bare = (
        pl.element()
        .str.strip_chars()
        .str.replace(r"""(?s)^["'](.*)["']$""", "$1")
        .str.replace_all(r"""\\(["'\\])""", "$1")
    )
    return text.str.extract_all(_QUOTED_OR_BARE).list.eval(bare)


def _separated_lists(text: pl.Series) -> pl.Series:
    """`Comedy|Drama`. A bar in free text is no separator, which shows in the pieces being long."""
    plural = bool(_PLURAL.fullmatch(plain(text.name)))
    for mark in "|;," if plural else "|":
        if text.str.contains(mark, literal=True).any():
            lists = split(text, mark)
            if not plural and (vectors := _vectors(lists)) is not None:
                return vectors
            if plural or lists.explode().str.len_chars().mean() <= 30:  # type: ignore[operator]
                return lists
    return text


def _vectors(lists: pl.Series) -> pl.Series | None:
    """`0.1|0.2`, as `write` puts a vector in a cell: decimal numbers, and as many in each row."""
    if lists.list.len().drop_nulls().n_unique() != 1:
        return None
    is_decimal = lists.drop_nulls().explode().str.contains(r"^-?\d+(\.\d+|(\.\d+)?e[-+]?\d+)$")
    return lists.cast(pl.List(pl.Float64)) if is_decimal.all() else None
