"""From a request to entries for the store. Whatever could not be applied later is refused here."""

import json
import time
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.data.attributes.tables import aligned
from penchant.data.attributes.update_times import value_checksum
from penchant.data.checkpoints import canonical_id
from penchant.data.column_names import plain
from penchant.data.durations import DAY
from penchant.data.event_types import UNTYPED, canonical_type
from penchant.data.ids import UNKNOWN, Ids
from penchant.data.scale import Scale
from penchant.engine.request import MAX_COLUMNS, Id
from penchant.errors import PenchantError, quoted
from penchant.io.events.invalid_ids import PLACEHOLDERS
from penchant.io.events.item_changes import Columns
from penchant.io.events.store import Entry
from penchant.server import schemas, timestamps
from penchant.server.schemas import FieldError
from penchant.server.serving_state import ServingState


def _id(value: Any, field: str, ids: Ids | None = None) -> str:
    """As text, and as the model spells it."""
    if not (text := str(value).strip()):
        raise FieldError(field, f"{field} is blank.")
    if ids is not None and ids.numeric:
        return whole if "." in text and "." not in (whole := canonical_id(text)) else text
    index = UNKNOWN if ids is None else int(ids.index([text])[0])
    return text if ids is None or index == UNKNOWN else str(ids.values[index])


def events(state: ServingState, request: schemas.Events) -> list[Entry]:
    engine, scale, now = state.engine, state.recommender.histories.scale, time.time_ns()
    times, entries = _times(request.events, now), []
    takes_any = not len(state.recommender.histories.events.values)
    for place, event in enumerate(request.events):
        at = f"events[{place}]."
        if not (named_type := canonical_type(event.type)):
            raise FieldError(at + "type", f"{at}type is blank.")
        kind = named_type if named_type in ("click", "impression") else "event"
        groups = {role: _group(event, f"{role}_id", at) for role in ("session", "basket")}
        user = groups.get(state.user_role) if event.user_id is None else event.user_id
        if kind == "event" and user is None and not any(groups.values()):
            raise FieldError(at + "user_id", f"{at}user_id is required, or else a session_id or a basket_id.")
        if not takes_any:
            _check_value(event, scale, at)
        entries.append(
            Entry(
                0,
                kind,
                None if user is None else _id(user, at + "user_id", engine.user_ids),
                _id(event.item_id, at + "item_id", engine.item_ids),
                event.rating,
                event.weight,
                times.get(place, now),
                session_id=groups["session"],
                basket_id=groups["basket"],
                event_type=None if named_type in (UNTYPED, "impression") else named_type,
                event_id=None if event.event_id is None else _id(event.event_id, at + "event_id"),
            )
        )
    return entries


def _group(event: schemas.Event, field: str, at: str) -> str | None:
    """A placeholder such as `undefined` is none, or it would join all visitors into one."""
    if (value := getattr(event, field)) is None:
        return None
    return None if (text := _id(value, at + field)).lower() in PLACEHOLDERS else text


def _check_value(event: schemas.Event, scale: Scale | None, at: str) -> None:
    if scale is None:
        if event.rating is not None:
            raise FieldError(
                at + "rating", "The model was fitted with no ratings. Send a weight, or neither."
            )
    elif event.rating is None:
        if event.weight is not None and event.weight <= 0:
            raise FieldError(at + "weight", "The model was fitted on ratings. For a dislike, send a low one.")
    # A log may lack the lowest rating. One above the highest would move what the next fit counts as liked.
    elif not min(scale.low, 0) <= np.float32(event.rating) <= scale.high:
        raise FieldError(
            at + "rating",
            f"The model's ratings run from {scale.low:g} to {scale.high:g}, not {event.rating:g}.",
        )


def _times(given: list[schemas.Event], now: int) -> dict[int, int]:
    """By place."""
    values = {place: event.timestamp for place, event in enumerate(given) if event.timestamp is not None}
    times, bad = timestamps.parse(values)
    if bad is None:
        bad = next((place for place, instant in times.items() if instant > now + DAY), None)
    if bad is not None:
        raise FieldError(
            f"events[{bad}].timestamp",
            f"{quoted(values[bad])} is not a time up to now. Give ISO 8601, or seconds since 1970.",
        )
    return times


def items(state: ServingState, request: schemas.Items) -> list[Entry]:
    table, item_ids = state.engine.artifact.items, state.engine.item_ids
    columns, changes = Columns(table, state.engine.artifact.item_kinds), []
    samples = (
        column.drop_nulls().head(20) for column in table.get_columns()[1:] if column.dtype == pl.String
    )
    dated = {one.name for one in samples if len(one) and one.str.contains(r"^\d{4}-\d\d-\d\d").all()}
    dates: dict[str, Any] = {}
    for place, row in enumerate(request.items):
        at = f"items[{place}]."
        try:
            item = msgspec.convert(row.pop("item_id", None), Id)
        except msgspec.ValidationError:
            raise FieldError(
                at + "item_id", f"{at}item_id is required: a whole number or short text."
            ) from None
        attributes = {name: value for name, value in row.items() if value is not None}
        for name, value in attributes.items():
            if plain(name) in ("", "itemid") or len(name) > 100 or not name.isprintable() or name[0] in "^*":
                raise FieldError(at + name, f"A column cannot be called {quoted(name)}.")
            if columns.name_of(name) not in columns.types and len(columns.types) >= MAX_COLUMNS:
                raise FieldError(at + name, f"The item table may have up to {MAX_COLUMNS} columns.")
            if columns.name_of(name) in dated:
                dates[at + name] = value
            try:
                columns.cell(columns.name_of(name), value)
            except PenchantError as error:
                raise FieldError(at + name, str(error)) from None
        text = _id(item, at + "item_id", item_ids)
        if text.lower() in PLACEHOLDERS and item_ids.index([text])[0] == UNKNOWN:
            raise FieldError(at + "item_id", f"{quoted(text)} stands for a missing id. Send the item's own.")
        changes.append((text, attributes))
    _check_dates(dates)
    return _item_entries(changes, table, columns)


def _item_entries(
    changes: list[tuple[str, dict[str, Any]]], table: pl.DataFrame, columns: Columns
) -> list[Entry]:
    rows = aligned(table, Ids(pl.Series([item for item, _ in changes], dtype=pl.String)), "item_id")
    named = {columns.name_of(name) for _, attributes in changes for name in attributes}
    cells = {name: rows[name].to_list() if name in rows else [None] * len(changes) for name in named}
    entries, entry = [], Entry(0, "item", time=time.time_ns())
    for place, (item, attributes) in enumerate(changes):
        replaced = json.dumps(
            {name: value_checksum(cells[columns.name_of(name)][place]) for name in attributes}
        )
        entries.append(entry._replace(item_id=item, attributes=json.dumps(attributes), replaced=replaced))
    return entries


def _check_dates(by_field: dict[str, Any]) -> None:
    not_text = next((field for field, value in by_field.items() if not isinstance(value, str)), None)
    if bad := not_text or timestamps.parse(by_field)[1]:
        raise FieldError(bad, f"This column holds dates, and {quoted(by_field[bad])} is none.")


def forget(state: ServingState, request: schemas.OneUser) -> list[Entry]:
    return [Entry(0, "forget", _id(request.user, "user", state.engine.user_ids), time=time.time_ns())]
