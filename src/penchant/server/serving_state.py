"""One model file, with all that the store has gathered beyond it."""

import logging
from collections import Counter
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
from penchant.data.event_types import UNTYPED, EventTypes
from penchant.data.events import Events
from penchant.data.groups import group_key
from penchant.data.ids import UNKNOWN, Ids
from penchant.data.scale import Scale
from penchant.engine.artifact import ModelArtifact
from penchant.engine.core import Engine
from penchant.engine.recommender import Recommender
from penchant.engine.updating import extended
from penchant.errors import collected_warnings
from penchant.io.events.item_changes import item_changes
from penchant.io.events.store import UNRATED_EVENTS, Entry, EventStore
from penchant.io.events.weighing import stands_for_a_like, weighed_after_fit
from penchant.ranking.queries import History, Recent
from penchant.server.recent_events import RecentEvents

log = logging.getLogger("penchant")

_NO_EVENTS = EventRows(np.zeros(0, np.int32), np.zeros(0, np.int32))


class ServingState:
    """It belongs to one thread at a time. Only `with_items` may run beside the others."""

    def __init__(self, artifact: ModelArtifact, version: str, store: EventStore) -> None:
        self.version, self.head, self._held = version, store.head(), artifact.store_position
        engine = Engine(artifact)
        self._recent, self.user_role = RecentEvents(engine.item_ids), artifact.user_role
        self._forgotten: set[bytes] = set()
        """By `user_key`."""
        self._ratings: set[float] = set()
        self._exposures = {"impression": Counter[str](), "click": Counter[str]()}
        self.use(engine)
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
        self._recent.use(engine.item_ids)

    def absorb(self, entries: Iterable[Entry]) -> None:
        """All but changes to items."""
        for entry in entries:
            if entry.kind == "forget" and entry.user_key:
                self._recent.forget(entry.user_key)
                self._forgotten.add(entry.user_key)
            if entry.kind in self._exposures and not (
                self._held and self._held.has_read(entry.writer or self.head.store_id, entry.number)
            ):
                self._exposures[entry.kind][str(entry.item_id)] += 1
            if entry.kind in ("event", "click"):
                self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        if self.recommender.histories.scale:
            if entry.rating is not None or stands_for_a_like(entry.event_type or UNTYPED):
                self._recent.add(entry, entry.rating)
            return
        quantity = entry.weight
        if entry.rating is not None:
            self._ratings.add(entry.rating)
            if entry.rating < Scale.of(np.array(list(self._ratings), np.float32)).liked:
                quantity = 0
        self._recent.add(entry, quantity)

    def is_forgotten(self, user: Any) -> bool:
        return user_key(user, self.head.store_id) in self._forgotten

    def query_of(self, user: Any, session: Any, given: History | None) -> tuple[Any, History | None]:
        """Whom to ask the engine for, and their latest events followed by the request's own items."""
        if user is None and self.user_role == "session":
            user = session
        key, visit = None if user is None else user_key(user, self.head.store_id), group_key(session)
        events, event_types = self._weighed(self._recent.of(key, visit))
        if visit and (earlier := self._stored_session(visit)) is not None:
            events = earlier if events is None else earlier.followed_by(events)
        if events is None and key not in self._forgotten:
            return user, [] if user is None and given is None else given
        return user, Recent(
            _NO_EVENTS if events is None else events, event_types, key in self._forgotten, given
        )

    def _weighed(self, events: EventRows | None) -> tuple[EventRows | None, EventTypes | None]:
        if events is None or events.types is None:
            return events, None
        stored, names = self.recommender.histories, self._recent.type_names(events)
        weighed = weighed_after_fit(
            events.values, events.types, names, stored.event_types, stored.typical_weight
        )
        weights = events.weights if stored.scale else weighed.weights
        return replace(events, weights=weights, types=weighed.types), weighed.event_types

    def _stored_session(self, key: int) -> EventRows | None:
        """What the model holds of a visitor's session, in order of arrival."""
        rows = self.engine.query_builder.session_rows(np.array([key], np.int64))
        if rows[0] == UNKNOWN:
            return None
        events = self.recommender.histories.take(rows).rows()
        return events if events.order is None else events.take(events.order.argsort())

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
