"""Which column holds the user, the item, the rating, the weight and the time."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from penchant.data.column_names import (
    ID_SUFFIX,
    ROLE_NAMES,
    ROLES,
    Column,
    candidates,
    is_known_name,
    matching_column,
    plain,
)
from penchant.errors import PenchantError, listed, no_such
from penchant.io.sources.table import Table

_NO_HEADER = " If those are data, use --no-header (header=False)."


def named(table: Table, column: str | int) -> str:
    """The column that the user means by a name, in any case or spacing, or by a position."""
    if column in table.columns:
        return str(column)
    if isinstance(column, int) or str(column).isdecimal():
        if not 1 <= int(column) <= len(table.columns):
            raise PenchantError(
                f"{table.name} has no column {column}: positions run from 1 to {len(table.columns)}."
            )
        return table.columns[int(column) - 1]
    if (found := matching_column(str(column), table.columns)) is None:
        raise no_such("column", column, table.columns, owner=table.name)
    return found


def option_for(role: str) -> str:
    return f"--{role}-col ({role}= in Python)"


def assign(
    table: Table,
    asked: Mapping[str, Column],
    taken: Collection[str] = (),
    required: Collection[str] = ("user", "item"),
) -> dict[str, str]:
    """The column for each role that has one. Only `asked` roles are looked for, and not among `taken`."""
    roles: dict[str, str] = {}
    for role, column in asked.items():
        if column is None or column is False:
            continue
        name = named(table, role if column is True else column)
        if name in roles.values():
            raise PenchantError(f"The column {name} of {table.name} was named for two roles.")
        roles[role] = name
    open_roles = [role for role, column in asked.items() if column is None]
    if roles.keys() & {"rating", "weight"}:  # naming one says which kind of feedback this is
        open_roles = [role for role in open_roles if role not in ("rating", "weight")]
    for role in open_roles:
        free = [name for name in table.columns if name not in (*roles.values(), *taken)]
        found = candidates(role, free) if table.has_header else _next_in_order(role, table, free)
        if len(found) > 1:
            raise PenchantError(
                f"In {table.name}, the {role} column could be {' or '.join(found)}. "
                f"Name one with {option_for(role)}."
            )
        if found:
            roles[role] = found[0]
    for role in required:
        if role in asked and role not in roles:
            raise missing_column(table, role)
    return {role: roles[role] for role in ROLES if role in roles}


def missing_column(table: Table, role: str) -> PenchantError:
    return PenchantError(
        f"{table.name} has no {role} column. Its columns are {listed(table.columns)}. "
        f"Name one with {option_for(role)}."
        + _NO_HEADER
        * (table.first_line is not None and not any(map(is_known_name, table.columns)))
    )


def _next_in_order(role: str, table: Table, free: list[str]) -> list[str]:
    """With no header: user, item, rating, time, where a time is never taken for the rating."""
    free = [name for name in free if table.head[name].null_count() < table.head.height]
    if role == "weight" or not free:
        return []
    if role in ("user", "item"):
        return free[:1]
    pattern = r"^\s*\d{8}|\d[-/.]\d+[-/.]\d|\d:\d\d|[a-zA-Z]{3}.*\d{4}"
    times = [
        name for name in free if table.head[name].cast(pl.String).drop_nulls().str.contains(pattern).all()
    ]
    if role == "time":  # a column of ratings that was declined may stand before it
        return (times or free)[:1]
    return [] if free[0] in times else free[:1]


def key_column(table: Table, role: str, in_log: str | None) -> str:
    """The column of an item or user table that holds its ids."""
    if not table.has_header:
        return table.columns[0]
    like_log = [name for name in table.columns if in_log and plain(name) == plain(in_log)]
    bare_id = [name for name in table.columns if re.fullmatch(ID_SUFFIX, plain(name))]
    usual = candidates(role, table.columns)
    sure = [name for name in usual if re.fullmatch(ROLE_NAMES[role][0], plain(name))]
    exact = [name for name in sure if plain(name) == f"{role}id"]
    for found in (like_log, exact, bare_id, sure, usual):
        if len(found) == 1:
            return found[0]
    raise PenchantError(
        f"Cannot tell which column of {table.name} holds the {role} ids. Its columns are "
        f"{listed(table.columns)}. Call that one {role}_id, or what the log calls it."
    )
