"""Connections to the event store's database, in SQLite or PostgreSQL. Every failure is a `StoreError`."""

import contextlib
import functools
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
lazy import psycopg

from penchant.errors import PenchantError
from penchant.runtime import extras
from penchant.runtime.files import PathLike, as_path, writable_path

_WAIT_SECONDS = 5
_REPLY_SECONDS = 15
_MAINTENANCE_SECONDS = 120
_MIN_FREE_BYTES = 2**20
# For one transaction: PgBouncer refuses start-up options, and would pass a session's settings to others.
_TIMEOUTS = (
    f"SET LOCAL statement_timeout = '{_WAIT_SECONDS}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{2 * _WAIT_SECONDS}s'"
)


class StoreError(PenchantError):
    """The store cannot be reached, or refused."""


class Database:
    def __init__(self, store: PathLike, create: bool = False, head_query: str | None = None) -> None:
        """`head_query` selects the store's identity and its last number, which only grows."""
        url = _url_of(store)
        self.is_local = url.drivername == "sqlite"
        self.name = str(url.database) if self.is_local else f"{url.host or 'PostgreSQL'}/{url.database or ''}"
        if self.is_local and not create and not Path(self.name).is_file():
            raise PenchantError(f"There is no event store {self.name}. `penchant serve` makes one.")
        self._engine = _sqlite_engine(url) if self.is_local else _postgres_engine(url)
        self._watcher: Any = None
        with self._failing():
            self._files = _SqliteFiles(Path(self.name), head_query) if self.is_local else None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commits at the end. What it wrote is durable unless it raises."""
        with self.reading() as connection:
            yield connection
            connection.commit()
        self.check_files()  # they may have gone since the check before the transaction

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        self.check_files()
        with self._failing(), self._engine.connect() as connection:
            if self.is_local:
                connection.begin()
            else:
                try:
                    connection.exec_driver_sql(_TIMEOUTS)
                except sa.exc.DBAPIError:  # the pooled connection may date from before a restart
                    connection.rollback()
                    connection.exec_driver_sql(_TIMEOUTS)
            yield connection

    @contextmanager
    def autocommit(self) -> Iterator[sa.Connection]:
        """For statements that cannot run inside a transaction, and may take long."""
        self.check_files()
        with self._failing(), self._engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            if not self.is_local:
                driver.reply_seconds = _MAINTENANCE_SECONDS
            try:
                yield connection.execution_options(isolation_level="AUTOCOMMIT")
            finally:
                if not self.is_local:
                    driver.reply_seconds = _REPLY_SECONDS

    def poll(self, query: str) -> Any:
        """The first row, by the quickest way: a connection that stays open. Call it one call at a time."""
        with self._failing():
            if self._watcher is None:
                self.check_files()
                self._watcher = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            try:
                return self._watcher.connection.driver_connection.execute(query).fetchall()[0]
            except Exception:
                broken, self._watcher = self._watcher, None
                broken.invalidate()
                broken.close()
                raise

    def check_files(self) -> None:
        """Raise if an SQLite store's files are no longer those that were opened."""
        if self._files is not None and (change := self._files.change()):
            raise StoreError(
                f"{change} while the store was open. Stop the server, put the store in place, and restart."
            )

    def check_space(self, by_writing: bool = False) -> None:
        """Raise if an SQLite store cannot grow. Only `by_writing` meets a quota or a limit on file size."""
        if self._files is None:
            return
        with self._failing():
            if shutil.disk_usage(self._files.folder).free < _MIN_FREE_BYTES:
                raise StoreError(f"The disk of the store {self.name} is full.")
            if by_writing:
                with tempfile.TemporaryFile(dir=self._files.folder) as trial:
                    trial.seek(self._files.largest_size())
                    trial.write(bytes(_MIN_FREE_BYTES))

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.invalidate()  # with no rollback, which a frozen server would not answer
            self._watcher.close()
        self._engine.dispose()
        if self._files is not None:
            self._files.close()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error, OSError) as error:
            reason = (str(getattr(error, "orig", error)).splitlines() or ["no reason was given"])[0]
            raise StoreError(f"Cannot use the store {self.name}: {reason}.") from error


