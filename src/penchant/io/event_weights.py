"""Event weights: a rule for what counts as a like, and a weight for each event type."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.coding import Coded
from penchant.data.column_names import plain
from penchant.data.read_options import ReadOptions
from penchant.errors import NoRowsError, PenchantError, listed, warn
from penchant.io.columns import named
from penchant.io.parse.cells import typed
from penchant.io.parse.conditions import Condition, parse_rule
from penchant.io.sources.fetching import fetch
from penchant.io.sources.table import Table

_EVENT_TYPE = re.compile("(event|action|behaviou?r|interaction|feedback|activity)(type|name|kind)?|type")


def event_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _EVENT_TYPE.fullmatch(plain(name))]


@dataclass(frozen=True)
class EventWeights:
    prefer: str | None
    event: str | int | None
    event_weights: Mapping[str, float] | None

    def __post_init__(self) -> None:
        if self.event is not None and self.event_weights is None:
            raise PenchantError(
                "An event column needs a weight for each type: --event-weights view=1 "
                "purchase=5 (event_weights= in Python)."
            )

    @classmethod
    def of(cls, options: ReadOptions) -> EventWeights:
        return cls(options.prefer, options.event, options.event_weights)

    def __bool__(self) -> bool:
        return self.prefer is not None or self.event_weights is not None

    def columns(self, table: Table) -> list[str]:
        """The columns that it reads."""
        in_rule = parse_rule(self.prefer).columns if self.prefer is not None else []
        return [named(table, name) for name in in_rule] + (
            [] if self.event_weights is None else [self._event_column(table)]
        )

    def weights(self, table: Table, rows: NDArray[np.bool_]) -> tuple[NDArray[np.float32], list[str]]:
        """A weight for each row, NaN for a blank event type; and notes. Only marked `rows` are checked."""

        @functools.cache
        def cells(name: str) -> Coded:
            coded = Coded.of(fetch(table, {"attribute": named(table, name)})["attribute"])
            return Coded(coded.codes, coded.keep(rows).only_used().alias(name))

        def test(condition: Condition) -> NDArray[np.bool_]:
            coded = cells(condition.column)
            labels = typed(coded.labels, table)
            for note in condition.unmatched(labels):
                warn(note)
            return condition.holds(labels)[coded.codes]

        weights, notes = np.ones(len(rows), np.float32), []
        if self.prefer is not None:
            weights *= parse_rule(self.prefer).holds(test)
            if not (meeting := np.count_nonzero(weights[rows])):
                raise NoRowsError(f"No row of {table.name} meets the rule {self.prefer}.")
            notes.append(f"{meeting:,} rows meet the rule {self.prefer}; the others are seen and not liked.")
        if self.event_weights is not None:
            column = self._event_column(table)
            weights *= self._by_type(cells(column), column)
            given = ", ".join(f"{kind} {weight:g}" for kind, weight in self.event_weights.items())
            notes.append(f"Weights by {column}: {given}.")
        return weights, notes

    def _event_column(self, table: Table) -> str:
        found = event_columns(table) if self.event is None else [named(table, self.event)]
        if len(found) != 1:
            raise PenchantError(
                f"Cannot tell which column of {table.name} holds the event type. Its columns are "
                f"{listed(table.columns)}. Name one with --event-col (event= in Python)."
            )
        return found[0]

    def _by_type(self, events: Coded, column: str) -> NDArray[np.float32]:
        weight_of = {kind.strip().lower(): weight for kind, weight in (self.event_weights or {}).items()}
        kinds = events.labels.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
        if missing := sorted(set(kinds.filter(events.used()).drop_nulls()) - weight_of.keys()):
            raise PenchantError(
                f"No weight was given for the {column} {listed(missing)}. Give each type one; "
                "0 counts as seen and not liked, and a negative weight cancels earlier events."
            )
        return np.array([weight_of.get(kind, np.nan) for kind in kinds], np.float32)[events.codes]
