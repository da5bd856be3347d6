"""Adding events, items and users to a fitted model, without fitting it again."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from penchant.data.attributes import aligned, loosely
from penchant.data.cells import split
from penchant.data.dataset import Dataset
from penchant.data.features import features_of
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.log import Log
from penchant.data.roles import plain
from penchant.errors import PenchantError, listed, quoted, warn
from penchant.models.given import Change, Given, Growth
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.store.model_file import Contents


def updated(old: Contents, data: Dataset) -> Contents:
    """`data` holds the new rows, and the new or changed attributes."""
    model, past = old.ranker.model, old.ranker.histories
    new_users = (
        Ids(data.users["user_id"]).joined(data.log.user_ids) if data.users is not None else data.log.user_ids
    )
    users, user_growth = _merged(old.users, data.users, new_users)
    # An attribute in the new rows describes a new item; a known one keeps what the whole log said.
    items, item_growth = _merged(old.items, data.catalogue.table, data.log.item_ids, fill_from=data.items)
    user_ids, item_ids = Ids(users["user_id"]), Ids(items["item_id"])
    log = data.log.with_ids(user_ids, item_ids)
    histories = _extended(past, user_growth, item_growth, log, data)

    given = Given(old.seed, features_of(old.item_encoder, items), features_of(old.user_encoder, users))
    fallback = Fallback.fit(histories)
    unfitted = item_growth.of_array(old.unfitted_items, True)
    if not len(past.events.values):  # nothing was learnt, so there is nothing to keep
        fitted, unfitted = model.fit(histories, given), model.unseen_items(histories)
        old = replace(old, read_options=json.dumps(dict(data.account.options)))
    else:
        touched_users, touched_items = (
            np.union1d(indices, ids.index([] if table is None else table.to_series())).astype(np.int32)
            for indices, ids, table in (
                (log.users, user_ids, data.users),
                (log.items, item_ids, data.catalogue.table),
            )
        )
        change = Change(
            histories,
            given,
            user_growth,
            item_growth,
            touched_users[touched_users >= 0],
            touched_items[unfitted[touched_items]],
            fallback.bias,
        )
        fitted = model.update(old.ranker.fitted, change)
    return replace(
        old,
        ranker=Ranker(model, fitted, fallback, histories),
        users=users,
        items=items,
        unfitted_items=unfitted,
        feedback=old.feedback and old.feedback.grown(item_growth),
    )


def _merged(
    old: pl.DataFrame, changes: pl.DataFrame | None, more: Ids, fill_from: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, Growth]:
    """The table with a row for each further id. Each filled cell of `changes` replaces the old one."""
    key, old_ids = old.columns[0], Ids(old.to_series())
    ids = old_ids if (old_ids.index(more.values) >= 0).all() else old_ids.joined(more)
    if ids is not old_ids:
        _warn_of_respellings(old_ids, more, key)
    names = {plain(name): name for name in old.columns}
    table = old if ids is old_ids else aligned(old, ids, key)
    for source, wins in ((changes, True), (fill_from, False)):
        for column in [] if source is None else aligned(source, ids, key).get_columns()[1:]:
            name = names.get(plain(column.name), column.name)
            if name not in table.columns:
                table = table.with_columns(column)
                continue
            before, after = table[name], _as_type_of(table[name], column)
            pair = [after, before.cast(after.dtype)][:: 1 if wins else -1]
            table = table.with_columns(pair[0].zip_with(pair[0].is_not_null(), pair[1]).alias(name))
    places = np.arange(len(ids), dtype=np.int32) if ids is old_ids else ids.index(old_ids.values)
    return table, Growth(places, len(ids))


def _warn_of_respellings(old: Ids, more: Ids, key: str) -> None:
    new = more.values.filter(old.index(more.values) < 0)
    if len(old) and len(alike := new.filter(loosely(new).is_in(loosely(old.values).implode()))):
        warn(
            f"Added as new, though the model has a {key} that differs only in spelling: "
            f"{listed(alike.head(5).to_list())}."
        )


def _as_type_of(old: pl.Series, new: pl.Series) -> pl.Series:
    """A few new rows may not show their column's type: one genre is no list, and 3 is no 2.5."""
    if old.null_count() == len(old) or (old.dtype.is_integer() and new.dtype.is_float()):
        return new
    if old.dtype == pl.List(pl.String) and not new.dtype.is_nested():
        return split(new.cast(pl.String), "|")
    if old.dtype == pl.String and new.dtype == pl.List(pl.String):
        return new.list.join("|")
    try:
        return new.cast(old.dtype)
    except pl.exceptions.PolarsError:
        raise PenchantError(
            f"The model's {old.name} holds {old.dtype} values, and the new rows hold {new.dtype}, "
            f"such as {quoted(new.drop_nulls().head(1).to_list()[0])}."
        ) from None


def _extended(past: Histories, users: Growth, items: Growth, log: Log, data: Dataset) -> Histories:
    if not len(past.events.values):
        return replace(data, log=log).histories
    if len(log) and (past.scale is None) != (log.ratings is None):
        had, mend = (
            (
                "no ratings",
                "If that column holds weights, name it with --weight-col; or give --rating-col none",
            )
            if past.scale is None
            else ("ratings", "Name their column with --rating-col")
        )
        raise PenchantError(
            f"The model was fitted on data with {had}, and the new rows differ. {mend} "
            "(weight= and rating= in Python)."
        )
    values = next(
        (values for values in (log.ratings, log.weights) if values is not None), np.ones(len(log), np.float32)
    )
    times = (
        None if past.times is None else np.full(len(log), past.last_time) if log.times is None else log.times
    )
    scale = past.scale
    if scale is not None and len(log):  # the threshold stays, or every old like would change its meaning
        if values.min() < scale.low or values.max() > scale.high:
            warn(
                f"The new ratings run from {values.min():g} to {values.max():g}, beyond the "
                f"model's {scale.low:g} to {scale.high:g}."
            )
        scale = replace(
            scale, low=min(scale.low, float(values.min())), high=max(scale.high, float(values.max()))
        )
    if all((np.diff(growth.places) > 0).all() for growth in (users, items)):
        return Histories(items.of_columns(users.of_rows(past.events)), past.times, scale).inserted(
            log.users, log.items, values, times
        )
    # Ids that were numbers have become text, and sort in another order.
    old = (users.places[past.events.entry_rows()], items.places[past.events.columns], past.events.values)
    joined = [np.concatenate(parts) for parts in zip(old, (log.users, log.items, values), strict=True)]
    all_times = None if past.times is None or times is None else np.concatenate([past.times, times])
    return Histories.build(joined[0], joined[1], joined[2], all_times, (users.count, items.count), scale)
