"""The event store: one numbered table of all that a server was told, in SQLite or PostgreSQL.

Each write first locks the single row that holds the last number. So entries commit in the order of their
numbers, and a reader that has everything up to a number needs only to ask what comes after it.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from penchant.data.checkpoints import Head, Position
from penchant.errors import PenchantError
from penchant.io.events import schema
from penchant.io.events.database import Database, StoreError
from penchant.io.events.schema import ENTRIES, STATE, WRITERS
from penchant.runtime.files import PathLike


class Entry(NamedTuple):
    """`kind` is event, click or impression; item, with `attributes`; forget, with only a `user_key` and a
    time; or erased, which keeps a forgotten event's id as a hash, so that a retry cannot bring it back."""

    number: int
    kind: str
    user_id: str | None = None
    item_id: str | None = None
    rating: float | None = None
    weight: float | None = None
    time: int | None = None
    """Nanoseconds since 1970."""
    attributes: str | None = None
    """As JSON."""
    replaced: str | None = None
    """As JSON, a checksum of the value that each attribute had before."""
    writer: str | None = None
    user_key: bytes | None = None
    session_id: str | None = None
    basket_id: str | None = None
    event_type: str | None = None
    """In lower case, and None for the plain "event"."""
    event_id: str | None = None
    """Only on the way in."""


Pages = Iterator[Sequence[Entry]]

_PAGE = 50_000
_MAX_PARAMETERS = 10_000
_COLUMN = ENTRIES.c
_ERASED = {"kind": "erased"} | dict.fromkeys(
    ("user_id", "user_key", "item_id", "rating", "weight", "time", "session_id", "basket_id", "event_type")
)
_HEAD = str(sa.select(STATE.c.store_id, STATE.c.head, STATE.c.writer))
_LOCK = STATE.update().values(head=STATE.c.head).returning(STATE.c.store_id, STATE.c.head)
_ALL = sa.select(*(_COLUMN[name] for name in Entry._fields[:-1])).order_by(_COLUMN.number)
_BETWEEN = _ALL.where(_COLUMN.number > sa.bindparam("after"), _COLUMN.number <= sa.bindparam("through"))
_LAST_OF_WRITER = sa.select(WRITERS.c.last).where(WRITERS.c.writer == sa.bindparam("name"))
_CONTINUE_WRITER = (
    WRITERS.update()
    .where(WRITERS.c.writer == sa.bindparam("name"), WRITERS.c.last == sa.bindparam("before"))
    .values(last=sa.bindparam("now"))
)
_LATER = ENTRIES.alias("later")
_WAS_FORGOTTEN = sa.exists().where(_LATER.c.user_key == _COLUMN.user_key, _LATER.c.kind == "forget")

UNRATED_EVENTS = _COLUMN.kind.in_(("event", "click")) & _COLUMN.rating.is_(None)
ITEM_CHANGES = _COLUMN.kind == "item"


