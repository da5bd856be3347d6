"""Which of an event store's entries a model holds, and the keys that stand for ids in the store."""

import functools
import hashlib
import re
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

_WHOLE_WITH_POINT = re.compile(r"-?\d+\.0+")
_UUID = re.compile("-?".join(f"[0-9a-f]{{{digits}}}" for digits in (8, 4, 4, 4, 12)), re.IGNORECASE)


def canonical_id(value: object) -> str:
    """One text for every spelling of an id: 17850, " 17850" and "17850.0", or a UUID in any case."""
    text = str(value).strip()
    if _UUID.fullmatch(text):
        return text.lower().replace("-", "")
    return text.partition(".")[0] if _WHOLE_WITH_POINT.fullmatch(text) else text


def salted_hash(text: str, store_id: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16, key=store_id.encode()).digest()


def user_key(user: object, store_id: str) -> bytes:
    """Recognises a user's id without holding it."""
    return salted_hash(canonical_id(user), store_id)


class Head(NamedTuple):
    """A store's latest commit."""

    store_id: str
    number: int
    writer: str | None


@dataclass(frozen=True, eq=False)
class Position:
    """A version vector: for each process that wrote to a store, the number of its last entry.

    A copy of a store reuses the original's numbers but never its writers, so this tells them apart.
    """

    store_id: str
    number: int
    writers: dict[str, int] | None = None
    """Entries from schema 1 have no writer, and count under `store_id`. None in a model of that time."""
    deferred: pl.DataFrame | None = None
    """`writer, number` of events that were passed over, because their ids were not known yet."""

    @functools.cached_property
    def vector(self) -> dict[str, int]:
        return {self.store_id: self.number} if self.writers is None else self.writers

    def has_read(self, writer: str, number: int) -> bool:
        return number <= self.vector.get(writer, 0)

    def has_diverged_from(self, store: Position) -> bool:
        """Whether this holds entries of a copy of the store, or ones that a restored store has lost."""
        theirs = store.vector
        return self.store_id == store.store_id and any(
            number > theirs.get(writer, 0) for writer, number in self.vector.items()
        )

    def advanced_to(self, store: Position, deferred: pl.DataFrame) -> Position:
        mine = self.vector
        writers = mine | {writer: max(number, mine.get(writer, 0)) for writer, number in store.vector.items()}
        return Position(store.store_id, store.number, writers, deferred if deferred.height else None)
