"""Keeping text from running as a formula when a CSV file is opened in a spreadsheet.

Such a cell is written with an apostrophe in front, and read back without it.
"""

import polars as pl

_LOOKS_LIKE_FORMULA = r"'*\s*[=+\-@]"
# Real ids begin with - + or @ (video codes, phone numbers, handles), and other programs join on them.
# So an id is guarded only where it could compute something.
_COULD_COMPUTE = r"(?s)'*\s*(=|[+\-@].*[(|!])"


def _pattern(is_id: bool) -> str:
    return _COULD_COMPUTE if is_id else _LOOKS_LIKE_FORMULA


def escaped(text: pl.Series, is_id: bool) -> pl.Series:
    risky = text.str.contains("^" + _pattern(is_id)).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def unescaped(text: pl.Series, is_id: bool) -> pl.Series:
    was_guarded = text.str.contains("^'" + _pattern(is_id)).fill_null(False)
    return text.str.slice(1).zip_with(was_guarded, text) if was_guarded.any() else text
