"""One model file, with all that the store has gathered beyond it."""

import functools
import json
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from penchant.data.account import Position
from penchant.data.catalogue import Catalogue
from penchant.data.dataset import Dataset
from penchant.data.ids import UNKNOWN, Ids
from penchant.data.journaled import item_changes
from penchant.data.log import Log
from penchant.data.merging import merged
from penchant.derived import Derived
from penchant.journal import Entry, Journal
from penchant.ranking.queries import History, Recent
from penchant.recommender import Recommender
from penchant.server.schemas import MOST_HISTORY
from penchant.store.model_file import Contents
from penchant.updating import updated

_EVENT = struct.Struct("=ifq")
_EVENTS = np.dtype([("code", "i4"), ("value", "f4"), ("time", "i8")])


class Edition:
    """It belongs to one thread at a time. Only `with_items` may run beside the others."""

    def __init__(self, contents: Contents, version: str, journal: Journal) -> None:
        store_id, head = journal.head()
        if contents.journal and contents.journal.store_id == store_id and contents.journal.number > head:
            journal.skip_to(contents.journal.number)
        self.version, self.position = version, Position(*journal.head())
        self._codes: dict[str, int] = {}
        self._indices: list[int] = []
        """For each item id that an event has named, its index in the catalogue."""
        self._events: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.forgotten: set[str] = set()
        self._exposures = {"impression": Counter[str](), "click": Counter[str]()}
        self.use(Derived(contents))
        held, changes = self.position.shared_with(contents.journal), []
        if contents.ranker.histories.scale:  # no fit learns from an event with no rating
            for page in journal.entries(0, held, ("event", "click")):
                for entry in page:
                    self._remember(entry)
        for page in journal.entries(held, self.position.number):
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
            if entry.kind == "forget":
                user = self._user_text(entry.user_id)
                self._events.pop(user, None)
                self.forgotten.add(user)
            if entry.kind in self._exposures:
                self._exposures[entry.kind][str(entry.item_id)] += 1
            if entry.kind in ("event", "click"):
                self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        if entry.user_id is None or (entry.rating is not None and not self.recommender.histories.scale):
            return
        if (code := self._codes.setdefault(str(entry.item_id), len(self._codes))) == len(self._indices):
            self._indices.append(int(self.derived.item_ids.index([entry.item_id])[0]))
            vars(self).pop("_index_array", None)
        value = entry.rating if self.recommender.histories.scale else entry.weight
        events = self._events[self._user_text(entry.user_id)]
        events += _EVENT.pack(code, np.nan if value is None else value, entry.time)
        del events[: -MOST_HISTORY * _EVENT.size]

    @functools.cached_property
    def _index_array(self) -> np.ndarray:
        return np.array(self._indices, np.int32)

    def _user_text(self, user: Any) -> str:
        text = str(user).strip()
        return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text

    def is_forgotten(self, user: Any) -> bool:
        return self._user_text(user) in self.forgotten

    def history_of(self, user: Any, given: History | None) -> History | None:
        """What the engine needs beside the user's id: their latest events, then the request's own items."""
        if user is None:
            return [] if given is None else given
        text = self._user_text(user)
        if text not in self._events and text not in self.forgotten:
            return given
        events = np.frombuffer(bytes(self._events.get(text, b"")), _EVENTS)
        items = self._index_array[events["code"]]
        known = items != UNKNOWN
        return Recent(
            items[known], events["value"][known], events["time"][known], text in self.forgotten, given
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
        given = [(str(entry.item_id), json.loads(str(entry.attributes))) for entry in entries]
        changes = item_changes(given, contents.items)
        read = {column.name for column in contents.item_encoder.columns} if contents.item_encoder else set()
        if UNKNOWN not in derived.item_ids.index(changes["item_id"]) and all(
            name not in read and (dtype.is_numeric() or dtype == pl.Boolean)
            for name, dtype in changes.drop("item_id").schema.items()
        ):
            return derived.with_items(merged(contents.items, changes, Ids(changes["item_id"]))[0])
        log = replace(Log.empty(), item_ids=Ids(changes["item_id"]))
        return warmed(Derived(updated(contents, Dataset(log, changes, catalogue=Catalogue(changes)))))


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
