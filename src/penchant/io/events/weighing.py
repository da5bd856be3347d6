"""What an event that comes after the fit counts for, by its type.

Requests, the server's latest events and the replay of its store all weigh here, so they agree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.data.event_types import EventTypes, type_key, usual_type

# In a log with no types, each row stands for a purchase, and its weight is the quantity.
_UNTYPED_LOG = EventTypes.of({"purchase": 1})


class Weighed(NamedTuple):
    weights: NDArray[np.float32]
    types: NDArray[np.int32] | None
    event_types: EventTypes | None
    """The log's, with any new ones."""


def weighed(
    quantities: NDArray[np.float32],
    names: Sequence[str],
    codes: NDArray[np.integer],
    known: EventTypes | None,
    typical: float,
) -> Weighed:
    """Event e has the type `names[codes[e]]`, or none for −1. A quantity of NaN was not given.

    `known` are the types of the model's log, and `typical` is the weight of its typical event.
    """
    counts = [known is not None or _differs_from_a_row(name) for name in names]
    is_typed, is_blank = np.array([*counts, False])[codes], np.isnan(quantities)
    if not is_typed.any():
        return Weighed(np.where(is_blank, np.float32(typical), quantities), None, known)
    used = {names[code] for code in np.unique(codes[is_typed]).tolist()}
    types = (known or _UNTYPED_LOG).including(used)
    by_type = np.array([types.weight_of(name) if name in used else 1 for name in (*names, None)], np.float32)
    by_type = by_type[codes]
    quantities = np.where(is_blank, np.where(is_typed & (known is not None), 1, typical), quantities)
    weights = by_type * np.where(by_type < 0, np.abs(quantities), quantities)  # a return of −1 is one return
    keys = np.array([type_key(name) if name in used else 0 for name in (*names, None)], np.int32)[codes]
    return Weighed(weights.astype(np.float32), keys, types)


def _differs_from_a_row(name: str) -> bool:
    """Of a log with no types. There a click joins the history in full, as a type of no usual name does."""
    return usual_type(name) not in (None, "click", "purchase")


def stands_for_a_like(name: str) -> bool:
    """Whether an event of this type with no rating counts, in a model of ratings."""
    return not _differs_from_a_row(name)
