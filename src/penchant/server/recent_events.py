"""The events that a worker holds beyond its model, packed, for each user and each visitor's session."""

import functools
import struct
from collections import OrderedDict

import numpy as np

from penchant.data.event_columns import EventRows
from penchant.data.event_types import type_key
from penchant.data.groups import group_key
from penchant.data.ids import UNKNOWN, Ids
from penchant.engine.request import MAX_HISTORY
from penchant.io.events.store import Entry

MAX_SESSIONS = 200_000

_EVENT = struct.Struct("=ifqqqi")
_EVENTS = np.dtype(
    [("item", "i4"), ("value", "f4"), ("time", "i8"), ("session", "i8"), ("basket", "i8"), ("type", "i4")]
)


class RecentEvents:
    """An event belongs to its user or, if it has none, to its session."""

    def __init__(self, item_ids: Ids) -> None:
        self._item_ids = item_ids
        self._codes: dict[str, int] = {}
        self._indices: list[int] = []
        """For each item id that an event has named, its index in the catalogue."""
        self._type_names: dict[int, str] = {}
        self._by_user: dict[bytes, bytearray] = {}
        self._by_session: OrderedDict[int, bytearray] = OrderedDict()

    def use(self, item_ids: Ids) -> None:
        self._item_ids, self._indices = item_ids, item_ids.index(list(self._codes)).tolist()
        vars(self).pop("_index_array", None)

    def add(self, entry: Entry, value: float | None) -> None:
        session, kind = group_key(entry.session_id), 0
        if entry.user_key:
            events = self._by_user.setdefault(entry.user_key, bytearray())
        elif session:
            events = self._by_session.setdefault(session, bytearray())
            self._by_session.move_to_end(session)
            if len(self._by_session) > MAX_SESSIONS:
                self._by_session.popitem(last=False)
        else:
            return
        if (code := self._codes.setdefault(str(entry.item_id), len(self._codes))) == len(self._indices):
            self._indices.append(int(self._item_ids.index([entry.item_id])[0]))
            vars(self).pop("_index_array", None)
        if entry.event_type is not None:
            self._type_names[kind := type_key(entry.event_type)] = entry.event_type
        value = np.nan if value is None else value
        events += _EVENT.pack(code, value, entry.time, session, group_key(entry.basket_id), kind)
        del events[: -MAX_HISTORY * _EVENT.size]

    def forget(self, user: bytes) -> None:
        self._by_user.pop(user, None)

    def of(self, user: bytes | None, session: int) -> EventRows | None:
        """Those of both on known items, by time and then by arrival. A value of NaN was not given."""
        packed = b"".join((self._by_session.get(session, b""), self._by_user.get(user or b"", b"")))
        if not packed:
            return None
        events = np.frombuffer(packed, _EVENTS)
        items = self._index_array[events["item"]]
        order = events["time"].argsort(kind="stable")
        order = order[items[order] != UNKNOWN]
        events, items = events[order], items[order]
        sessions, baskets, types = (
            column if np.count_nonzero(column) else None
            for column in (events["session"], events["basket"], events["type"])
        )
        return EventRows(
            np.zeros(len(items), np.int32),
            items,
            weights=events["value"],
            times=events["time"],
            sessions=sessions,
            baskets=baskets,
            types=types,
        )

    def type_names(self, events: EventRows) -> list[str]:
        keys = () if events.types is None else set(events.types.tolist())
        return [self._type_names[key] for key in keys if key]

    @functools.cached_property
    def _index_array(self) -> np.ndarray:
        return np.array(self._indices, np.int32)
