"""Ids in posted events that identify no user or item, such as the `undefined` of a faulty page."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from penchant.data.ids import PLAIN_NUMBER, UNKNOWN, Ids
from penchant.io.parse.numbers import MISSING

PLACEHOLDERS = [*MISSING, "undefined", "nil", "[object object]", "(not set)", "guest", "anonymous", "unknown"]

_USUAL_SHARE_OF_TEXT = 0.1


def with_invalid_ids_marked(events: pl.DataFrame, users: Sequence[Ids], items: Sequence[Ids]) -> pl.DataFrame:
    """With a column `invalid_id`: an unknown id that is a placeholder, or that is text where ids are numbers.

    An item is real once a table, a log or a request to add it names it. A user also is by having two items.
    """
    has_one_item = pl.col("item_id").n_unique().over("user_id") < 2
    events = events.with_columns(invalid_id=pl.lit(None, pl.String))
    for name, known, is_doubtful in (("user_id", users, has_one_item), ("item_id", items, pl.lit(True))):
        texts, known = events[name], [ids for ids in known if len(ids)]
        is_unknown = pl.Series(
            np.all([np.ones(len(texts)), *(ids.index(texts) == UNKNOWN for ids in known)], 0)
        )
        is_placeholder = texts.str.to_lowercase().is_in(PLACEHOLDERS)
        whole = texts.str.extract(rf"^({PLAIN_NUMBER})(?:\.0+)?$").cast(pl.Int64, strict=False)
        if known:
            are_numbers = all(ids.numeric for ids in known)
        else:
            n_texts = texts.filter(whole.is_null() & ~is_placeholder).n_unique()
            are_numbers = n_texts <= _USUAL_SHARE_OF_TEXT * texts.n_unique()
        is_text = is_doubtful & whole.is_null() & are_numbers
        events = events.with_columns(
            pl.coalesce(whole.cast(pl.String), name).alias(name) if are_numbers else pl.col(name),
            invalid_id=pl.when((is_text | is_placeholder) & is_unknown).then(name).otherwise("invalid_id"),
        )
    return events
