"""The event store: one numbered table of all that a server was told, in SQLite or PostgreSQL.

Each write first locks the single row that holds the last number. So entries commit in the order of their
numbers, and a reader that has everything up to a number needs only to ask what comes after it.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from penchant.database import Database
from penchant.errors import PenchantError
from penchant.files import PathLike

SCHEMA_VERSION = 1

_PAGE = 50_000
_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite's own row number is an INTEGER

_TABLES = sa.MetaData()
_STATE = sa.Table(
    "penchant_state",
    _TABLES,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("store_id", sa.Text, nullable=False),
    sa.Column("head", sa.BigInteger, nullable=False),
)
_ENTRIES = sa.Table(
    "penchant_entries",
    _TABLES,
    sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, index=True),
    sa.Column("item_id", sa.Text),
    sa.Column("rating", sa.Double),
    sa.Column("weight", sa.Double),
    sa.Column("time", sa.BigInteger),
    sa.Column("event_id", sa.Text, unique=True),
    sa.Column("attributes", sa.Text),
)
_COLUMN = _ENTRIES.c
_ERASED = {"kind": "erased"} | dict.fromkeys(("user_id", "item_id", "rating", "weight", "time"))
_HEAD = str(sa.select(_STATE.c.store_id, _STATE.c.head))
_BETWEEN = (
    sa.select(_ENTRIES)
    .where(_COLUMN.number > sa.bindparam("after"), _COLUMN.number <= sa.bindparam("through"))
    .order_by(_COLUMN.number)
)


class Entry(NamedTuple):
    """`kind` is event, click or impression; item, with JSON `attributes`; forget, with only a user;
    or erased, with only the `event_id` of a forgotten event, so that a retry cannot bring it back."""

    number: int
    kind: str
    user_id: str | None = None
    item_id: str | None = None
    rating: float | None = None
    weight: float | None = None
    time: int | None = None
    """Nanoseconds since 1970."""
    event_id: str | None = None
    attributes: str | None = None


class Journal:
    def __init__(self, store: PathLike, create: bool = False) -> None:
        self.database = Database(store, create, _HEAD)
        self.name, self.is_local = self.database.name, self.database.is_local
        try:
            self._check(create)
        except PenchantError:
            self.close()
            raise

    def _check(self, create: bool) -> None:
        with self.database.transaction() as connection:
            if create:  # replicas may start together
                lock = "BEGIN IMMEDIATE" if self.is_local else "SELECT pg_advisory_xact_lock(7366363)"
                connection.exec_driver_sql(lock)
            if not sa.inspect(connection).has_table(_STATE.name):
                if not create:
                    raise PenchantError(f"{self.name} is not a Penchant event store.")
                _TABLES.create_all(connection)
                connection.execute(_STATE.insert().values((SCHEMA_VERSION, secrets.token_hex(8), 0)))
            if (version := connection.execute(sa.select(_STATE.c.version)).scalar_one()) > SCHEMA_VERSION:
                raise PenchantError(
                    f"The store {self.name} has schema {version}, from a newer Penchant; this one reads up "
                    f"to {SCHEMA_VERSION}. Upgrade Penchant."
                )

    def head(self) -> tuple[str, int]:
        """The store's identity, and its last number. It is asked before each answer, one call at a time."""
        return self.database.poll(_HEAD)

    def entries(self, after: int, through: int, only: Sequence[str] = ()) -> Iterator[Sequence[Entry]]:
        """In pages. Given `only`, those of these kinds that have no rating."""
        query = _BETWEEN.where(_COLUMN.kind.in_(only), _COLUMN.rating.is_(None)) if only else _BETWEEN
        for start in range(after, through, _PAGE):
            with self.database.reading() as connection:
                rows = connection.execute(query, {"after": start, "through": min(start + _PAGE, through)})
                page = list(map(Entry._make, rows))
            yield page

    def append(self, batches: Sequence[Sequence[Entry]], seen: int = 0) -> list[int]:
        """Commit all at once. Returns how many of each batch were new, by their `event_id`.

        Their numbers come after `seen`, the last that the caller has read, even if a failover has lost it.
        """
        with self.database.transaction() as connection:
            head = connection.execute(_STATE.update().values(head=_STATE.c.head).returning(_STATE.c.head))
            number, rows, counts = max(head.scalar_one(), seen), [], []
            named = [entry.event_id for batch in batches for entry in batch if entry.event_id is not None]
            known: set[str | None] = set()
            for start in range(0, len(named), 10_000):
                among = _COLUMN.event_id.in_(named[start : start + 10_000])
                known.update(connection.scalars(sa.select(_COLUMN.event_id).where(among)))
            for batch in batches:
                before = number
                for entry in batch:
                    if entry.event_id is None or entry.event_id not in known:
                        known.add(entry.event_id)
                        number += 1
                        rows.append(entry._asdict() | {"number": number})
                counts.append(number - before)
            if rows:
                connection.execute(_ENTRIES.insert(), rows)
                connection.execute(_STATE.update().values(head=number))
            for row in rows:
                if row["kind"] == "forget":
                    earlier = (_COLUMN.user_id == row["user_id"]) & (_COLUMN.number < row["number"])
                    connection.execute(_ENTRIES.delete().where(earlier, _COLUMN.event_id.is_(None)))
                    connection.execute(_ENTRIES.update().where(earlier).values(_ERASED))
        return counts

    def skip_to(self, number: int) -> None:
        """Never use the numbers up to this one, which a store that was restored from a backup has lost."""
        with self.database.transaction() as connection:
            connection.execute(_STATE.update().where(_STATE.c.head < number).values(head=number))

    def close(self) -> None:
        self.database.close()
