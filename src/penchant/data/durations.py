"""Lengths of time, as people write them: "30d", "12h", "2 weeks"."""

import re
from datetime import timedelta

from penchant.errors import PenchantError, quoted

SECOND = 10**9
DAY = 86_400 * SECOND

_UNITS = {
    "s sec second": SECOND,
    "min minute": 60 * SECOND,
    "h hr hour": 3_600 * SECOND,
    "d day": DAY,
    "w wk week": 7 * DAY,
    "mo month": 30 * DAY,
    "y yr year": 365 * DAY,
}
_NANOSECONDS = {
    name + plural: size for names, size in _UNITS.items() for name in names.split() for plural in ("", "s")
} | {"": DAY}
_DURATION = re.compile(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z]*)\s*")


def nanoseconds(duration: str | float | timedelta, option: str) -> int:
    """A positive duration in nanoseconds. A bare number is days."""
    text = f"{duration.total_seconds():f}s" if isinstance(duration, timedelta) else str(duration)
    match = _DURATION.fullmatch(text.lower())
    length = round(float(match[1]) * _NANOSECONDS.get(match[2], 0)) if match else 0
    if length <= 0:
        raise PenchantError(
            f"{option} cannot be {quoted(duration)}. Give a length of time such as 12h, 14d or 6mo."
        )
    return length
