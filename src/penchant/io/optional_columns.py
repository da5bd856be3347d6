"""Recognising the session, basket and event type columns, by their names and their values.

They are looked for after the other roles, and one that is in doubt is left out with a note, never an error.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from penchant.data.column_names import optional_candidates, plain
from penchant.data.event_types import canonical_type, usual_type
from penchant.data.ids import as_ids
from penchant.errors import PenchantError
from penchant.io.columns import option_for

MAX_TYPES = 100


@dataclass(frozen=True)
class ColumnValues:
    """What a whole column holds."""

    rows: int
    filled: int
    distinct: int
    sample: pl.Series
    """Distinct values that are not blank: all, or more than `MAX_TYPES` of them."""


type ValuesOf = Callable[[str], ColumnValues]


def recognised(role: str, free: Collection[str], values_of: ValuesOf) -> tuple[str | None, list[str]]:
    """The surest of the `free` columns whose values suit the role, and notes on the others."""
    notes, tiers = [], optional_candidates(role, free)
    for place, tier in enumerate(tiers):
        objections = {name: _objection(role, name, values_of(name)) for name in tier}
        notes += [f"{name} is not the {role} column: {why}." for name, why in objections.items() if why]
        suitable = [name for name, why in objections.items() if why is None]
        if len(suitable) > 1:
            choice = " or ".join(suitable)
            return None, [
                *notes,
                f"The {role} column could be {choice}. To use one, give {option_for(role)}.",
            ]
        if suitable:
            if others := [name for later in tiers[place + 1 :] for name in later if plain(name) != "type"]:
                notes.append(
                    f"The {role} column is {suitable[0]}, and not {' or '.join(others)}. "
                    f"Change that with {option_for(role)}."
                )
            return suitable[0], notes
    return None, notes


def _objection(role: str, name: str, values: ColumnValues) -> str | None:
    """Why the column does not suit, or "" where that is not worth a note."""
    if not values.filled or values.sample.dtype.is_temporal():
        return ""
    if role == "event":
        return None if _holds_types(name, values) else ""
    try:
        as_ids(values.sample, name)
    except PenchantError:
        return "its values are not exact ids"
    # The test set of a split may hold one row of each basket, and is written with a basket_id.
    is_row_id = values.distinct == values.filled > values.rows / 2 and name != "basket_id"
    return "no two rows share a value" if role == "basket" and is_row_id else None


def _holds_types(name: str, values: ColumnValues) -> bool:
    sample = values.sample
    if not (sample.dtype == pl.String or sample.dtype.is_integer()):
        return False
    if values.distinct > MAX_TYPES:
        return name == "event_type"
    names = set(map(canonical_type, sample))
    if plain(name) in ("type", "feedback"):
        return sum(usual_type(each) is not None for each in names) > len(names) / 2
    # Numbers under a bare name are flags or counts, such as the genre Action.
    return plain(name).endswith(("type", "kind")) or any(char.isalpha() for each in names for char in each)
