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
from penchant.data.event_types import EventTypes, type_key
from penchant.data.events import Events
from penchant.data.groups import group_keys
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.provenance import StoreContents
from penchant.data.scale import Scale
from penchant.errors import counted, listed
from penchant.io.event_weights import default_types
from penchant.io.events import tombstones
from penchant.io.events.duplicates import among
from penchant.io.events.invalid_ids import with_invalid_ids_marked
from penchant.io.events.item_changes import item_changes, with_more
from penchant.io.events.weighing import Weighed, weighed_after_fit
from penchant.runtime import extras
from penchant.runtime.files import PathLike
lazy from penchant.io.events.store import ITEM_CHANGES, Entry, EventStore

_SCHEMA: dict[str, Any] = {"number": int, "kind": str, "user_id": str, "item_id": str, "rating": pl.Float32}
_SCHEMA |= {"weight": pl.Float32, "time": int, "writer": str, "user_key": pl.Binary}
_SCHEMA |= {"session_id": str, "basket_id": str, "event_type": str}
_EVENTS = pl.col("kind").is_in(["event", "click"]) & pl.any_horizontal(
    pl.col("user_id", "session_id", "basket_id").is_not_null()
)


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
    events = events.with_columns(session=_keys(events["session_id"]), basket=_keys(events["basket_id"]))
    events = events.filter(~_in_log(events, data.log)).sort("time", maintain_order=True)
    if events.height:
        histories = like.histories if isinstance(like, Dataset) else like
        data = _extended(data, events, _weighed(events, histories, data.log.event_types), is_rated)
    data = _noting(data, f"Added {counted(events.height, 'event')} from the store {store}.")
    provenance = replace(data.provenance, rows_read=data.provenance.rows_read + events.height)
    return replace(data, provenance=provenance), invalid.select("writer", "number")


def _keys(ids: pl.Series) -> pl.Series:
    distinct = ids.drop_nulls().unique()
    return ids.replace_strict(distinct, pl.Series(group_keys(distinct)), default=0, return_dtype=pl.Int64)


def _in_log(events: pl.DataFrame, log: Events) -> NDArray[np.bool_]:
    """A site may send an event to the server, and export it too."""
    if log.times is None or not events.height:
        return np.zeros(events.height, bool)
    rows = np.flatnonzero(log.times >= events["time"].min())  # type: ignore[operator]
    owners = log.users[rows].astype(np.int64)
    if (is_anonymous := owners >= len(log.user_ids)).any():
        owners[is_anonymous] = log.history_keys(rows[is_anonymous])
    stored = events.select(
        owner=pl.when(pl.col("user_id").is_not_null())
        .then(pl.Series(log.user_ids.index(events["user_id"]), dtype=pl.Int64))
        .when(pl.col("session") != 0)
        .then("session")
        .otherwise("basket"),
        item=log.item_ids.index(events["item_id"]),
        time="time",
    )
    return among(stored, pl.DataFrame({"owner": owners, "item": log.items[rows], "time": log.times[rows]}))


def _weighed(events: pl.DataFrame, like: Histories | None, of_log: EventTypes | None) -> Weighed:
    """Among implicit feedback, a rating is a usual event if it is a like, and otherwise only seen."""
    ratings = events["rating"].drop_nulls().to_numpy()
    is_dislike = pl.col("rating") < (Scale.of(ratings).liked if len(ratings) else 0)
    quantities = events.select(pl.when(is_dislike).then(0).otherwise("weight").cast(pl.Float32))[:, 0]
    names = events["event_type"].drop_nulls().unique().to_list()
    keys = events["event_type"].replace_strict(
        {name: type_key(name) for name in names}, default=0, return_dtype=pl.Int32
    )
    known = of_log or (like.event_types if like else None)
    if like is None and set(names) - {"click"}:  # the store is the whole log
        known = default_types(names)
    typical = like.typical_weight if like else 1.0
    return weighed_after_fit(quantities.to_numpy(), keys.to_numpy(), names, known, typical)


def _extended(data: Dataset, events: pl.DataFrame, weighed: Weighed, is_rated: bool) -> Dataset:
    is_named, users = events["user_id"].is_not_null().to_numpy(), np.full(events.height, -1, np.int32)
    user_ids, named = with_more(data.log.user_ids, events["user_id"].drop_nulls())
    item_ids, items = with_more(data.log.item_ids, events["item_id"])
    users[is_named] = user_ids.index(named)
    old = data.log.with_ids(user_ids, item_ids)
    sessions, session_ids = _groups(events, "session", old.session_ids)
    baskets, basket_ids = _groups(events, "basket", old.basket_ids)
    new = EventRows(
        users,
        item_ids.index(items),
        ratings=events["rating"].to_numpy() if is_rated else None,
        weights=None if is_rated else weighed.weights,
        times=events["time"].to_numpy() if old.times is not None or not len(old) else None,
        sessions=sessions,
        baskets=baskets,
        types=weighed.types,
    )
    event_types = old.event_types if weighed.types is None else weighed.event_types
    log = replace(
        old.followed_by(new), session_ids=session_ids, basket_ids=basket_ids, event_types=event_types
    )
    blanks = np.zeros(events.height, np.int32)
    in_log = {
        name: Coded(np.append(one.codes, blanks), one.labels) for name, one in data.catalogue.in_log.items()
    }
    return replace(data, log=log.with_anonymous_numbered(), catalogue=Catalogue(data.catalogue.table, in_log))


def _groups(events: pl.DataFrame, role: str, ids: Ids | None) -> tuple[NDArray[np.int64] | None, Ids | None]:
    """The keys of the events' sessions or baskets, if they have any; and `ids` with the new ones."""
    spellings = events.filter(pl.col(role) != 0).unique(role, keep="first")[f"{role}_id"]
    if spellings.is_empty():
        return None, ids
    return events[role].to_numpy(), with_more(ids or Events.empty().user_ids, spellings)[0]
