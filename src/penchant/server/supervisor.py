"""What the workers share: one copy of the model, the memory for metrics, and who is serving.

The main process holds these and passes file descriptors to the workers. The files have no names, so nothing
can write over them or clean them away, and they vanish with the last process, however that ends.
"""

import contextlib
import ctypes
import mmap
import os
import pickle
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from penchant.engine import model_file
from penchant.engine.artifact import ModelArtifact
from penchant.errors import PenchantError
from penchant.io.events.database import Database
from penchant.server import model_files

_MAX_MESSAGE_BYTES = 65_536
_CLOSE_ON_EXEC = 1

_Reply = tuple[Any, BinaryIO | None]


def _anonymous_file() -> BinaryIO:
    """On Linux it needs no disk and no folder. Portable builds of Python lack `os.memfd_create`."""
    if (create := getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)) is None:
        return tempfile.TemporaryFile()
    if (descriptor := create(b"penchant", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "w+b")


class Supervisor:
    """Runs in the main process. Each public method answers one kind of request from a worker."""

    def __init__(self, model: Path, workers: int) -> None:
        self._path = model
        self._version, self._copy = self._checked_copy()
        self._model_lock, self._lock = threading.Lock(), threading.Lock()
        self._metrics = _anonymous_file()
        self._row_owners = [0] * 2 * workers  # after SIGHUP, old and new workers overlap
        self._serving: set[int] = set()

    @contextlib.contextmanager
    def listening(self, database: Database) -> Iterator[SupervisorClient]:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._check_files = database.check_files
        accepting = threading.Thread(target=self._accept, args=[ours], daemon=True)
        accepting.start()
        with ours, theirs, self._metrics:
            try:
                yield SupervisorClient(theirs)
            finally:
                theirs.send(b".")  # with no descriptor, which ends the thread
                accepting.join()

    def _accept(self, requests: socket.socket) -> None:
        while descriptors := socket.recv_fds(requests, 1, 1)[1]:
            threading.Thread(target=self._answer, args=descriptors, daemon=True).start()

    def _answer(self, descriptor: int) -> None:
        with socket.socket(fileno=descriptor) as worker, contextlib.suppress(ConnectionError, EOFError):
            name, *arguments = pickle.loads(worker.recv(_MAX_MESSAGE_BYTES))
            with self._model_lock if name == "model" else self._lock:
                try:
                    value, file = getattr(self, name)(*arguments)
                except PenchantError as error:
                    value, file = error, None
                socket.send_fds(worker, [pickle.dumps(value)], [file.fileno()] if file else [])

    def model(self, version: str | None) -> _Reply:
        """The last sound copy, made anew first if another version is asked for."""
        if version not in (None, self._version):
            old, (self._version, self._copy) = self._copy, self._checked_copy()
            old.close()
        return self._version, self._copy

    def _checked_copy(self) -> tuple[str, BinaryIO]:
        version = model_files.version_of(self._path)
        with contextlib.ExitStack() as on_failure:
            try:
                with self._path.open("rb") as source:
                    copy = on_failure.enter_context(_anonymous_file())
                    shutil.copyfileobj(source, copy, 2**20)
                    copy.flush()
            except OSError as error:
                raise model_files.UnreadableError(
                    f"Cannot open {self._path}: {error.strerror or error}."
                ) from error
            model_file.load(self._path, mapped=copy)
            on_failure.pop_all()
        return version, copy

    def metrics(self, pid: int, row_bytes: int) -> _Reply:
        """A new worker goes on counting in a dead one's row."""
        owners = self._row_owners
        row = next(row for row, owner in enumerate(owners) if not owner or not psutil.pid_exists(owner))
        owners[row] = pid
        self._metrics.truncate(len(owners) * row_bytes)
        return row, self._metrics

    def check_store(self) -> _Reply:
        self._check_files()
        return None, None

    def announce(self, pid: int) -> _Reply:
        self._serving.add(pid)
        return None, None

    def is_serving(self) -> _Reply:
        self._serving = set(filter(psutil.pid_exists, self._serving))
        return bool(self._serving), None

    def close(self) -> None:
        self._copy.close()


@dataclass(frozen=True)
class SupervisorClient:
    """A worker's side. All workers hold one socket, on which each request sends a socket for its reply."""

    requests: socket.socket

    def model(self, version: str | None, path: Path) -> tuple[str, ModelArtifact]:
        found, [descriptor] = self._ask("model", version)
        with os.fdopen(descriptor, "rb") as copy:
            return found, model_file.load(path, mapped=copy)

    def metrics(self, row_bytes: int) -> tuple[mmap.mmap, int]:
        """The rows of all workers, and which is this one's."""
        row, [descriptor] = self._ask("metrics", os.getpid(), row_bytes)
        with os.fdopen(descriptor, "r+b") as file:
            return mmap.mmap(file.fileno(), 0), row

    def check_store(self) -> None:
        """Raise unless the store's files are still those that the server started with."""
        self._ask("check_store")

    def announce(self) -> None:
        """This worker can answer."""
        self._ask("announce", os.getpid())

    def is_serving(self) -> bool:
        """Whether any worker can answer."""
        return bool(self._ask("is_serving")[0])

    def _ask(self, *request: Any) -> tuple[Any, list[int]]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                ours.sendall(pickle.dumps(request))
                socket.send_fds(self.requests, [b"."], [theirs.fileno()])
            reply, descriptors, *_ = socket.recv_fds(ours, _MAX_MESSAGE_BYTES, 1)
        if isinstance(value := pickle.loads(reply), PenchantError):
            raise value
        return value, descriptors