class EventStore:
    def __init__(self, store: PathLike, create: bool = False) -> None:
        self.database = Database(store, create, _HEAD)
        self.name, self.is_local = self.database.name, self.database.is_local
        self._writer, self._last_written = "", 0
        try:
            schema.prepare(self.database, create)
        except PenchantError:
            self.close()
            raise

    def head(self) -> Head:
        """It is asked before each answer, one call at a time."""
        return Head._make(self.database.poll(_HEAD))

    def continues(self, earlier: Head, head: Head) -> bool:
        """Whether the store still has that commit, as one that was replaced or restored may not."""
        if head.store_id != earlier.store_id or head.number < earlier.number:
            return False
        if earlier.writer in (None, head.writer):
            return True
        with self.database.reading() as connection:
            return (connection.scalar(_LAST_OF_WRITER, {"name": earlier.writer}) or 0) >= earlier.number

    def position(self, head: Head) -> Position:
        writers = {writer: min(last, head.number) for writer, _, last in self._writers(head)}
        return Position(head.store_id, head.number, writers)

    def _writers(self, head: Head) -> list[Any]:
        with self.database.reading() as connection:
            found = connection.execute(sa.select(WRITERS).where(WRITERS.c.first <= head.number))
            return [(head.store_id, 1, head.number), *found]

    def entries(self, after: int, through: int, condition: sa.ColumnElement[bool] | None = None) -> Pages:
        query = _BETWEEN if condition is None else _BETWEEN.where(condition)
        for start in range(after, through, _PAGE):
            yield self._page(query, after=start, through=min(start + _PAGE, through))

    def _page(self, query: Any, **parameters: int) -> list[Entry]:
        with self.database.reading() as connection:
            return [Entry(*row) for row in connection.execute(query, parameters)]

    def entries_within(self, model: Position | None, head: Head, condition: sa.ColumnElement[bool]) -> Pages:
        """Those that the model has read."""
        vector = model.vector if model else {}
        for page in self.entries(0, min(max(vector.values(), default=0), head.number), condition):
            yield [entry for entry in page if entry.number <= vector.get(entry.writer or head.store_id, 0)]

    def entries_beyond(self, model: Position | None, head: Head) -> Pages:
        """Those that the model does not hold, whichever copy of the store it was read from."""
        if model and model.writers is None:  # such a model may hold users although it has read their erasure
            yield from self.entries_within(model, head, _WAS_FORGOTTEN)
        if model and model.deferred is not None:
            for part in model.deferred.iter_slices(_MAX_PARAMETERS):
                wanted = set(part.rows())
                found = self._page(_ALL.where(_COLUMN.number.in_(part["number"].to_list())))
                yield [entry for entry in found if (entry.writer or head.store_id, entry.number) in wanted]
        vector = model.vector if model else {}
        starts = [
            max(first - 1, vector.get(writer, 0))
            for writer, first, last in self._writers(head)
            if last > vector.get(writer, 0)
        ]
        for page in self.entries(min(starts, default=head.number), head.number):
            yield [entry for entry in page if entry.number > vector.get(entry.writer or head.store_id, 0)]

    def append(self, batches: Sequence[Sequence[Entry]]) -> list[int]:
        """Commit all at once. Returns how many of each batch were new, by their `event_id`."""
        with self.database.transaction() as connection:
            store_id, head = connection.execute(_LOCK).one()
            keyed = [[schema.with_keys(entry._asdict(), store_id) for entry in one] for one in batches]
            known = _stored_keys(
                connection, [key for one in keyed for row in one if (key := row["event_key"])]
            )
            rows, counts = list[dict[str, Any]](), []
            for batch in keyed:
                before = len(rows)
                for row in batch:
                    if row["event_key"] is None or row["event_key"] not in known:
                        known.add(row["event_key"])
                        rows.append(row)
                counts.append(len(rows) - before)
            if rows:
                self._insert(connection, rows, head)
        return counts

    def _insert(self, connection: sa.Connection, rows: list[dict[str, Any]], head: int) -> None:
        last = head + len(rows)
        continued = {"name": self._writer, "before": self._last_written, "now": last}
        # A store that lacks this writer's last entry is a copy or a restored backup, and takes a new writer.
        if not connection.execute(_CONTINUE_WRITER, continued).rowcount:
            self._writer = secrets.token_hex(8)
            connection.execute(WRITERS.insert(), {"writer": self._writer, "first": head + 1, "last": last})
        self._last_written = last
        for number, row in enumerate(rows, head + 1):
            row.update(number=number, writer=self._writer)
        connection.execute(ENTRIES.insert(), rows)
        connection.execute(STATE.update(), {"head": last, "writer": self._writer})
        for row in rows:
            if row["kind"] == "forget":
                # Deleting rows would make SQLite move their neighbours, and leave stale copies of those.
                earlier = (_COLUMN.user_key == row["user_key"]) & (_COLUMN.number < row["number"])
                connection.execute(ENTRIES.update().where(earlier, _COLUMN.kind != "forget").values(_ERASED))

    def checkpoint(self) -> None:
        """Overwrite erased rows in an SQLite file, and empty its write-ahead log, which still holds them."""
        if self.is_local:
            with self.database.autocommit() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise StoreError(f"Cannot erase from the store {self.name} while a program reads it.")

    def close(self) -> None:
        self.database.close()


def _stored_keys(connection: sa.Connection, keys: list[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for start in range(0, len(keys), _MAX_PARAMETERS):
        among = _COLUMN.event_key.in_(keys[start : start + _MAX_PARAMETERS])
        found.update(connection.scalars(sa.select(_COLUMN.event_key).where(among)))
    return found
