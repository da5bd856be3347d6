"""Event types, such as view and purchase: their usual names, and what each counts for."""

import functools
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from penchant.data.column_names import plain

UNTYPED = "event"
_PRODUCT = "(product|item|page|detail|details|productdetail|productpage|content)?"
_CART = "(shopping)?(cart|basket|bag)"
_USUAL = {
    "view": (1.0, f"{_PRODUCT}(view|views|viewed|visit|visited)|view{_PRODUCT}|pv|detail|browse|open|seen"),
    "click": (1.0, f"{_PRODUCT}(click|clicks|clicked)|(click|select){_PRODUCT}|tap"),
    "wishlist": (2.0, "(add|added)?(to)?(wishlist|favou?rites?|fav|bookmark)(add|added)?|favou?rited|saved?"),
    "cart": (3.0, f"(add|added)?(to)?{_CART}s?(add|added)?|atc|productadded|(begin|start)checkout"),
    "purchase": (
        5.0,
        f"{_PRODUCT}(purchase|purchases|purchased|buy|buys|bought|order|orders|ordered)|transactions?|"
        "sales?|sold|checkout|paid|payment|booking|booked|conversion|order(completed|placed)|placeorder",
    ),
    "remove": (0.0, f"removed?(from)?({_CART}|wishlist)|{_CART}removed?|productremoved|impressions?"),
    "return": (
        -5.0,
        "(order)?(return|returns|returned|refund|refunds|refunded|cancel|cancell?ed|cancellation)",
    ),
}


def canonical_type(name: object) -> str:
    return str(name).strip().lower()


def type_key(name: object) -> int:
    """A number that stands for a type in every log and model. It is never 0."""
    return zlib.crc32(canonical_type(name).encode()) >> 1 or 1


@functools.lru_cache(1_024)
def usual_type(name: str) -> str | None:
    """Which of view, click, wishlist, cart, purchase, remove and return a name spells, if any."""
    return next((usual for usual, (_, pattern) in _USUAL.items() if re.fullmatch(pattern, plain(name))), None)


@dataclass(frozen=True)
class EventTypes:
    """The types of a log, and the weight of each."""

    names: tuple[str, ...]
    weights: tuple[float, ...]
    unit: float
    """The least weight above 0 when the log was read. An event with no type has this one."""

    @classmethod
    def of(cls, weights: dict[str, float]) -> EventTypes:
        by_name = dict(sorted((canonical_type(name), float(weight)) for name, weight in weights.items()))
        unit = min((weight for weight in by_name.values() if weight > 0), default=1.0)
        return cls(tuple(by_name), tuple(by_name.values()), unit)

    @classmethod
    def with_default_weights(cls, names: Iterable[str]) -> EventTypes:
        """A view is 1, a cart 3 and a purchase 5, scaled so that the weakest is 1. Unusual names are 1."""
        usual = {name: _USUAL[kind][0] for name in set(names) if (kind := usual_type(name))}
        unit = cls.of(usual).unit
        return cls.of(dict.fromkeys(names, 1.0) | {name: weight / unit for name, weight in usual.items()})

    def weight_of(self, name: object) -> float:
        """Of any type. Another spelling weighs the same, and another usual type keeps its usual ratio."""
        if (name := canonical_type(name)) in self.names:
            return self.weights[self.names.index(name)]
        known = {usual_type(own): weight for own, weight in zip(self.names, self.weights, strict=True)}
        if (kind := usual_type(name)) is None:
            return self.unit
        if kind in known:
            return known[kind]
        nearest = ("purchase", "cart", "wishlist", "click", "view")[:: 1 if kind == "return" else -1]
        scales = (known[other] / _USUAL[other][0] for other in nearest if known.get(other, 0) > 0)
        return _USUAL[kind][0] * next(scales, self.unit)

    def including(self, names: Iterable[object]) -> EventTypes:
        """With any further types, weighed by `weight_of`."""
        more = sorted({canonical_type(name) for name in names} - set(self.names))
        weights = tuple(map(self.weight_of, more))
        return replace(self, names=(*self.names, *more), weights=self.weights + weights) if more else self

    def indices(self, keys: NDArray[np.int32]) -> NDArray[np.intp]:
        """The position of each key's type in `names`, or −1."""
        own, positions = self._sorted_keys
        found = own.searchsorted(keys).clip(max=len(own) - 1)
        return np.where(own[found] == keys, positions[found], -1)

    def weights_of(self, keys: NDArray[np.int32]) -> NDArray[np.float32]:
        return np.array([*self.weights, self.unit], np.float32)[self.indices(keys)]

    def relative_weights(self, keys: NDArray[np.int32]) -> NDArray[np.float32]:
        return self.weights_of(keys) / np.float32(self.unit)

    def is_browsing(self, keys: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Which events fall short of a purchase, in a log that has purchases."""
        kinds = [usual_type(name) for name in self.names]
        falls_short = ["purchase" in kinds and kind not in ("purchase", "return") for kind in kinds]
        return np.array([*falls_short, False])[self.indices(keys)]

    @functools.cached_property
    def _sorted_keys(self) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        keys = np.array([*map(type_key, self.names), 0], np.int32)
        positions = keys.argsort()
        return keys[positions], np.where(positions == len(self.names), -1, positions)

    def validate(self) -> bool:
        return len(self.names) == len(self.weights) and self.unit > 0


# In a log with no types each row stands for a purchase. Later types come after these two, which mark it.
UNTYPED_LOG = EventTypes.of({UNTYPED: 1, "purchase": 1})


def is_untyped(known: EventTypes | None) -> bool:
    """Whether a model with these types was fitted on a log with none."""
    return known is None or (known.names[:2], known.weights[:2]) == (UNTYPED_LOG.names, UNTYPED_LOG.weights)
