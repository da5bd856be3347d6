"""A log together with what a server's event store has gathered since."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.catalogue import Catalogue
from penchant.data.attributes.feature_types import Kind
from penchant.data.attributes.merging import merged
from penchant.data.attributes.update_times import AttributeTimes
from penchant.data.checkpoints import Position
from penchant.data.coding import Coded
from penchant.data.dataset import Dataset
from penchant.data.event_columns import EventRows
from penchant.data.events import Events
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.provenance import StoreContents
from penchant.data.scale import Scale
from penchant.errors import counted, listed
from penchant.io.events import tombstones
from penchant.io.events.duplicates import among
from penchant.io.events.invalid_ids import with_invalid_ids_marked
from penchant.io.events.item_changes import item_changes, with_more
from penchant.runtime import extras
from penchant.runtime.files import PathLike
lazy from penchant.io.events.store import ITEM_CHANGES, Entry, EventStore

_SCHEMA: dict[str, Any] = {"number": int, "kind": str, "user_id": str, "item_id": str, "rating": pl.Float32}
_SCHEMA |= {"weight": pl.Float32, "time": int, "writer": str, "user_key": pl.Binary}
_EVENTS = pl.col("kind").is_in(["event", "click"]) & pl.col("user_id").is_not_null()


class ModelState(NamedTuple):
    """What a model that is being updated already has."""

    histories: Histories
    user_ids: Ids
    items: pl.DataFrame
    item_kinds: Mapping[str, Kind]
    position: Position | None


def with_store(data: Dataset, store: PathLike, model: ModelState | None = None) -> Dataset:
    extras.require("serve")

    held = model and model.position
    with closing(EventStore(store)) as event_store:
        head = event_store.head()
        position = event_store.position(head)
        entries, item_entries = _collected(event_store.entries_beyond(held, head))
        if held and held.writers is None:  # such a model does not know when its attributes were posted
            item_entries[:0] = _collected(event_store.entries_within(held, head, ITEM_CHANGES))[1]
    entries = entries.with_columns(pl.col("writer").fill_null(head.store_id))
    forgotten = tombstones.joined(
        entries.filter(kind="forget").select(pl.lit(head.store_id).alias("store_id"), "user_key", "time")
    )
    data = tombstones.without_forgotten(data, forgotten)
    if held and held.has_diverged_from(position):
        data = _noting(
            data, f"The model also holds entries from another copy of the store {event_store.name}."
        )
    if item_entries:
        data = _with_item_changes(data, item_entries, model)
    data, deferred = _with_events(data, entries.filter(_EVENTS), model, event_store.name)
    if held:  # a deferred click was counted when it was first read
        entries = entries.filter(pl.col("number") > pl.col("writer").replace_strict(held.vector, default=0))
    exposures = (
        entries.filter(pl.col("kind").is_in(["impression", "click"]))
        .group_by("item_id")
        .agg(impressions=(pl.col("kind") == "impression").sum(), clicks=(pl.col("kind") == "click").sum())
    )
    from_store = StoreContents((held or position).advanced_to(position, deferred), forgotten, exposures)
    log, items = data.catalogue.applied(data.log)
    return replace(data, log=log, items=items, provenance=replace(data.provenance, from_store=from_store))


def _collected(pages: Iterable[Sequence[Entry]]) -> tuple[pl.DataFrame, list[Entry]]:
    """All entries as a frame, and the changes to items as they are."""
    frames, item_entries = [pl.DataFrame(schema=_SCHEMA)], []
    for page in pages:
        frames.append(pl.DataFrame({name: [getattr(one, name) for one in page] for name in _SCHEMA}, _SCHEMA))
        item_entries += [entry for entry in page if entry.kind == "item"]
    return pl.concat(frames), item_entries


def _noting(data: Dataset, note: str) -> Dataset:
    return replace(data, provenance=data.provenance.noting(note))


def _with_item_changes(data: Dataset, entries: Sequence[Entry], model: ModelState | None) -> Dataset:
    """Attributes that stood in the log's rows move into the table, where a change can reach them."""
    times, table = data.item_times or AttributeTimes(), data.catalogue.table
    if model is None:
        current = data.catalogue.applied(data.log)[1]
        table = current if data.catalogue.in_log else table
    else:
        current = model.items if table is None else merged(model.items, table, Ids(table["item_id"]))[0]
    kinds = model.item_kinds if model else data.kinds("item")
    changes = item_changes(entries, current, kinds, times)
    table = (
        changes.values if table is None else merged(table, changes.values, Ids(changes.values["item_id"]))[0]
    )
    catalogue = Catalogue(table, data.catalogue.in_log if model else {})
    return replace(data, catalogue=catalogue, item_times=times.with_posted(changes.times))


