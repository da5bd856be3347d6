"""From a data set and one model to a recommender."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from penchant.data.attributes.features import Encoder, Features, features_of, user_features_of
from penchant.data.attributes.tables import aligned
from penchant.data.dataset import Dataset
from penchant.data.ids import Ids
from penchant.engine.artifact import ModelArtifact
from penchant.engine.recommender import Recommender
from penchant.errors import PenchantError, byte_size
from penchant.models.base import Model
from penchant.models.context import FitCache, FitContext
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.ranking.rerank.exploration import with_exposures
from penchant.runtime import memory
from penchant.runtime.options import Repeats, Task
from penchant.scoring.dense import Vectors

MAX_OPERATIONS = 3e11
"""Past this a model takes minutes, and is fitted only if it is named."""


def has_features(data: Dataset, side: Literal["item", "user"] = "item") -> bool:
    return any(kind != "filter" for kind in data.kinds(side).values())


def why_cannot_fit(model: Model, data: Dataset) -> str | None:
    """Why a model cannot be fitted to this data on this machine, if it cannot."""
    histories = data.histories
    if model.needs_features and not has_features(data):
        return (
            f"The {model.name} model needs item features, and the data has none. Give a "
            "table with --items (items= in Python)."
        )
    if not len(data) and model.needs_log:
        return f"The {model.name} model needs a log. With items alone, choose content."
    if model.needs_order and not data.has_order:
        return (
            f"The {model.name} model needs the order of events, and the data has no times. Name their "
            "column with --time-col, or say that the rows are in order with --ordered (time= or "
            "ordered=True in Python)."
        )
    if model.needs_ratings and histories.scale is None:
        return (
            f"This {model.name} model needs ratings, and the data has none. Name the column with "
            "--rating-col (rating= in Python), or choose a model for implicit feedback, such as ials."
        )
    if (needed := model.memory(histories)) > (available := memory.available_bytes()):
        return (
            f"This {model.name} model needs about {byte_size(needed)} of memory, and "
            f"{byte_size(available)} is free. {model.memory_advice}"
        )
    return None


def require_fit(model: Model, data: Dataset) -> None:
    if reason := why_cannot_fit(model, data):
        raise PenchantError(reason)


def require_order(data: Dataset, noun: str = "data") -> None:
    if not data.has_order:
        raise PenchantError(
            f"The next item needs the order of events, and the {noun} has no times. Name their column with "
            "--time-col, or say that the rows are in order with --ordered (time= or ordered=True in Python)."
        )


def with_order(data: Dataset) -> Dataset:
    """So that every model keeps the order of events with equal times, and not only those that need it."""
    require_order(data)
    return replace(data, log=data.log.numbered())


def is_applicable(model: Model, data: Dataset, repeats: Repeats) -> bool:
    """Whether the data holds what the model is for, whatever its size."""
    if (model.needs_ratings and data.scale is None) or (model.needs_order and not data.has_order):
        return False
    if model.needs_features:
        return has_features(data)
    if model.is_for_features:
        return has_features(data, "item") or has_features(data, "user")
    return repeats != "exclude" or not model.lists_only_repeats


def fit_model(
    data: Dataset,
    model: Model,
    repeats: Repeats | None = None,
    seed: int = 0,
    start: Recommender | None = None,
    task: Task = "period",
) -> Recommender:
    prepared = FitInputs.for_model(with_order(data) if task == "next" else data, model, seed)
    vectors = None if start is None else _earlier_vectors(start, model, prepared.data)
    artifact = prepared.artifact(model, repeats or model.usual_repeats, vectors)
    return Recommender(replace(artifact, task=task))


@dataclass(frozen=True, eq=False)
class FitInputs:
    """A data set, with what all fits to it have in common."""

    data: Dataset
    seed: int
    user_encoder: Encoder | None
    cache: FitCache | None = None

    @classmethod
    def for_model(cls, data: Dataset, model: Model, seed: int) -> FitInputs:
        require_fit(model, data)
        return cls._of(data, seed, model.reads_user_features, None)

    @classmethod
    def for_search(cls, data: Dataset, seed: int) -> FitInputs:
        return cls._of(data, seed, True, FitCache())

    @classmethod
    def _of(cls, data: Dataset, seed: int, describes_users: bool, cache: FitCache | None) -> FitInputs:
        encoder = _encoder(data, "user") if describes_users else None
        if encoder and data.users is not None:  # a user who is only in the table is known by their attributes
            everyone, log = Ids(data.users["user_id"]), data.log
            if (log.user_ids.index(everyone.values) < 0).any():
                data = replace(data, log=log.with_ids(log.user_ids.joined(everyone), log.item_ids))
        return cls(data, seed, encoder, cache)

    @property
    def seconds_saved(self) -> float:
        return self.cache.seconds_saved if self.cache else 0.0

    @functools.cached_property
    def users(self) -> pl.DataFrame:
        return aligned(self.data.users, self.data.log.user_ids, "user_id")

    @functools.cached_property
    def user_features(self) -> Features | None:
        return user_features_of(self.user_encoder, self.users, self.data.log.n_histories)

    @functools.cached_property
    def item_features(self) -> Features | None:
        return features_of(_encoder(self.data, "item"), self.data.items)

    @functools.cached_property
    def fallback(self) -> Fallback:
        return Fallback.fit(self.data.histories)

    def ranker(self, model: Model, start: tuple[Vectors, Vectors] | None = None) -> Ranker:
        items, histories = self.item_features if model.uses_features else None, model.histories_of(self.data)
        if model.needs_features and items is None:
            raise PenchantError(f"The {model.name} model needs item features, and no two items share any.")
        context = FitContext(self.seed, items, self.user_features, start, self.cache)
        return Ranker(model, model.fit(histories, context), self.fallback, histories)

    def artifact(
        self, model: Model, repeats: Repeats, start: tuple[Vectors, Vectors] | None = None
    ) -> ModelArtifact:
        data, features = self.data, self.item_features if model.uses_features else None
        from_store = data.provenance.from_store
        return ModelArtifact(
            self.ranker(model, start),
            self.users,
            data.items.clone(),
            repeats,
            self.seed,
            data.kinds("item"),
            None if features is None else features.encoder,
            self.user_encoder,
            data.provenance.options,
            model.unseen_items(data.histories),
            with_exposures(None, from_store, data.log.item_ids),
            store_position=from_store.position if from_store else None,
            tombstones=from_store.tombstones if from_store else None,
            item_times=data.item_times,
        )


def _encoder(data: Dataset, side: Literal["item", "user"]) -> Encoder | None:
    table = data.items if side == "item" else data.users
    encoder = None if table is None else Encoder.fit(table, data.kinds(side))
    return encoder if encoder and encoder.columns else None


def _earlier_vectors(start: Recommender, model: Model, data: Dataset) -> tuple[Vectors, Vectors]:
    if not model.starts_warm:
        raise PenchantError(f"Only a factor model can start from an earlier one, and {model.name} is none.")
    if start.model.name != model.name:
        raise PenchantError(
            "A fit can start only from a model of its own kind, and this is "
            f"{model.name} from {start.model.name}."
        )
    sides = []
    for frame, ids in ((start.user_vectors(), data.log.user_ids), (start.item_vectors(), data.log.item_ids)):
        rows = Ids(frame.to_series()).index(ids.values)
        factors, offsets = (
            np.append(part := frame[name].to_numpy(), np.zeros((1, *part.shape[1:])), axis=0)[rows]
            for name in ("vector", "offset")
        )
        sides.append(Vectors.of(factors, offsets, rows >= 0))
    return sides[0], sides[1]