class _SqliteFiles:
    """Notices when a database or its -wal or -shm file is deleted, replaced or written over.

    SQLite goes on committing to the files that it opened, although no restart would find them. It removes
    the -wal and -shm files itself only when the last connection closes, so one connection is held here.
    Only SQLite may open the files: closing any other descriptor would drop the locks of this process.
    """

    def __init__(self, path: Path, head_query: str | None) -> None:
        self._real, self._head_query = path.resolve(), head_query
        self.folder = self._real.parent
        self._paths = [path.absolute(), Path(f"{self._real}-wal"), Path(f"{self._real}-shm")]
        self._held = sqlite3.connect(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _configure_sqlite(self._held)
            self._held.execute("SELECT count(*) FROM sqlite_master").fetchall()  # opens the WAL
        except sqlite3.Error:
            self._held.close()
            raise
        self._inodes = [_inode(one) for one in self._paths]
        self._lock = threading.Lock()
        self._is_checkpointed = self._is_overwritten = False
        self._modified: tuple[int, int] | None = None
        self._stored_head: tuple[str, int] | None = None

    def change(self) -> str | None:
        with self._lock:
            for path, inode in zip(self._paths, self._inodes, strict=True):
                if _inode(path) != inode:
                    self._checkpoint()
                    return f"{path} was deleted or replaced"
            self._is_checkpointed = False
            self._is_overwritten = self._is_overwritten or self._went_back()
            return f"{self._paths[0]} was written over" if self._is_overwritten else None

    def _checkpoint(self) -> None:
        """Saves the commits in a deleted WAL, and keeps the WAL from being replayed on another database."""
        if not self._is_checkpointed:
            with contextlib.suppress(sqlite3.Error):
                self._held.execute("PRAGMA busy_timeout = 0")  # the next check tries again
                is_busy, *_ = self._held.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self._is_checkpointed = not is_busy

    def _went_back(self) -> bool:
        """A checkpoint moves the main file's own head forward. Anything else has come from outside."""
        try:
            status = self._real.stat()
        except OSError:
            return False
        if self._head_query is None or self._modified == (modified := (status.st_ctime_ns, status.st_size)):
            return False
        is_first_look, self._modified, before = self._modified is None, modified, self._stored_head
        try:
            with closing(sqlite3.connect(f"{self._real.as_uri()}?immutable=1", uri=True)) as without_wal:
                without_wal.execute("PRAGMA writable_schema = ON")  # accepts a file that is being extended
                stored = without_wal.execute(self._head_query).fetchone()
            current = self._held.execute(self._head_query).fetchone()
        except sqlite3.Error as error:
            has_lost_tables = before is not None and error.sqlite_errorcode == sqlite3.SQLITE_ERROR
            return has_lost_tables or error.sqlite_errorcode == sqlite3.SQLITE_NOTADB or not status.st_size
        if not (stored and current and isinstance(stored[1], int)):  # in the middle of a checkpoint
            return False
        self._stored_head = stored
        if before is None:
            return not is_first_look and stored[0] != current[0]
        is_restored_by_sqlite = current[0] != before[0] or current[1] < before[1]
        return not is_restored_by_sqlite and (stored[0] != before[0] or stored[1] < before[1])

    def largest_size(self) -> int:
        return max(path.stat().st_size for path in self._paths)

    def close(self) -> None:
        with self._lock:
            self._held.close()


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _url_of(store: PathLike) -> sa.URL:
    if not isinstance(store, str) or "://" not in store:
        return sa.URL.create("sqlite", database=str(as_path(store)))
    try:
        url = sa.make_url(store)
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("")  # the text may hold a password, so it is not shown
    if url.get_backend_name() in ("postgres", "postgresql"):
        extras.require("postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise PenchantError("A store is an SQLite file's name, or postgresql://USER:PASSWORD@HOST/DATABASE.")
    return url


def _configure_sqlite(connection: sqlite3.Connection, *_: object) -> None:
    """Readers never wait for a writer; a commit survives a power cut; deleted rows are overwritten."""
    for setting in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {setting}")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    writable_path(str(url.database))
    engine = sa.create_engine(url, connect_args={"timeout": _WAIT_SECONDS})
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    limits = {
        "connect_timeout": _WAIT_SECONDS,
        "tcp_user_timeout": 1_000 * _WAIT_SECONDS,
        "keepalives_idle": _WAIT_SECONDS,
        "keepalives_interval": 1,
    }
    unset = {name: value for name, value in limits.items() if name not in url.query}
    engine = sa.create_engine(url, pool_timeout=_WAIT_SECONDS, connect_args=unset)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: list[Any], options: dict[str, Any]) -> Any:
        # Nothing is prepared, since a pooler may give each transaction to another session.
        return _connection_with_timeout().connect(*arguments, **options, prepare_threshold=None)

    return engine


@functools.cache
def _connection_with_timeout() -> Any:

    class Connection(psycopg.Connection[Any]):
        """A frozen server's kernel goes on answering TCP, so only the client can give up."""

        reply_seconds = _REPLY_SECONDS

        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            try:
                return super().wait(gen, interval, self.reply_seconds)
            except psycopg.errors._WaitTimeout:
                self.close()
                raise psycopg.OperationalError(f"no reply in {self.reply_seconds} seconds") from None

    return Connection
