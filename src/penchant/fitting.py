"""`penchant.fit`: from a data set to a recommender."""

import json
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from penchant import memory, models
from penchant.data.attributes import aligned
from penchant.data.dataset import Dataset
from penchant.data.features import Encoder, features_of
from penchant.data.ids import Ids
from penchant.data.reading import as_dataset
from penchant.data.table import require_polars_threads
from penchant.errors import PenchantError, byte_size, quoted
from penchant.models.base import Model
from penchant.models.given import Given
from penchant.models.shapes import Vectors
from penchant.options import Seed, checked, public
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker, Repeats
from penchant.recommender import Recommender
from penchant.store.model_file import Contents

ModelLike = Model | type[Model] | str


def as_model(model: ModelLike) -> Model:
    """A model from its name, its class, or itself."""
    chosen = models.named(model) if isinstance(model, str) else model
    if isinstance(chosen, type) and issubclass(chosen, Model):
        return chosen()
    if not isinstance(chosen, Model):
        raise PenchantError(f"{quoted(model)} is not a model. Give one such as pc.models.ImplicitALS().")
    return chosen


def has_features(data: Dataset, side: Literal["item", "user"] = "item") -> bool:
    return any(kind != "filter" for kind in data.kinds(side).values())


def obstacle(model: Model, data: Dataset) -> str | None:
    """Why a model cannot be fitted to this data on this machine, if it cannot."""
    histories = data.histories
    if model.needs_features and not has_features(data):
        return (
            f"The {model.name} model needs item features, and the data has none. Give a "
            "table with --items (items= in Python)."
        )
    if not len(data) and model.name != "content":
        return f"The {model.name} model needs a log. With items alone, choose content."
    if model.needs_ratings and histories.scale is None:
        return (
            f"This {model.name} model needs ratings, and the data has none. Name the column with "
            "--rating-col (rating= in Python), or choose a model for implicit feedback, such as ials."
        )
    if (needed := model.memory(histories)) > (available := memory.available_bytes()):
        return (
            f"This {model.name} model needs about {byte_size(needed)} of memory, and "
            f"{byte_size(available)} is free. {model.lighter}"
        )
    return None


@public
def fit(
    data: Any,
    model: ModelLike | None = None,
    *,
    repeats: Repeats | None = None,
    seed: int = 0,
    start: Recommender | None = None,
) -> Recommender:
    """Fit a model to a data set, or to anything that `read` takes without options.

    Args:
        model: A model such as `pc.models.ImplicitALS(factors=64)`, or its name. The default is
            `mf` for ratings, `ials` for implicit feedback, and `content` for items with no log.
        repeats: The default of the recommender's calls: "exclude", "allow" or "only". Unless given it is
            "exclude", or "allow" for `buy-again`.
        seed: The same seed and data give the same model.
        start: An earlier factor model, whose vectors this fit starts from, so that it needs fewer iterations.
            Its model and its `repeats` are then the defaults.
    """
    repeats, seed = checked("repeats", repeats, Repeats | None), checked("seed", seed, Seed)
    dataset = as_dataset(data)
    if start is not None and not isinstance(start, Recommender):
        raise PenchantError(f"start takes a recommender, and not {quoted(start)}. Open a file with pc.load.")
    if model is None:
        model = start.model if start else "content" if not len(dataset) else "mf" if dataset.scale else "ials"
    chosen = as_model(model)
    repeats = repeats or (start.repeats if start else "allow" if chosen.lists_only_repeats else "exclude")
    if reason := obstacle(chosen, dataset):
        raise PenchantError(reason)
    user_encoder = _encoder(dataset, "user") if chosen.reads_user_features else None
    if (
        user_encoder and dataset.users is not None
    ):  # a user who is only in the table is known by their attributes
        everyone = Ids(dataset.users["user_id"])
        if (dataset.log.user_ids.index(everyone.values) < 0).any():
            require_polars_threads()
            dataset = replace(
                dataset, log=dataset.log.with_ids(dataset.log.user_ids.joined(everyone), dataset.log.item_ids)
            )
    item_encoder = _encoder(dataset, "item") if chosen.uses_features else None
    if chosen.needs_features and item_encoder is None:
        raise PenchantError(f"The {chosen.name} model needs item features, and no two items share any.")
    users, histories = aligned(dataset.users, dataset.log.user_ids, "user_id"), dataset.histories
    given = Given(
        seed,
        features_of(item_encoder, dataset.items),
        features_of(user_encoder, users),
        None if start is None else _earlier_vectors(start, chosen, dataset),
    )
    ranker = Ranker(chosen, chosen.fit(histories, given), Fallback.fit(histories), histories)
    learnt = (dataset.kinds("item"), item_encoder, user_encoder, json.dumps(dict(dataset.account.options)))
    return Recommender(
        Contents(ranker, users, dataset.items.clone(), repeats, seed, *learnt, chosen.unseen_items(histories))
    )


def _encoder(data: Dataset, side: Literal["item", "user"]) -> Encoder | None:
    table = data.items if side == "item" else data.users
    encoder = None if table is None else Encoder.fit(table, data.kinds(side))
    return encoder if encoder and encoder.columns else None


def _earlier_vectors(start: Recommender, model: Model, data: Dataset) -> tuple[Vectors, Vectors]:
    if "factors" not in model.declared() or model.name == "graph":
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
