"""Connections to the event store's database, in SQLite or PostgreSQL. Every failure is a `StoreError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from penchant import extras
from penchant.errors import PenchantError
from penchant.files import PathLike, as_path, writable_path

_WAIT_SECONDS = 5


class StoreError(PenchantError):
    """The store cannot be reached, or refused."""


class Database:
    def __init__(self, store: PathLike, create: bool = False) -> None:
        url = _url_of(store)
        self.is_local = url.drivername == "sqlite"
        self.name = str(url.database) if self.is_local else f"{url.host or 'PostgreSQL'}/{url.database or ''}"
        if self.is_local and not create and not Path(self.name).is_file():
            raise PenchantError(f"There is no event store {self.name}. `penchant serve` makes one.")
        self._engine = _sqlite_engine(url) if self.is_local else _postgres_engine(url)
        self._watcher: Any = None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commits at the end. What it wrote is durable unless it raises."""
        with self._failing(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._failing(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def autocommit(self) -> Iterator[sa.Connection]:
        """For statements that cannot run inside a transaction."""
        with self._failing(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def poll(self, query: str) -> Any:
        """The first row, by the quickest way: a connection that stays open. Call it one call at a time."""
        with self._failing():
            self._watcher = self._watcher or self._engine.connect().execution_options(
                isolation_level="AUTOCOMMIT"
            )
            try:
                return self._watcher.connection.driver_connection.execute(query).fetchall()[0]
            except Exception:
                broken, self._watcher = self._watcher, None
                broken.invalidate()
                broken.close()
                raise

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
        self._engine.dispose()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            reason = (str(getattr(error, "orig", error)).splitlines() or ["no reason was given"])[0]
            raise StoreError(f"Cannot use the store {self.name}: {reason}.") from error


def _url_of(store: PathLike) -> sa.URL:
    if not isinstance(store, str) or "://" not in store:
        return sa.URL.create("sqlite", database=str(as_path(store)))
    try:
        url = sa.make_url(store)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")  # the text may hold a password, so it is not shown
    if url.get_backend_name() in ("postgres", "postgresql"):
        extras.require("postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise PenchantError("A store is an SQLite file's name, or postgresql://USER:PASSWORD@HOST/DATABASE.")
    return url


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    writable_path(str(url.database))
    engine = sa.create_engine(url, connect_args={"timeout": _WAIT_SECONDS})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Readers never wait for a writer; a commit survives a power cut; deleted rows are overwritten.
        for setting in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {setting}")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    wait = 1_000 * _WAIT_SECONDS
    limits = {
        "connect_timeout": _WAIT_SECONDS,
        "tcp_user_timeout": wait,
        "keepalives_idle": _WAIT_SECONDS,
        "keepalives_interval": 1,
        "options": f"-c statement_timeout={wait} -c idle_in_transaction_session_timeout={2 * wait}",
    }
    unset = {name: value for name, value in limits.items() if name not in url.query}
    return sa.create_engine(url, pool_pre_ping=True, pool_timeout=_WAIT_SECONDS, connect_args=unset)
