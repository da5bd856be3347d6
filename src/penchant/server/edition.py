"""One model file, with all that the store has gathered beyond it."""

import functools
import logging
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from penchant.checkpoints import user_key
from penchant.data.attribute_times import AttributeTimes
from penchant.data.catalogue import Catalogue
from penchant.data.dataset import Dataset
from penchant.data.ids import UNKNOWN, Ids
from penchant.data.item_changes import item_changes
from penchant.data.log import Log
from penchant.data.merging import merged
from penchant.data.scale import Scale
from penchant.derived import Derived
from penchant.errors import collected_warnings
from penchant.journal import UNRATED_EVENTS, Entry, Journal
from penchant.ranking.queries import History, Recent
from penchant.recommender import Recommender
from penchant.server.schemas import MOST_HISTORY
from penchant.store.artifact import Contents
from penchant.updating import extended

log = logging.getLogger("penchant")

_EVENT = struct.Struct("=ifq")
_EVENTS = np.dtype([("code", "i4"), ("value", "f4"), ("time", "i8")])


class Edition:
    """It belongs to one thread at a time. Only `with_items` may run beside the others."""

    def __init__(self, contents: Contents, version: str, journal: Journal) -> None:
        self.version, self.head, self._held = version, journal.head(), contents.store_position
        self._codes: dict[str, int] = {}
        self._indices: list[int] = []
        """For each item id that an event has named, its index in the catalogue."""
        self._events: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        self._forgotten: set[bytes] = set()
        """Like the events, by `user_key`."""
        self._ratings: set[float] = set()
        self._exposures = {"impression": Counter[str](), "click": Counter[str]()}
        self.use(Derived(contents))
        if self._held and self._held.has_diverged_from(journal.position(self.head)):
            log.warning(
                "The model holds entries that the store lacks: it was made from a copy of the store, or the "
                "store was restored from a backup. All of the store's own entries count."
            )
        if contents.ranker.histories.scale:  # no fit on ratings learns from an event with none
            for page in journal.entries_within(self._held, self.head, UNRATED_EVENTS):
                self.absorb(page)
        changes = []
        for page in journal.entries_beyond(self._held, self.head):
            self.absorb(page)
            changes += [entry for entry in page if entry.kind == "item"]
        if changes:
            self.use(self.with_items(changes))

    def use(self, derived: Derived) -> None:
        self.derived, self.recommender = derived, Recommender(derived)
        self._indices = derived.item_ids.index(list(self._codes)).tolist()
        vars(self).pop("_index_array", None)

    def absorb(self, entries: Iterable[Entry]) -> None:
        """All but changes to items."""
        for entry in entries:
            if entry.kind == "forget" and entry.user_key:
                self._events.pop(entry.user_key, None)
                self._forgotten.add(entry.user_key)
            if entry.kind in self._exposures and not (
                self._held and self._held.has_read(entry.writer or self.head.store_id, entry.number)
            ):
                self._exposures[entry.kind][str(entry.item_id)] += 1
            if entry.kind in ("event", "click") and entry.user_key:
                self._remember(entry, entry.user_key)

    def _remember(self, entry: Entry, user: bytes) -> None:
        if (code := self._codes.setdefault(str(entry.item_id), len(self._codes))) == len(self._indices):
            self._indices.append(int(self.derived.item_ids.index([entry.item_id])[0]))
            vars(self).pop("_index_array", None)
        value = entry.rating if self.recommender.histories.scale else entry.weight
        if entry.rating is not None and not self.recommender.histories.scale:
            self._ratings.add(entry.rating)
            if entry.rating < Scale.of(np.array(list(self._ratings), np.float32)).liked:
                value = 0
        events = self._events[user]
        events += _EVENT.pack(code, np.nan if value is None else value, entry.time)
        del events[: -MOST_HISTORY * _EVENT.size]

    @functools.cached_property
    def _index_array(self) -> np.ndarray:
        return np.array(self._indices, np.int32)

    def is_forgotten(self, user: Any) -> bool:
        return user_key(user, self.head.store_id) in self._forgotten

    def history_of(self, user: Any, given: History | None) -> History | None:
        """What the engine needs beside the user's id: their latest events, then the request's own items."""
        if user is None:
            return [] if given is None else given
        key = user_key(user, self.head.store_id)
        if key not in self._events and key not in self._forgotten:
            return given
        events = np.frombuffer(bytes(self._events.get(key, b"")), _EVENTS)
        items = self._index_array[events["code"]]
        known = items != UNKNOWN
        return Recent(
            items[known], events["value"][known], events["time"][known], key in self._forgotten, given
        )

    def exploring(self) -> Derived:
        """With the impressions and clicks so far. Those of items that are not yet in the catalogue wait."""
        ids, counts = self.derived.item_ids, self._exposures
        named = list(counts["impression"].keys() | counts["click"].keys())
        if ready := [item for item, index in zip(named, ids.index(named), strict=True) if index != UNKNOWN]:
            shown, clicked = ([counts[kind].pop(item, 0) for item in ready] for kind in counts)
            self.derived = self.derived.with_feedback(
                self.derived.feedback.plus(ids.index(ready), shown, clicked)
            )
        return self.derived

    def with_items(self, entries: Sequence[Entry]) -> Derived:
        """A change of numbers or flags that the model does not read, such as stock, needs no update of it."""
        derived = self.derived
        contents = derived.contents
        with collected_warnings() as warnings:
            times = contents.item_times or AttributeTimes()
            changes = item_changes(entries, contents.items, contents.item_kinds, times).values
        for warning in warnings:
            log.warning(warning)
        read = {column.name for column in contents.item_encoder.columns} if contents.item_encoder else set()
        if UNKNOWN not in derived.item_ids.index(changes["item_id"]) and all(
            name not in read and (dtype.is_numeric() or dtype == pl.Boolean)
            for name, dtype in changes.drop("item_id").schema.items()
        ):
            return derived.with_items(merged(contents.items, changes, Ids(changes["item_id"]))[0])
        no_rows = replace(Log.empty(), item_ids=Ids(changes["item_id"]))
        return warmed(Derived(extended(contents, Dataset(no_rows, changes, catalogue=Catalogue(changes)))))


def warmed(derived: Derived, fully: bool = False) -> Derived:
    """Ask once, so that no request waits for kernels to load or for what is worked out on first use."""
    recommender, item = Recommender(derived), derived.item_ids.values.head(1)
    recommender.recommend(derived.user_ids.values.head(1))
    recommender.recommend(history=item)
    if fully or recommender.index:
        recommender.similar(item)
    if fully:
        recommender.recommend(history=item, diversity=0.5, novelty=0.5, explore=0.5, explain=True)
        recommender.rank(None, item, history=item)
        recommender.predict([(user, item[0]) for user in derived.user_ids.values.head(1)])
    return derived