def _with_events(
    data: Dataset, events: pl.DataFrame, model: ModelState | None, store: str
) -> tuple[Dataset, pl.DataFrame]:
    """Also returns the `writer, number` of the events that wait until their ids are known."""
    like = model.histories if model and len(model.histories.events.values) else data if len(data) else None
    is_rated = like.scale is not None if like else 2 * events["rating"].null_count() < events.height
    if is_rated and (unrated := events["rating"].null_count()):
        data = _noting(data, f"Left out {counted(unrated, 'stored event')} with no rating.")
        events = events.drop_nulls("rating")
    known_users, known_items = [data.log.user_ids], [data.log.item_ids]
    if data.catalogue.table is not None:
        known_items.append(Ids(data.catalogue.table["item_id"]))
    if data.users is not None:
        known_users.append(Ids(data.users["user_id"]))
    if model:
        known_users.append(model.user_ids)
        known_items.append(Ids(model.items["item_id"]))
    events = with_invalid_ids_marked(events, known_users, known_items)
    invalid, events = events.drop_nulls("invalid_id"), events.filter(pl.col("invalid_id").is_null())
    if invalid.height:
        examples = listed(invalid["invalid_id"].unique(maintain_order=True).to_list(), 3)
        data = _noting(
            data, f"Left out {counted(invalid.height, 'stored event')} with invalid ids: {examples}."
        )
    events = events.filter(~_in_log(events, data.log))
    if events.height:
        if not is_rated:
            histories = like.histories if isinstance(like, Dataset) else like
            events = _weighted(events, histories.typical_weight if histories else 1.0)
        data = _extended(data, events, is_rated)
    data = _noting(data, f"Added {counted(events.height, 'event')} from the store {store}.")
    provenance = replace(data.provenance, rows_read=data.provenance.rows_read + events.height)
    return replace(data, provenance=provenance), invalid.select("writer", "number")


def _in_log(events: pl.DataFrame, log: Events) -> NDArray[np.bool_]:
    """A site may send an event to the server, and export it too."""
    if log.times is None or not events.height:
        return np.zeros(events.height, bool)
    users, items = log.user_ids.index(events["user_id"]), log.item_ids.index(events["item_id"])
    rows = np.flatnonzero(log.times >= events["time"].min())  # type: ignore[operator]
    stored = pl.DataFrame({"user": users, "item": items, "time": events["time"]})
    return among(
        stored, pl.DataFrame({"user": log.users[rows], "item": log.items[rows], "time": log.times[rows]})
    )


def _weighted(events: pl.DataFrame, typical: float) -> pl.DataFrame:
    """Among implicit feedback, a rating is a usual event if it is a like, and otherwise only seen."""
    ratings = events["rating"].drop_nulls().to_numpy()
    is_dislike = pl.col("rating") < (Scale.of(ratings).liked if len(ratings) else 0)
    return events.with_columns(
        pl.when(is_dislike).then(0).otherwise("weight").fill_null(typical).alias("weight")
    )


def _extended(data: Dataset, events: pl.DataFrame, is_rated: bool) -> Dataset:
    (user_ids, users), (item_ids, items) = (
        with_more(data.log.user_ids, events["user_id"]),
        with_more(data.log.item_ids, events["item_id"]),
    )
    old = data.log.with_ids(user_ids, item_ids)
    new = EventRows(
        user_ids.index(users),
        item_ids.index(items),
        ratings=events["rating"].to_numpy() if is_rated else None,
        weights=None if is_rated else events["weight"].cast(pl.Float32).to_numpy(),
        times=events["time"].to_numpy() if old.times is not None or not len(old) else None,
    )
    log = old.followed_by(new)
    blanks = np.zeros(events.height, np.int32)
    in_log = {
        name: Coded(np.append(one.codes, blanks), one.labels) for name, one in data.catalogue.in_log.items()
    }
    return replace(data, log=log, catalogue=Catalogue(data.catalogue.table, in_log))
