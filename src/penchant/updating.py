"""Adding events, items and users to a fitted model, without fitting it again."""

from dataclasses import replace

import numpy as np
import polars as pl

from penchant.data.attributes import picked
from penchant.data.dataset import Dataset
from penchant.data.features import features_of, require_same_widths
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.log import Log
from penchant.data.merging import merged
from penchant.data.read_options import ReadOptions
from penchant.errors import PenchantError, warn
from penchant.indexing import reindexed
from penchant.models.given import Change, Given, Growth
from penchant.ranking.exploration import with_exposures
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.store.model_file import Contents


def updated(old: Contents, data: Dataset) -> Contents:
    """`data` holds the new rows, and the new or changed attributes."""
    journaled = data.account.journaled
    forgotten = pl.Series(dtype=pl.String) if journaled is None else journaled.forgotten
    if len(forgotten):
        old = _forgetting(old, forgotten)
    model, past = old.ranker.model, old.ranker.histories
    new_users = (
        Ids(data.users["user_id"]).joined(data.log.user_ids) if data.users is not None else data.log.user_ids
    )
    users, user_places = merged(old.users, data.users, new_users)
    # An attribute in the new rows describes a new item; a known one keeps what the whole log said.
    items, item_places = merged(old.items, data.catalogue.table, data.log.item_ids, fill_from=data.items)
    require_same_widths(old.items, items, old.item_kinds)
    if old.user_encoder:
        require_same_widths(old.users, users, {each.name: each.kind for each in old.user_encoder.columns})
    user_growth, item_growth = Growth(user_places, users.height), Growth(item_places, items.height)
    user_ids, item_ids = Ids(users["user_id"]), Ids(items["item_id"])
    log = data.log.with_ids(user_ids, item_ids)
    histories = _extended(past, user_growth, item_growth, log, data)

    given = Given(old.seed, features_of(old.item_encoder, items), features_of(old.user_encoder, users))
    fallback = Fallback.fit(histories)
    unfitted = item_growth.of_array(old.unfitted_items, True)
    if not len(past.events.values):  # nothing was learnt, so there is nothing to keep
        fitted, unfitted = model.fit(histories, given), model.unseen_items(histories)
        if len(data):
            old = replace(old, read_options=_with_log_options(old.read_options, data.account.options))
    else:
        touched_users, touched_items = (
            np.union1d(indices, ids.index([] if table is None else table.to_series())).astype(np.int32)
            for indices, ids, table in (
                (log.users, user_ids, data.users),
                (log.items, item_ids, data.catalogue.table),
            )
        )
        touched_users = np.union1d(touched_users, user_ids.index(forgotten))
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
        ranker=reindexed(
            Ranker(model, fitted, fallback, histories), old.ranker, item_growth, old.repeats, old.seed
        ),
        users=users,
        items=items,
        unfitted_items=unfitted,
        feedback=with_exposures(old.feedback and old.feedback.grown(item_growth), journaled, item_ids),
        journal=journaled.position if journaled else old.journal,
    )


def _with_log_options(saved: str, first_log: ReadOptions) -> str:
    """For a model that was fitted on tables alone."""
    old = ReadOptions.from_json(saved)
    options = replace(first_log, item_features=old.item_features, user_features=old.user_features)
    return replace(options, detected=old.detected | first_log.detected).to_json()


def _forgetting(old: Contents, users: pl.Series) -> Contents:
    """Without these users' events and attributes. Their ids keep their places until the next fit."""
    past, table = old.ranker.histories, old.users
    stays = ~np.isin(np.arange(past.n_users), Ids(table["user_id"]).index(users))
    histories = past.where(np.repeat(stays, past.events.row_counts))
    blanked = [
        picked(column, np.where(stays, np.arange(len(stays)), -1)) for column in table.get_columns()[1:]
    ]
    return replace(old, ranker=replace(old.ranker, histories=histories), users=table.with_columns(blanked))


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
    times = None if past.times is None else log.times
    if past.times is not None and times is None:
        old_users = users.of_array(np.arange(past.n_users, dtype=np.int32), -1)[log.users]
        old_items = items.of_array(np.arange(past.n_items, dtype=np.int32), -1)[log.items]
        times = past.times_for_new(old_users, old_items)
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
