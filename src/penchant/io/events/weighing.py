"""What an event that comes after the fit counts for, by its type.

Updates, tables of histories, the server's latest events and the replay of its store all weigh here.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.event_types import UNTYPED_LOG, EventTypes, is_untyped, type_key, usual_type
from penchant.data.events import Events
from penchant.data.histories import Histories
from penchant.io.event_weights import weighed, with_types


class Weighed(NamedTuple):
    weights: NDArray[np.float32]
    types: NDArray[np.int32] | None
    event_types: EventTypes | None
    """The model's, with any new ones."""


def weighed_after_fit(
    quantities: NDArray[np.float32],
    keys: NDArray[np.int32],
    names: Iterable[str],
    known: EventTypes | None,
    typical: float,
) -> Weighed:
    """`keys` are those of the types in `names`, or 0 for none. A quantity of NaN was not given.

    `known` are the model's types, and `typical` is the weight of its typical event.
    """
    types, is_plain = known or UNTYPED_LOG, is_untyped(known)
    names = [name for name in names if not is_plain or usual_type(name) not in (None, "click")]
    plain = np.where(np.isnan(quantities), np.float32(typical), quantities)
    if not names:
        return Weighed(plain, None, known)
    is_typed, types = np.isin(keys, list(map(type_key, names))), types.including(names)
    typed = weighed(plain if is_plain else quantities, keys, types, None)
    return Weighed(np.where(is_typed, typed, plain), np.where(is_typed, keys, np.int32(0)), types)


def quantities_of(log: Events) -> NDArray[np.float32]:
    """The weights without their types' weights, or NaN where the log does not tell."""
    weights = np.full(len(log), np.nan, np.float32) if log.weights is None else log.weights
    if log.types is None or log.event_types is None:
        return weights
    as_read = log.event_types.weights_of(log.types)
    return np.divide(weights, as_read, np.full_like(as_read, np.nan), where=as_read != 0)


def weighed_like_fit(data: Dataset, stored: Histories) -> Dataset:
    """With a model's weight for each type, unless the rows were read with `event_weights`."""
    log, known = data.log, stored.event_types
    if log.types is None or log.event_types is None or data.provenance.options.event_weights is not None:
        return data
    if is_untyped(known) and len(stored.events.values) and not stored.scale and log.ratings is None:
        weights, keys, types = weighed_after_fit(
            quantities_of(log), log.types, log.event_types.names, known, 1
        )
        types = None if keys is None else types
        return replace(data, log=replace(log, weights=weights, types=keys, event_types=types))
    return data if known is None else replace(data, log=with_types(log, known))


def stands_for_a_like(name: str) -> bool:
    """Whether an event of this type with no rating counts, in a model of ratings."""
    return usual_type(name) in (None, "click", "purchase")
