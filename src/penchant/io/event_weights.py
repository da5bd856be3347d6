"""Event weights: a rule for what counts as a like, and a weight for each event type."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.coding import Coded
from penchant.data.event_types import EventTypes, canonical_type, type_key
from penchant.data.events import TYPE_WEIGHT, Events
from penchant.data.read_options import ReadOptions
from penchant.errors import NoRowsError, PenchantError, listed, warn
from penchant.io.columns import named
from penchant.io.parse.cells import typed
from penchant.io.parse.conditions import Condition, parse_rule
from penchant.io.sources.fetching import fetch
from penchant.io.sources.table import Table


def is_implicit(options: ReadOptions) -> bool:
    """Whether the options say how events are weighed, so that no rating column is looked for."""
    return options.prefer is not None or options.event_weights is not None


def rule_columns(table: Table, rule: str | None) -> list[str]:
    return [] if rule is None else [named(table, name) for name in parse_rule(rule).columns]


def meeting_rule(table: Table, rule: str, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows meet the rule. Only marked `rows` are checked."""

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

    meets = parse_rule(rule).holds(test)
    if not meets[rows].any():
        raise NoRowsError(f"No row of {table.name} meets the rule {rule}.")
    return meets


@dataclass(frozen=True, eq=False)
class TypeColumn:
    """The event type of each row of a table."""

    name: str
    codes: NDArray[np.int32]
    labels: list[str | None]

    @classmethod
    def of(cls, name: str, cells: Coded) -> TypeColumn:
        if cells.labels.dtype.is_nested():
            raise PenchantError(f"The column {name} holds lists or records. Give one event type in each row.")
        return cls(
            name, cells.codes, [canonical_type(text or "") or None for text in cells.labels.cast(pl.String)]
        )

    def names(self, rows: NDArray[np.bool_]) -> set[str]:
        used = np.zeros(len(self.labels), bool)
        used[self.codes[rows]] = True
        return {label for label, is_used in zip(self.labels, used, strict=True) if label and is_used}

    def keys(self) -> NDArray[np.int32]:
        return np.array([type_key(label) if label else 0 for label in self.labels], np.int32)[self.codes]

    def require_weights(self, weights: Mapping[str, float], rows: NDArray[np.bool_]) -> None:
        if missing := sorted(self.names(rows) - set(map(canonical_type, weights))):
            raise PenchantError(
                f"No weight was given for the {self.name} {listed(missing)}. Give each type one; "
                "0 counts as seen and not liked, and a negative weight cancels earlier events."
            )

    def written_weights(self, table: Table, rows: NDArray[np.bool_]) -> EventTypes | None:
        """The weights that `penchant.write` puts beside the types, if each type has just one."""
        cells = fetch(table, {"rating": TYPE_WEIGHT})["rating"]
        if not cells.dtype.is_numeric():
            cells = cells.cast(pl.String).cast(pl.Float32, strict=False)
        pairs = pl.DataFrame({"code": self.codes, "weight": cells.cast(pl.Float32)}).filter(rows).unique()
        # Through text, so that a weight of 0.1 does not become 0.10000000149.
        texts = pairs["weight"].cast(pl.String).fill_null("nan")
        found = {(self.labels[code], text) for code, text in zip(pairs["code"], texts, strict=True)}
        weights = {name: float(text) for name, text in found}
        if len(weights) < len(found) or not np.isfinite([*weights.values()]).all():
            return None
        types = EventTypes.of({name: weight for name, weight in weights.items() if name})
        return replace(types, unit=weights[None]) if weights.get(None, 0) > 0 else types


def has_written_weights(table: Table, roles: Mapping[str, str]) -> bool:
    return roles.get("event") == "event_type" and TYPE_WEIGHT in table.columns


def default_types(names: Iterable[str]) -> EventTypes:
    """A log of nothing but impressions, or of returns, has nothing else to learn from."""
    types = EventTypes.with_default_weights(names := set(names))
    return types if any(weight > 0 for weight in types.weights) else EventTypes.of(dict.fromkeys(names, 1.0))


def weighed(
    weights: NDArray[np.float32] | None, keys: NDArray[np.int32], types: EventTypes, before: EventTypes | None
) -> NDArray[np.float32]:
    """Each quantity times its type's weight. `weights` are the quantities times the weights `before`."""
    new = types.weights_of(keys)
    if weights is None:
        return new
    old = np.float32(1) if before is None else before.weights_of(keys)
    # A view has no quantity and is one view, and a refund of −1 is one refund.
    is_known = ~np.isnan(weights) & (old != 0)
    with np.errstate(over="ignore", invalid="ignore"):
        quantities = np.divide(weights, old, np.ones_like(new), where=is_known)
        scaled = new * np.where(new < 0, np.abs(quantities), quantities)
    return np.where(is_known & (old == new), weights, scaled)


def with_types(log: Events, types: EventTypes) -> Events:
    """The same events, as another log would weigh them."""
    if log.types is None or log.event_types is None:
        return log
    types = types.including(log.event_types.names)
    if log.ratings is not None:
        return replace(log, event_types=types)
    return replace(log, weights=weighed(log.weights, log.types, types, log.event_types), event_types=types)
