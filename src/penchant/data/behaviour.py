"""Turning behaviour into weights: a rule for what counts as a like, and a weight for each event type."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data import roles
from penchant.data.cells import typed
from penchant.data.coding import Coded
from penchant.data.conditions import Condition, parse_rule
from penchant.data.fetching import fetch
from penchant.data.table import Table
from penchant.errors import PenchantError, listed

_EVENT_TYPE = re.compile("(event|action|behaviou?r|interaction|feedback|activity)(type|name|kind)?|type")


def event_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _EVENT_TYPE.fullmatch(roles.plain(name))]


@dataclass(frozen=True)
class Behaviour:
    prefer: str | None
    event: str | int | None
    event_weights: Mapping[str, float] | None

    def __post_init__(self) -> None:
        if self.event is not None and self.event_weights is None:
            raise PenchantError(
                "An event column needs a weight for each type: --event-weights view=1 "
                "purchase=5 (event_weights= in Python)."
            )

    def __bool__(self) -> bool:
        return self.prefer is not None or self.event_weights is not None

    def names(self) -> list[str]:
        """The column names that the user gave."""
        return [*(parse_rule(self.prefer).columns if self.prefer is not None else ()), str(self.event or "")]

    def weights(self, table: Table) -> tuple[NDArray[np.float32], list[str], list[str]]:
        """A weight for each row, NaN for a blank event type; the columns used; and notes."""
        factors: list[NDArray[Any]] = []
        used, notes = [], []
        if self.prefer is not None:
            rule = parse_rule(self.prefer)
            used = [roles.named(table, name) for name in rule.columns]
            cells = {name: _coded(table, column) for name, column in zip(rule.columns, used, strict=True)}

            def test(condition: Condition) -> NDArray[np.bool_]:
                coded = cells[condition.column]
                return condition.holds(typed(coded.labels.alias(condition.column)))[coded.codes]

            factors.append(rule.holds(test))
            notes.append(
                f"{factors[0].sum():,} rows meet the rule {self.prefer}; the others "
                "count as seen and not liked."
            )
            if not factors[0].any():
                raise PenchantError(f"No row of {table.name} meets the rule {self.prefer}.")
        if self.event_weights is not None:
            used.append(self._event_column(table))
            factors.append(self._by_type(_coded(table, used[-1]), used[-1]))
            notes.append(
                f"Weights by {used[-1]}: "
                + ", ".join(f"{kind} {weight:g}" for kind, weight in self.event_weights.items())
                + "."
            )
        return np.prod(factors, axis=0, dtype=np.float32), used, notes

    def _event_column(self, table: Table) -> str:
        found = event_columns(table) if self.event is None else [roles.named(table, self.event)]
        if len(found) != 1:
            raise PenchantError(
                f"Cannot tell which column of {table.name} holds the event type. Its columns are "
                f"{listed(table.columns)}. Name one with --event-col (event= in Python)."
            )
        return found[0]

    def _by_type(self, events: Coded, column: str) -> NDArray[np.float32]:
        weight_of = {kind.strip().lower(): weight for kind, weight in (self.event_weights or {}).items()}
        kinds = (
            events.labels.cast(pl.String)
            .str.strip_chars()
            .str.to_lowercase()
            .replace(["", column.lower()], None)
        )
        if missing := sorted(set(kinds.filter(events.used()).drop_nulls()) - weight_of.keys()):
            raise PenchantError(
                f"No weight was given for the {column} {listed(missing)}. Give each type one; "
                "0 counts as seen and not liked, and a negative weight cancels earlier events."
            )
        return np.array([weight_of.get(kind, np.nan) for kind in kinds], np.float32)[events.codes]


def _coded(table: Table, column: str) -> Coded:
    return Coded.of(fetch(table, {"attribute": column})["attribute"])
