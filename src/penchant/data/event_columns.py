"""The columns that events have, and the one way in which two sets of events are merged.

A new column is one field of `EventColumns`. Logs, histories, queries, updates and the model file carry it.
"""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penchant.runtime import parallel

type Arrays = dict[str, Any]
type Selection = NDArray[np.bool_] | NDArray[np.integer] | slice

_MIN_ROWS_FOR_THREADS = 100_000


@dataclass(frozen=True, eq=False, kw_only=True)
class EventColumns:
    """The optional columns that a log and its histories share. Each has a value for every event."""

    times: NDArray[np.int64] | None = None
    """Nanoseconds since 1970."""
    order: NDArray[np.int32] | None = None
    """Rises with the order of arrival, from 1. It settles equal times."""
    sessions: NDArray[np.int64] | None = None
    """The `group_keys` of session ids, or 0 for none."""
    baskets: NDArray[np.int64] | None = None
    """Likewise."""
    types: NDArray[np.int32] | None = None
    """The `type_key` of each event's type, or 0 for none."""
    position_weights: NDArray[np.float32] | None = None
    """In a query for the next item, how much each event counts for its place in the history."""

    def optional_columns(self, rows: Selection | None = None) -> Arrays:
        """Those that are present, by name, for all rows or for some."""
        return _arrays(self, EventColumns, rows)

    @property
    def has_groups(self) -> bool:
        """Whether there are sessions or baskets."""
        return self.sessions is not None or self.baskets is not None

    def history_keys(self, rows: Selection) -> NDArray[np.int64]:
        """What groups these rows, which have no user: the key of the session, or else of the basket."""
        if self.baskets is None:
            return np.zeros(0, np.int64) if self.sessions is None else self.sessions[rows]
        baskets = ~self.baskets[rows]  # so that session 7 and basket 7 stay apart
        return (
            baskets
            if self.sessions is None
            else np.where(self.sessions[rows] != 0, self.sessions[rows], baskets)
        )


@dataclass(frozen=True, eq=False)
class EventRows(EventColumns):
    """Events in any order, with users and items as indices."""

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    ratings: NDArray[np.float32] | None = None
    weights: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.users)

    @property
    def values(self) -> NDArray[np.float32]:
        """What models learn from: the ratings, or else the weights, or else 1 for each event."""
        given = self.weights if self.ratings is None else self.ratings
        return np.ones(len(self), np.float32) if given is None else given

    def take(self, rows: Selection) -> Self:
        return replace(self, **_arrays(self, EventRows, rows))

    def numbered(self, after: NDArray[np.int32] | None = None) -> Self:
        """With an `order` that follows the rows, and comes after those numbers."""
        first = 1 if after is None else int(after.max(initial=0)) + 1
        return replace(self, order=np.arange(first, first + len(self), dtype=np.int32))

    def followed_by(self, later: EventRows) -> Self:
        columns = merged_columns(_arrays(self, EventRows), _arrays(later, EventRows), slice(len(self), None))
        return replace(self, **columns)


def merged_columns(old: Arrays, new: Arrays, places: NDArray[np.integer] | slice) -> Arrays:
    """The rows of both, with the new ones at `places`. Both must have "items".

    Where one side lacks a column, its weights are 1 and anything else is 0.
    """
    is_old = np.ones(len(old["items"]) + len(new["items"]), bool)
    is_old[places] = False

    def merge(name: str) -> NDArray[Any]:
        column, default = np.empty(len(is_old), (new | old)[name].dtype), int(name == "weights")
        column[is_old], column[places] = old.get(name, default), new.get(name, default)
        return column

    names = list(old | new)
    if len(is_old) < _MIN_ROWS_FOR_THREADS:
        return {name: merge(name) for name in names}
    return dict(zip(names, parallel.run(merge, [(name,) for name in names]), strict=True))


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def _arrays(events: EventColumns, kind: type, rows: Selection | None = None) -> Arrays:
    values = vars(events)
    present = [name for name in _field_names(kind) if values[name] is not None]
    return {name: values[name] if rows is None else values[name][rows] for name in present}
