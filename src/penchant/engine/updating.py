"""Adding events, items and users to a fitted model, without fitting it again."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.features import Encoder, features_of, require_same_widths, user_features_of
from penchant.data.attributes.merging import merged
from penchant.data.attributes.update_times import AttributeTimes, content_hash
from penchant.data.column_names import matching_column
from penchant.data.dataset import Dataset
from penchant.data.events import Events
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.read_options import ReadOptions
from penchant.engine.artifact import ModelArtifact
from penchant.engine.indexing import reindexed
from penchant.errors import PenchantError, warn
from penchant.io.events import tombstones
from penchant.io.events.duplicates import already_held
from penchant.io.events.replay import ModelState, with_store
from penchant.io.events.weighing import weighed_like_fit
from penchant.models.context import FitContext, IndexRemap, Update
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.ranking.rerank.exploration import with_exposures
from penchant.runtime.files import PathLike
from penchant.runtime.forking import require_polars_threads

_UPDATES_REMEMBERED = 100


def updated(old: ModelArtifact, data: Dataset, store: PathLike | None = None) -> ModelArtifact:
    """With those rows and attributes of `data`, and those entries of the store, that it does not hold yet."""
    if data.provenance.from_store:
        raise PenchantError(
            "These rows were read with a store, so the model may hold some already. Read them without "
            "it, and give store= to update."
        )
    has_tables = data.users is not None or data.catalogue.table is not None
    if has_tables or store is not None or old.tombstones is not None:
        require_polars_threads()
    data = weighed_like_fit(_with_users_like_fit(data, old), old.ranker.histories)
    old, data = _without_duplicates(old, tombstones.without_forgotten(data, old.tombstones))
    times = old.item_times or AttributeTimes()
    if data.catalogue.table is not None and data.item_times:
        table = data.catalogue.table.rename(lambda name: matching_column(name, old.items.columns) or name)
        times, table = times.with_table(table, data.item_times)
        catalogue = replace(data.catalogue, table=table)
        data = replace(data, catalogue=catalogue, items=catalogue.applied(data.log)[1])
    data = replace(data, item_times=times)
    if store is not None:
        state = ModelState(
            old.ranker.histories, Ids(old.users["user_id"]), old.items, old.item_kinds, old.store_position
        )
        data = with_store(data, store, state)
    new = replace(extended(old, data), item_times=data.item_times)
    if from_store := data.provenance.from_store:
        new = replace(
            new,
            feedback=with_exposures(new.feedback, from_store, Ids(new.items["item_id"])),
            store_position=from_store.position,
            tombstones=tombstones.joined(old.tombstones, from_store.tombstones),
        )
    return new


def _with_users_like_fit(data: Dataset, old: ModelArtifact) -> Dataset:
    """A session stands for a missing user only where the model's users are sessions."""
    options = data.provenance.options
    if not data.log.has_groups:
        return data
    if old.user_role == "session":
        return replace(data, log=data.log.with_sessions_as_users())
    is_known = "log" in old.read_options.detected and not options.user
    if is_known and old.user_role == "user" and options.user_role() != "user":
        return replace(data, log=data.log.without_users())
    return data


def _without_duplicates(old: ModelArtifact, data: Dataset) -> tuple[ModelArtifact, Dataset]:
    past, log = old.ranker.histories, data.log
    if log.times is None or not len(log) or not len(past.events.values):
        return old, data
    if past.times is None:
        require_polars_threads()
        digest = content_hash(data.to_frame())
        is_held = np.full(len(log), digest in old.update_hashes)
        if not is_held[0]:
            old = replace(old, update_hashes=(*old.update_hashes, digest)[-_UPDATES_REMEMBERED:])
    else:
        users = np.append(Ids(old.users["user_id"]).index(data.user_ids), np.int32(-1)).take(
            log.users, mode="clip"
        )
        if (anonymous := log.is_anonymous).any():
            rows = Ids(pl.Series(_anonymous_keys(past, old.users.height))).index(log.history_keys(anonymous))
            users[anonymous] = np.where(rows < 0, rows, rows + old.users.height)
        items = Ids(old.items["item_id"]).index(data.item_ids)[log.items]
        is_held = already_held(past, users, items, log.values, log.times)
    if not (count := int(is_held.sum())):
        return old, data
    if count == len(log):
        warn("No events were added. The model already has all of these rows.")
    else:
        warn(f"Left out {count:,} of the {len(log):,} rows, which the model already has.")
    return old, data.take(~is_held)


