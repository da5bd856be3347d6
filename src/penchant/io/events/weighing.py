"""What an event that comes after the fit counts for, by its type.

Tables of histories, the server's latest events and the replay of its store all weigh here, so they agree.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.data.event_types import EventTypes, type_key, usual_type
from penchant.io.event_weights import weighed

UNTYPED = "event"
# In a log with no types each row stands for a purchase. Later types come after these two, which mark it.
_UNTYPED_LOG = EventTypes.of({UNTYPED: 1, "purchase": 1})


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
    types, is_plain = known or _UNTYPED_LOG, _is_untyped(known)
    names = [name for name in names if not is_plain or usual_type(name) not in (None, "click")]
    plain = np.where(np.isnan(quantities), np.float32(typical), quantities)
    if not names:
        return Weighed(plain, None, known)
    is_typed, types = np.isin(keys, list(map(type_key, names))), types.including(names)
    typed = weighed(plain if is_plain else quantities, keys, types, None)
    return Weighed(np.where(is_typed, typed, plain), np.where(is_typed, keys, np.int32(0)), types)


def _is_untyped(known: EventTypes | None) -> bool:
    return known is None or (known.names[:2], known.weights[:2]) == (_UNTYPED_LOG.names, _UNTYPED_LOG.weights)


def stands_for_a_like(name: str) -> bool:
    """Whether an event of this type with no rating counts, in a model of ratings."""
    return usual_type(name) in (None, "click", "purchase")
