"""Predictions for pairs of a user and an item, and the feature weights behind them."""

from typing import Any

import numpy as np
import polars as pl

from penchant.data.ids import UNKNOWN, IdList
from penchant.engine import frames
from penchant.engine.core import Engine
from penchant.errors import PenchantError
lazy from penchant.io.pair_lists import read_pairs


def predict(engine: Engine, pairs: Any, reading: dict[str, Any]) -> pl.DataFrame:
    timed = engine.artifact.ranker.model.reads_times and engine.artifact.ranker.histories.times is not None
    asked_users, asked_items, times = read_pairs(pairs, timed, **reading)
    users, user_column = engine.user_ids.column(asked_users, "user_id")
    items, item_column = engine.item_ids.column(asked_items, "item_id")
    predictions, sources, fell_back = engine.artifact.ranker.predict(users, items, times)
    source = frames.source_column(sources, fell_back.view(np.uint8))
    columns = [user_column, item_column, pl.Series("prediction", predictions.values), source]
    if predictions.uncertainty is not None:
        columns.append(pl.Series("uncertainty", predictions.uncertainty, nan_to_null=True))
    return pl.DataFrame(columns)


def weights(engine: Engine, users: IdList) -> pl.DataFrame:
    used, vectors, encoder = (
        engine.artifact.ranker.fitted.features_in_use(),
        engine.artifact.ranker.fitted.vectors(),
        engine.artifact.item_encoder,
    )
    if used is None or vectors is None or encoder is None:
        raise PenchantError(
            f"The {engine.artifact.ranker.model.name} model has no weights on features. "
            "Fit content-regression."
        )
    rows, user_column = engine.user_ids.column(users, "user_id")
    if UNKNOWN in rows:
        raise PenchantError(f"The model has no user {user_column[int(rows.argmin())]}.")
    return frames.weight_frame(user_column, vectors[0], rows, np.array(encoder.names())[used])
