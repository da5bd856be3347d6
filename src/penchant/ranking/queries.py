"""From the users and the history that a caller names to the queries that models score."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.features import Encoder
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.data.roles import plain
from penchant.errors import PenchantError, no_such, quoted
from penchant.models.base import Queries
from penchant.ranking.rules import find_and_report

History = IdList | Mapping[Any, float]

_LARGEST_VALUE = 1e15


def with_history(stored: Histories, user: int, history: History, item_ids: Ids) -> Queries:
    """One query: the user's stored events, if the user is known, followed by `history`."""
    index = getattr(history, "index", None)
    if hasattr(history, "iloc") and (
        getattr(index, "name", None) or (getattr(history, "name", 1) is None and not hasattr(index, "step"))
    ):
        raise PenchantError(
            "This pandas history could be items or their values. Give its .tolist() or its .to_dict()."
        )
    items = find_and_report(item_ids, history, "history")
    values = _values(history, len(items), stored)[items != UNKNOWN]
    items = items[items != UNKNOWN]
    rows = np.array([user], np.int32)
    if not len(items):
        return Queries(stored, rows, stored=True)
    times = None if stored.times is None else np.full(len(items), stored.last_time)
    if user != UNKNOWN:
        past = stored.take(rows)
        items = np.concatenate([past.events.columns, items])
        values = np.concatenate([past.events.values, values])
        if past.times is not None and times is not None:
            times = np.concatenate([past.times, times])
    users = np.zeros(len(items), np.int32)
    histories = Histories.build(users, items, values, times, (1, stored.n_items), stored.scale)
    return Queries(histories, np.zeros(1, np.int32), stored=False)


def _values(history: History, count: int, stored: Histories) -> NDArray[np.float32]:
    """The ratings or weights given; otherwise the top rating, or the weight of a typical event."""
    if not isinstance(history, Mapping):
        return np.full(count, stored.scale.high if stored.scale else stored.typical_weight, np.float32)
    for item, value in history.items():
        if not (isinstance(value, numbers.Real) and abs(float(value)) <= _LARGEST_VALUE):
            raise PenchantError(
                f"The history gives item {quoted(item)} the value {quoted(value)}. "
                f"Give a number within ±{_LARGEST_VALUE:g}."
            )
    return np.array(list(history.values()), np.float32)


def described_row(encoder: Encoder | None, features: Any, side: str) -> tuple[Encoder, list[dict[str, Any]]]:
    """A caller's description of one user or item, under the names of the encoder's columns."""
    if encoder is None or not encoder.columns:
        mend = (
            "Fit hybrid or bayes-mf with a user table (users=)"
            if side == "user"
            else "Fit with an item table (items=)"
        )
        raise PenchantError(f"This model knows no {side} features. {mend}.")
    if not isinstance(features, Mapping):
        raise PenchantError(f"features takes {{column: value}}, and not {quoted(features)}.")
    names = {plain(column.name): column.name for column in encoder.columns}
    for name in features:
        if plain(str(name)) not in names:
            raise no_such(f"{side} feature", name, names.values())
    return encoder, [{names[plain(str(name))]: value for name, value in features.items()}]
