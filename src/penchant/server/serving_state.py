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

from penchant.data.attributes.catalogue import Catalogue
from penchant.data.attributes.merging import merged
from penchant.data.attributes.update_times import AttributeTimes
from penchant.data.checkpoints import user_key
from penchant.data.dataset import Dataset
from penchant.data.event_columns import EventRows
from penchant.data.events import Events
from penchant.data.ids import UNKNOWN, Ids
from penchant.data.scale import Scale
from penchant.engine.artifact import ModelArtifact
from penchant.engine.core import Engine
from penchant.engine.recommender import Recommender
from penchant.engine.request import MAX_HISTORY
from penchant.engine.updating import extended
from penchant.errors import collected_warnings
from penchant.io.events.item_changes import item_changes
from penchant.io.events.store import UNRATED_EVENTS, Entry, EventStore
from penchant.ranking.queries import History, Recent

log = logging.getLogger("penchant")

_EVENT = struct.Struct("=ifq")
_EVENTS = np.dtype([("code", "i4"), ("value", "f4"), ("time", "i8")])


class ServingState:
    """It belongs to one thread at a time. Only `with_items` may run beside the others."""

    def __init__(self, artifact: ModelArtifact, version: str, store: EventStore) -> None:
        self.version, self.head, self._held = version, store.head(), artifact.store_position
        self._codes: dict[str, int] = {}
        self._indices: list[int] = []
        """For each item id that an event has named, its index in the catalogue."""
        self._events: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        self._forgotten: set[bytes] = set()
        """Like the events, by `user_key`."""
        self._ratings: set[float] = set()
        self._exposures = {"impression": Counter[str](), "click": Counter[str]()}
        self.use(Engine(artifact))
        if self._held and self._held.has_diverged_from(store.position(self.head)):
            log.warning(
                "The model holds entries that the store lacks: it was made from a copy of the store, or the "
                "store was restored from a backup. All of the store's own entries count."
            )
        if artifact.ranker.histories.scale:  # no fit on ratings learns from an event with none
            for page in store.entries_within(self._held, self.head, UNRATED_EVENTS):
                self.absorb(page)
        changes = []
        for page in store.entries_beyond(self._held, self.head):
            self.absorb(page)
            changes += [entry for entry in page if entry.kind == "item"]
        if changes:
            self.use(self.with_items(changes))

    def use(self, engine: Engine) -> None:
        self.engine, self.recommender = engine, Recommender(engine)
        self._indices = engine.item_ids.index(list(self._codes)).tolist()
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
            self._indices.append(int(self.engine.item_ids.index([entry.item_id])[0]))
            vars(self).pop("_index_array", None)
        value = entry.rating if self.recommender.histories.scale else entry.weight
        if entry.rating is not None and not self.recommender.histories.scale:
            self._ratings.add(entry.rating)
            if entry.rating < Scale.of(np.array(list(self._ratings), np.float32)).liked:
                value = 0
        events = self._events[user]
        events += _EVENT.pack(code, np.nan if value is None else value, entry.time)
        del events[: -MAX_HISTORY * _EVENT.size]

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
        rows = EventRows(np.zeros_like(items), items, weights=events["value"], times=events["time"])
        return Recent(rows.take(items != UNKNOWN), key in self._forgotten, given)

    def exploring(self) -> Engine:
        """With the impressions and clicks so far. Those of items that are not yet in the catalogue wait."""
        ids, counts = self.engine.item_ids, self._exposures
        named = list(counts["impression"].keys() | counts["click"].keys())
        if ready := [item for item, index in zip(named, ids.index(named), strict=True) if index != UNKNOWN]:
            shown, clicked = ([counts[kind].pop(item, 0) for item in ready] for kind in counts)
            self.engine = self.engine.with_feedback(
                self.engine.feedback.plus(ids.index(ready), shown, clicked)
            )
        return self.engine

    def with_items(self, entries: Sequence[Entry]) -> Engine:
        """A change of numbers or flags that the model does not read, such as stock, needs no update of it."""
        engine = self.engine
        artifact = engine.artifact
        with collected_warnings() as warnings:
            times = artifact.item_times or AttributeTimes()
            changes = item_changes(entries, artifact.items, artifact.item_kinds, times).values
        for warning in warnings:
            log.warning(warning)
        read = {column.name for column in artifact.item_encoder.columns} if artifact.item_encoder else set()
        if UNKNOWN not in engine.item_ids.index(changes["item_id"]) and all(
            name not in read and (dtype.is_numeric() or dtype == pl.Boolean)
            for name, dtype in changes.drop("item_id").schema.items()
        ):
            return engine.with_items(merged(artifact.items, changes, Ids(changes["item_id"]))[0])
        no_rows = replace(Events.empty(), item_ids=Ids(changes["item_id"]))
        return warmed(Engine(extended(artifact, Dataset(no_rows, changes, catalogue=Catalogue(changes)))))


def warmed(engine: Engine, fully: bool = False) -> Engine:
    """Ask once, so that no request waits for kernels to load or for what is worked out on first use."""
    recommender, item = Recommender(engine), engine.item_ids.values.head(1)
    recommender.recommend(engine.user_ids.values.head(1))
    recommender.recommend(history=item)
    if fully or recommender.index:
        recommender.similar(item)
    if fully:
        recommender.recommend(history=item, diversity=0.5, novelty=0.5, explore=0.5, explain=True)
        recommender.rank(None, item, history=item)
        recommender.predict([(user, item[0]) for user in engine.user_ids.values.head(1)])
    return engine
