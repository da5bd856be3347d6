"""Reading just the needed columns of a table, each in its most compact form.

Text is converted while the file is streamed, so that the whole log is never held as text. A column
with a cell that its quick conversion would change or miss is fetched again, as it was written.
"""

from collections.abc import Mapping

import polars as pl

from penchant.data.coding import fresh_categories
from penchant.io.sources.table import Table


def _quick(role: str, text: pl.Expr, table: Table) -> pl.Expr | None:
    """A conversion that is exact, or else null."""
    if role in ("user", "item"):
        is_short = table.head.select(text.str.len_bytes().max() < 9).item()
        number = text.cast(pl.Int32 if is_short else pl.Int64, strict=False)
        # Text that starts with 1 to 9 has no sign and no leading zero.
        return pl.when((text >= "1") | (text == "0")).then(number)
    if role == "time":
        return text.cast(pl.Int64, strict=False)
    if (
        role == "weight" and table.separator != "," and table.decimal != "."
    ):  # where 1.200 may be twelve hundred
        return pl.when(text.str.slice(-4, 1) != ".").then(text.cast(pl.Float32, strict=False))
    if role in ("rating", "weight"):
        return text.cast(pl.Float32, strict=False)
    return None


def _as_written(role: str, text: pl.Expr) -> pl.Expr:
    return text if role == "time" else text.cast(fresh_categories())


def fetch(table: Table, columns: Mapping[str, str], as_text: tuple[str, ...] = ()) -> dict[str, pl.Series]:
    """The column for each role in `columns`, under its own name. Roles in `as_text` are not converted."""
    query, checks = [], []
    for role, name in columns.items():
        cell = table.column(name)
        if table.head[name].dtype.base_type() not in (pl.String, pl.Categorical):
            query.append(cell.alias(role))
            continue
        text = cell.cast(pl.String)
        quick = None if role in as_text else _quick(role, text, table)
        missed = None if quick is None else quick.is_null() & (text != "")
        if quick is None or missed is None or table.head.select(missed.any()).item():
            query.append(_as_written(role, text).alias(role))
        else:
            query.append(quick.alias(role))
            checks.append((role, text, missed.alias(f"missed {role}")))
    fetched = table.select(*query, *(missed for _, _, missed in checks))
    again = [
        _as_written(role, text).alias(role) for role, text, _ in checks if fetched[f"missed {role}"].any()
    ]
    if again:
        fetched = fetched.with_columns(table.select(*again))
    return {role: fetched[role].alias(name) for role, name in columns.items()}
