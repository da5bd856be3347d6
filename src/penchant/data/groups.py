"""Session and basket ids as 64-bit keys, which stay the same from one log, update or request to the next."""

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from penchant.data.checkpoints import canonical_id
from penchant.data.ids import Ids, whole_number

_SIGN_BIT = np.iinfo(np.int64).min


def group_key(value: object) -> int:
    """The same for every spelling of an id, and 0 for none."""
    if value is None:
        return 0
    if (number := whole_number(text := canonical_id(value))) is not None:
        return number ^ _SIGN_BIT
    return xxhash.xxh3_64_intdigest(text.encode()) + _SIGN_BIT


def group_keys(ids: pl.Series) -> NDArray[np.int64]:
    if ids.dtype == pl.Int64 and not ids.has_nulls():
        return ids.to_numpy() ^ _SIGN_BIT
    return np.fromiter(map(group_key, ids.to_list()), np.int64, len(ids))


def ids_of(keys: NDArray[np.int64], ids: Ids, name: str) -> pl.Series:
    """The id that each key was made from, or a blank."""
    return pl.Series(name, keys).replace_strict(pl.Series(group_keys(ids.values)), ids.values, default=None)