def extended(old: ModelArtifact, data: Dataset) -> ModelArtifact:
    """With all of these rows and attributes, and without the users whom their store has forgotten."""
    model, past, from_store = old.ranker.model, old.ranker.histories, data.provenance.from_store
    forgotten = from_store.tombstones if from_store else None
    stays = tombstones.times_forgotten(old.users["user_id"], forgotten) == tombstones.NEVER
    new_users = (
        Ids(data.users["user_id"]).joined(data.log.user_ids) if data.users is not None else data.log.user_ids
    )
    users, places_of_kept = merged(
        old.users if stays.all() else old.users.filter(stays), data.users, new_users
    )
    # An attribute in the new rows describes a new item; a known one keeps what the whole log said.
    items, item_places = merged(old.items, data.catalogue.table, data.log.item_ids, fill_from=data.items)
    if not len(data) and stays.all() and users.equals(old.users) and items.equals(old.items):
        return old
    require_same_widths(old.items, items, old.item_kinds)
    if old.user_encoder:
        require_same_widths(old.users, users, {each.name: each.kind for each in old.user_encoder.columns})
    user_places = np.full(len(stays), -1, np.int32)
    user_places[stays] = places_of_kept
    item_remap = IndexRemap(item_places, items.height)
    user_ids, item_ids = Ids(users["user_id"]), Ids(items["item_id"])
    log, user_encoder = data.log.with_ids(user_ids, item_ids), old.user_encoder
    user_remap, log = _with_anonymous(past, user_places, log)
    is_unfitted = not len(past.events.values)
    if not stays.all():
        past = past.where(np.repeat(user_remap.places >= 0, past.events.row_counts))
        user_encoder = user_encoder and _forgetting(user_encoder, users, old.users.filter(~stays))
    if is_unfitted and (len(log) or not model.needs_log):
        histories = model.histories_of(replace(data, log=log))
    else:
        weight = past.anonymous_weight if past.n_anonymous else None
        histories = _extended(past, user_remap, item_remap, log).with_anonymous_after(users.height, weight)

    context = FitContext(
        old.seed,
        features_of(old.item_encoder, items),
        user_features_of(user_encoder, users, histories.n_users),
    )
    fallback = Fallback.fit(histories)
    unfitted = item_remap.of_array(old.unfitted_items, True)
    if is_unfitted and (len(log) or not model.needs_log):  # nothing was learnt, so there is nothing to keep
        fitted, unfitted = model.fit(histories, context), model.unseen_items(histories)
        if len(data):
            old = replace(old, read_options=_with_log_options(old.read_options, data.provenance.options))
    else:
        touched_users, touched_items = (
            np.union1d(indices, ids.index([] if table is None else table.to_series())).astype(np.int32)
            for indices, ids, table in (
                (log.users, user_ids, data.users),
                (log.items, item_ids, data.catalogue.table),
            )
        )
        new_items = touched_items[unfitted[touched_items]]
        update = Update(histories, context, user_remap, item_remap, touched_users, new_items, fallback.bias)
        fitted = model.update(old.ranker.fitted, update)
    return replace(
        old,
        ranker=reindexed(
            Ranker(model, fitted, fallback, histories), old.ranker, item_remap, old.repeats, old.seed
        ),
        users=users,
        items=items,
        user_encoder=user_encoder,
        unfitted_items=unfitted,
        feedback=old.feedback and old.feedback.grown(item_remap),
    )


def _anonymous_keys(histories: Histories, n_users: int) -> NDArray[np.int64]:
    return histories.history_keys(histories.events.row_start[n_users:-1])


def _with_anonymous(past: Histories, places: NDArray[np.int32], log: Events) -> tuple[IndexRemap, Events]:
    """From the users' new places, those of all histories. A new row may continue an anonymous history."""
    old_keys, n_users = _anonymous_keys(past, len(places)), len(log.user_ids)
    keys = np.union1d(old_keys, log.history_keys(log.is_anonymous)) if log.n_histories > n_users else old_keys
    places = np.append(places, n_users + keys.searchsorted(old_keys)).astype(np.int32)
    return IndexRemap(places, n_users + len(keys)), log.with_anonymous_numbered(keys)


def _with_log_options(old: ReadOptions, first_log: ReadOptions) -> ReadOptions:
    """For a model that was fitted on tables alone."""
    options = replace(first_log, item_features=old.item_features, user_features=old.user_features)
    return replace(options, detected=old.detected | first_log.detected)


def _forgetting(encoder: Encoder, kept: pl.DataFrame, removed: pl.DataFrame) -> Encoder:
    return Encoder(tuple(one.forgetting(kept[one.name], removed[one.name]) for one in encoder.columns))


def _extended(past: Histories, users: IndexRemap, items: IndexRemap, log: Events) -> Histories:
    if len(log) and (past.scale is None) != (log.ratings is None):
        had, fix = (
            (
                "no ratings",
                "If that column holds weights, name it with --weight-col; or give --rating-col none",
            )
            if past.scale is None
            else ("ratings", "Name their column with --rating-col")
        )
        raise PenchantError(
            f"The model was fitted on data with {had}, and the new rows differ. {fix} "
            "(weight= and rating= in Python)."
        )
    values = log.values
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
    new = replace(log, ratings=None, weights=values, times=times)
    if past.order is not None or log.has_groups:
        new = new.numbered(after=past.order)
    if log.event_types is not None:
        types = past.event_types.including(log.event_types.names) if past.event_types else log.event_types
        past = replace(past, event_types=types)
    if users.keeps_order and items.keeps_order:
        return replace(past, events=items.of_columns(users.of_rows(past.events)), scale=scale).inserted(new)
    # Ids that were numbers have become text, and sort in another order.
    old = past.rows()
    old = replace(old, users=users.places[old.users], items=items.places[old.items])
    return Histories.build(
        old.followed_by(new), (users.count, items.count), scale, past.event_types, past.ordered
    )
