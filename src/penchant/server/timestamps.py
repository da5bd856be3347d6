"""The times in a batch, each in its own unit, in a few calls of the column parser."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np
import polars as pl

from penchant.errors import PenchantError
from penchant.io.parse.times import parse_times

_NUMBER = re.compile(r"\s*(\d{1,20})(?:[.,]\d+)?\s*", re.ASCII)


def _group(value: str | float) -> Hashable:
    """A column of numbers has one unit, told by their digits; from 19 or 20 on, they may spell a date."""
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value)) is None:
        return None
    digits = number[1] if isinstance(value, str) and number else str(int(value))
    return isinstance(value, str), len(digits), digits[:2] in ("19", "20")


def parse[K](values: Mapping[K, str | float]) -> tuple[dict[K, int], K | None]:
    """Nanoseconds since 1970 by key; or the key of a value that is no time."""
    groups: defaultdict[Hashable, list[K]] = defaultdict(list)
    for key, value in values.items():
        groups[_group(value)].append(key)
    times: dict[K, int] = {}
    blamed = [0]

    def place(row: int) -> str:
        blamed.append(row)
        return ""

    for keys in groups.values():
        column = pl.Series("timestamp", [values[key] for key in keys])
        try:
            parsed = parse_times(column, np.ones(len(keys), bool), place).nanoseconds
        except PenchantError:
            return {}, keys[blamed[-1]]
        if parsed.has_nulls():
            return {}, keys[parsed.is_null().arg_true()[0]]
        times.update(zip(keys, parsed.to_list(), strict=True))
    return times, None
