"""The event store's tables, and the migrations from earlier schemas."""

import secrets
from typing import Any

import sqlalchemy as sa

from penchant.data.checkpoints import salted_hash, user_key
from penchant.errors import PenchantError
from penchant.io.events.database import Database

SCHEMA_VERSION = 2

_MIGRATED_AT_ONCE = 20_000
_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite's own row number is an INTEGER

_TABLES = sa.MetaData()
STATE = sa.Table(
    "penchant_state",
    _TABLES,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("store_id", sa.Text, nullable=False),
    sa.Column("head", sa.BigInteger, nullable=False),
    sa.Column("writer", sa.Text),
)
WRITERS = sa.Table(
    "penchant_writers",
    _TABLES,
    sa.Column("writer", sa.Text, primary_key=True),
    sa.Column("first", sa.BigInteger, nullable=False),
    sa.Column("last", sa.BigInteger, nullable=False),
)
# An index moves its keys between pages and leaves stale copies behind, so only hashes are indexed.
ENTRIES = sa.Table(
    "penchant_entries",
    _TABLES,
    sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text),
    sa.Column("item_id", sa.Text),
    sa.Column("rating", sa.Double),
    sa.Column("weight", sa.Double),
    sa.Column("time", sa.BigInteger),
    sa.Column("session_id", sa.Text),
    sa.Column("basket_id", sa.Text),
    sa.Column("event_type", sa.Text),
    sa.Column("attributes", sa.Text),
    sa.Column("replaced", sa.Text),
    sa.Column("writer", sa.Text),
    sa.Column("user_key", sa.LargeBinary, index=True),
    sa.Column("event_key", sa.LargeBinary, unique=True),
)


def with_keys(row: dict[str, Any], store_id: str) -> dict[str, Any]:
    """The row as it is stored: with hashes for its ids, and with no id of a user who is to be forgotten."""
    user, event = row["user_id"], row.pop("event_id")
    return row | {
        "user_id": None if row["kind"] == "forget" else user,
        "user_key": None if user is None else user_key(user, store_id),
        "event_key": None if event is None else salted_hash(event, store_id),
    }


def prepare(database: Database, create: bool) -> None:
    """Make the tables, or bring them up to date."""
    with database.reading() as connection:
        version = _version(connection, database.name)
    if version is None and not create:
        raise PenchantError(f"{database.name} is not a Penchant event store.")
    if version == SCHEMA_VERSION:
        return
    with database.transaction() as connection:  # replicas may start together
        lock = "BEGIN IMMEDIATE" if database.is_local else "SELECT pg_advisory_xact_lock(7366363)"
        connection.exec_driver_sql(lock)
        if (version := _version(connection, database.name)) is None:
            _TABLES.create_all(connection)
            connection.execute(STATE.insert().values((SCHEMA_VERSION, secrets.token_hex(8), 0, None)))
        elif version == 1:
            _migrate_from_1(connection)
    if version == 1 and database.is_local:  # its free space holds the users whom schema 1 forgot
        with database.autocommit() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _version(connection: sa.Connection, name: str) -> int | None:
    if not sa.inspect(connection).has_table(STATE.name):
        return None
    if (version := connection.execute(sa.select(STATE.c.version)).scalar_one()) > SCHEMA_VERSION:
        raise PenchantError(
            f"The store {name} has schema {version}, from a newer Penchant; this one reads up to "
            f"{SCHEMA_VERSION}. Upgrade Penchant."
        )
    return int(version)


def _migrate_from_1(connection: sa.Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE penchant_state ADD COLUMN writer TEXT")
    connection.exec_driver_sql("ALTER TABLE penchant_entries RENAME TO penchant_entries_1")
    _TABLES.create_all(connection)
    old = sa.Table("penchant_entries_1", sa.MetaData(), autoload_with=connection)
    store_id, head = connection.execute(sa.select(STATE.c.store_id, STATE.c.head)).one()
    for start in range(0, head, _MIGRATED_AT_ONCE):
        page = sa.select(old).where(old.c.number.between(start + 1, start + _MIGRATED_AT_ONCE))
        found = connection.execute(page.order_by(old.c.number)).mappings()
        types = {"click": "click"}
        if rows := [with_keys({**row, "event_type": types.get(row["kind"])}, store_id) for row in found]:
            connection.execute(ENTRIES.insert(), rows)
    old.drop(connection)
    connection.execute(STATE.update().values(version=2))
