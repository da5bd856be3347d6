"""Letting old events fade."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.durations import nanoseconds
from penchant.data.histories import Histories
from penchant.errors import PenchantError

HalfLife = Annotated[
    str | float | None,
    Meta(description='The age at which an event counts half: "14d", days, or "auto" for a tenth of the log.'),
]

_MOST_HALVINGS = 100  # so that an ancient event still outweighs none, in float32


def decay(
    histories: Histories, half_life: str | float, times: Callable[[], NDArray[np.int64]] | None = None
) -> NDArray[np.float32]:
    """2^(−age / half_life) for each event, or for each of `times()`. The log's last event has age 0."""
    if histories.times is None:
        raise PenchantError(
            "half_life needs times, and this data has none. Name the column with --time-col "
            "(time= in Python), or leave half_life out."
        )
    now = histories.last_time
    span = now - int(histories.times.min())
    length = max(span / 10, 1) if half_life == "auto" else nanoseconds(half_life, "half_life")
    halvings = (histories.times if times is None else times()) - float(now)
    halvings /= length
    return np.exp2(halvings.clip(min=-_MOST_HALVINGS, out=halvings), dtype=np.float32)
