"""How the read options of a fit apply to another source, in an update or through a recipe.

A source with the fit's columns and separator is read as the fit's was. In any other, its own column names and
cells come first, and the fit's options settle what they leave open.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from penchant.data.column_names import OPTIONAL_ROLES, ROLES, candidates, given_names, plain
from penchant.data.read_options import Detected, ReadOptions
from penchant.errors import NoRowsError, PenchantError
from penchant.io.parse.times import EPOCH_UNITS, parse_times, typical_year
from penchant.io.sources.table import Table

COLUMN_OPTIONS = (*ROLES, *OPTIONAL_ROLES)


def is_like(table: Table | Detected, earlier: Detected | None) -> bool:
    """With no record, as in an older model file, the options alone say what the table is like."""
    return earlier is None or (
        table.separator == earlier.separator
        and sorted(map(plain, table.columns)) == sorted(map(plain, earlier.columns))
    )


def first_that_reads[T, R](choices: Iterable[T], read: Callable[[T], R]) -> R:
    """If none does, the error is the first one's."""
    errors = []
    for choice in choices:
        try:
            return read(choice)
        except NoRowsError:
            raise
        except PenchantError as error:
            errors.append(error)
    raise errors[0]


def column_options(table: Table, earlier: ReadOptions, given: ReadOptions) -> dict[str, Any]:
    """For each role that `given` leaves open, the column of this table that the fit's option stands for."""
    options = {name: getattr(earlier, name) for name in COLUMN_OPTIONS if getattr(given, name) is None}
    if (fit := earlier.detected.get("log")) is None:
        return options
    chosen = {role: column for role, column in options.items() if column is not None and column is not False}
    if table.has_header:
        return options | _by_name(table, chosen, fit)
    if not fit.columns:
        return options
    return options | _by_position(table, chosen, fit, are_ids_given=bool(given.user or given.item))


def _by_name(table: Table, chosen: dict[str, Any], fit: Detected) -> dict[str, Any]:
    present = set(map(plain, table.columns))
    has_usual_names = all(candidates(role, table.columns) for role in ("user", "item"))
    columns: dict[str, Any] = {}
    for role, column in chosen.items():
        is_name = bool(given_names(column))
        name = column if is_name else fit.roles.get(role) if fit.has_header else None
        if name is not None and plain(name) in present:
            columns[role] = name
        elif candidates(role, table.columns) or (is_name and role in OPTIONAL_ROLES):
            columns[role] = None
        elif is_name or (not has_usual_names and len(fit.columns) in (0, len(table.columns))):
            columns[role] = column
        else:
            columns[role] = None
    return columns


def _by_position(table: Table, chosen: dict[str, Any], fit: Detected, are_ids_given: bool) -> dict[str, Any]:
    positions = {role: fit.columns.index(name) + 1 for role, name in fit.roles.items() if name in fit.columns}
    is_as_wide, is_in_memory = len(table.columns) == len(fit.columns), table.first_line is None
    if is_as_wide and not fit.has_header and (is_in_memory or table.separator is None) == (not fit.separator):
        return chosen
    ids = positions.get("user"), positions.get("item")
    if is_as_wide and not is_in_memory and chosen.keys() >= {"user", "item"}:
        return {role: column for role, column in positions.items() if role in chosen or fit.has_header}
    could_be_as_in_fit = is_as_wide and not (is_in_memory and fit.has_header)
    if ids != (1, 2) and not are_ids_given and (could_be_as_in_fit or not (is_in_memory or fit.has_header)):
        raise PenchantError(
            f"{table.name} has no header, and the model's log had the user in column {ids[0]} and the item "
            f"in column {ids[1]}. Say where they are here, with --user-col and --item-col (user= and item= "
            "in Python)."
        )
    # A name is kept, so that its absence is an error.
    return {
        role: column if given_names(column) and role not in ("user", "item", *OPTIONAL_ROLES) else None
        for role, column in chosen.items()
    }


def decimal_marks(table: Table, earlier: ReadOptions, role: Any) -> list[Any]:
    """The marks to try in turn, where None leaves it to the cells."""
    fit = earlier.detected.get(role)
    if table.decimal or not (mark := earlier.decimal or (fit and fit.decimal)):
        return [table.decimal]
    # Between commas, a log's 1.200 would pass for a fraction.
    is_binding = earlier.decimal or (role == "log" and mark == table.separator)
    return [mark, None] if is_binding and is_like(table, fit) else [None, mark]


def time_options(table: Table, column: str | None, earlier: ReadOptions) -> list[dict[str, Any]]:
    """The values of `day_first` and `time_format` to try in turn."""
    fit = earlier.detected.get("log") or Detected()
    given = {"day_first": earlier.day_first, "time_format": earlier.time_format}
    if column is None:
        return [given]
    unit = earlier.time_format if earlier.time_format in EPOCH_UNITS else fit.epoch_unit
    cells = given | {"time_format": unit if unit and _is_in_unit(table.head[column], unit, fit) else None}
    as_in_fit = {
        "day_first": fit.day_first if earlier.day_first is None else earlier.day_first,
        "time_format": cells["time_format"] if unit else earlier.time_format,
    }
    if as_in_fit == cells:
        return [cells]
    return [as_in_fit, cells] if is_like(table, earlier.detected.get("log")) else [cells, as_in_fit]


def _is_in_unit(cells: pl.Series, unit: str, fit: Detected) -> bool:
    """Unless their size implies another unit, which puts them nearer to the fit's times."""
    if fit.year is None or not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return True
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None).drop_nulls()

    def years_away(time_format: str | None) -> float:
        try:
            times = parse_times(numbers, np.ones(len(numbers), bool), str, None, time_format).nanoseconds
        except PenchantError:
            return np.inf
        year = typical_year(times.drop_nulls().to_numpy())
        return np.inf if year is None or fit.year is None else abs(year - fit.year)

    return numbers.is_empty() or years_away(unit) <= years_away(None)


def differences(earlier: ReadOptions, used: ReadOptions) -> list[str]:
    """The options under which a log that is already read would have given other rows."""
    names = [name for name in ("prefer", "event_weights") if getattr(earlier, name) != getattr(used, name)]
    names += ["ordered"] * (bool(earlier.ordered) and not used.ordered)
    fit, found = earlier.detected.get("log"), used.detected.get("log")
    if fit and found and set(found.columns) == set(fit.columns):
        names += [
            role
            for role in COLUMN_OPTIONS
            if (getattr(earlier, role), getattr(used, role)) != (None, None)
            and fit.roles.get(role) != found.roles.get(role)
        ]
    return names


def spelling_differences(earlier: ReadOptions, used: ReadOptions) -> list[str]:
    """The options for numbers and times that such a log was read without, if they may matter."""
    if not (found := used.detected.get("log")) or not is_like(found, earlier.detected.get("log")):
        return []
    taken = replace(
        used,
        decimal=used.decimal or found.decimal or earlier.decimal,
        day_first=earlier.day_first if found.day_first is None else found.day_first,
        time_format=used.time_format or found.epoch_unit,
    ).given()
    wanted = earlier.given()
    return [
        name
        for name in ("decimal", "day_first", "time_format")
        if name in wanted and wanted[name] != taken.get(name)
    ]
