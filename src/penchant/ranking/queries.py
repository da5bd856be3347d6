"""From the users and the history that a caller names to the queries that models score."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.attributes.features import Encoder
from penchant.data.column_names import matching_column
from penchant.data.event_columns import EventRows
from penchant.data.event_types import EventTypes
from penchant.data.events import MAX_VALUE
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.errors import PenchantError, no_such, quoted
from penchant.models.base import Queries
from penchant.ranking.filters import find_and_report

_LONG_AGO = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class Recent:
    """A user's events that a server holds beyond the model, oldest first. A rating of NaN was not given."""

    events: EventRows
    event_types: EventTypes | None
    """The model's, with any new ones."""
    hides_stored: bool
    then: History | None
    """What the request itself adds."""


History = IdList | Mapping[Any, float] | Recent


def with_history(stored: Histories, user: int, history: History, item_ids: Ids) -> Queries:
    """One query: the user's stored events, if the user is known, followed by `history`."""
    recent = history if isinstance(history, Recent) else None
    given: Any = history if recent is None else [] if recent.then is None else recent.then
    index = getattr(given, "index", None)
    if hasattr(given, "iloc") and (
        getattr(index, "name", None) or (getattr(given, "name", 1) is None and not hasattr(index, "step"))
    ):
        raise PenchantError(
            "This pandas history could be items or their values. Give its .tolist() or its .to_dict()."
        )
    items, rows = find_and_report(item_ids, given, "history"), np.array([user], np.int32)
    is_known = items != UNKNOWN
    values, items = _values(given, len(items), stored)[is_known], items[is_known]
    if not len(items) and not (recent and len(recent.events)):
        return Queries(stored, rows, stored=True)
    basket = np.ones(len(items), np.int64) if isinstance(given, Mapping) else None  # ratings have no order
    fresh = EventRows(np.zeros(len(items), np.int32), items, weights=values, baskets=basket)
    if recent is None:
        return following(stored, rows, fresh)
    return following(stored, rows, fresh, recent.event_types, recent.events)


def following(
    stored: Histories,
    users: NDArray[np.int32],
    fresh: EventRows,
    event_types: EventTypes | None = None,
    recent: EventRows | None = None,
) -> Queries:
    """Query q has the stored events of `users[q]`, if known, and then those of `fresh` whose user is q.

    `fresh` is oldest first. It follows every stored event, so that its ratings replace theirs.
    """
    past = _past(stored, users) if recent is not None or users.max(initial=UNKNOWN) >= 0 else None
    if past is not None and recent is not None:
        past = _with_recent(past, recent, stored)
    first = 1 if past is None or past.order is None else int(past.order.max(initial=0)) + 1
    order = np.arange(first, first + len(fresh), dtype=np.int32)
    events = replace(fresh, times=_times_after(past, fresh, stored, len(users)), order=order)
    if past is not None:
        events = past.followed_by(events)
    shape, event_types = (len(users), stored.n_items), event_types or stored.event_types
    histories = Histories.build(events, shape, stored.scale, event_types, stored.ordered)
    return Queries(histories, np.arange(len(users), dtype=np.int32), stored=False)


def _past(stored: Histories, users: NDArray[np.int32]) -> EventRows:
    if len(users) != 1 or (user := users.item()) < 0:
        return stored.take(users).rows()
    events = stored.events  # one user's are a slice, which spares a request the gathering
    own = slice(*events.row_start[user : user + 2].tolist())
    items = events.columns[own]
    return EventRows(
        np.zeros(len(items), np.int32), items, weights=events.values[own], **stored.optional_columns(own)
    )


def _times_after(
    past: EventRows | None, fresh: EventRows, stored: Histories, n_queries: int
) -> NDArray[np.int64] | None:
    """Their own times, or the model's present, but never before the query's last past event."""
    if stored.times is None:
        return None
    times = np.full(len(fresh), stored.present) if fresh.times is None else fresh.times
    if past is None or past.times is None:
        return times
    latest = np.full(n_queries, _LONG_AGO)
    np.maximum.at(latest, past.users, past.times)
    return np.maximum(times, latest[fresh.users])


def _with_recent(past: EventRows, recent: EventRows, stored: Histories) -> EventRows:
    has_no_value = np.isnan(recent.values)
    values = np.where(has_no_value, _values([], 1, stored), recent.values)
    recent = replace(recent, weights=values, times=None if past.times is None else recent.times)
    if stored.scale:  # an event with no value stands for a like, but never in place of a rating
        is_rated = np.isin(recent.items, np.append(past.items, recent.items[~has_no_value]))
        recent = recent.take(~(has_no_value & is_rated))
    return past.followed_by(recent.numbered(after=past.order))


def _values(history: History, count: int, stored: Histories) -> NDArray[np.float32]:
    """The ratings or weights given; otherwise the top rating, or the weight of a typical event."""
    if not isinstance(history, Mapping):
        return np.full(count, stored.scale.high if stored.scale else stored.typical_weight, np.float32)
    for item, value in history.items():
        if not (isinstance(value, numbers.Real) and abs(float(value)) <= MAX_VALUE):
            raise PenchantError(
                f"The history gives item {quoted(item)} the value {quoted(value)}. "
                f"Give a number within ±{MAX_VALUE:g}."
            )
    return np.array(list(history.values()), np.float32)


def described_row(encoder: Encoder | None, features: Any, side: str) -> tuple[Encoder, list[dict[str, Any]]]:
    """A caller's description of one user or item, under the names of the encoder's columns."""
    if encoder is None or not encoder.columns:
        fix = (
            "Fit hybrid or bayes-mf with a user table (users=)"
            if side == "user"
            else "Fit with an item table (items=)"
        )
        raise PenchantError(f"This model knows no {side} features. {fix}.")
    if not isinstance(features, Mapping):
        raise PenchantError(f"features takes {{column: value}}, and not {quoted(features)}.")
    names, row = [column.name for column in encoder.columns], {}
    for name, value in features.items():
        if (found := matching_column(str(name), names)) is None:
            raise no_such(f"{side} feature", name, names)
        if found in row:
            raise PenchantError(f"features gives {found} twice. Give it once.")
        row[found] = value
    return encoder, [row]
