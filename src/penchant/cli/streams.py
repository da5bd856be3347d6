"""Standard output and error, with one answer to a failed write, whichever library made it."""

import errno
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from penchant.errors import PenchantError


class ReaderLeftError(Exception):
    """As in `penchant recommend --all | head`. Rich would catch a BrokenPipeError, and exit with 1."""


class _GuardedFile(io.RawIOBase):
    """Reports its first failure and then discards, so that the flush at exit does not fail again."""

    def __init__(self, stream: Any, report: Callable[[OSError], None]) -> None:
        self._stream, self._report, self._failed = stream, report, False
        self._file = getattr(stream.buffer, "raw", stream.buffer)  # under -u the buffer is the file

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._stream.fileno())

    def isatty(self) -> bool:
        return bool(self._stream.isatty())

    def write(self, content: Any) -> Any:
        if not self._failed:
            try:
                return self._file.write(content)
            except OSError as error:
                self._failed = True
                self._report(error)
        return len(content)


def _guarded(stream: Any, report: Callable[[OSError], None]) -> io.TextIOWrapper:
    if stream is None:  # closed by the shell: a read-only descriptor fails as a closed one does
        stream = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", errors="replace")
    file = _GuardedFile(stream, report)
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(io.BufferedWriter(file), stream.encoding, stream.errors, line_buffering=by_line)


def _refuse_output(error: OSError) -> None:
    if error.errno in (errno.EPIPE, errno.EINVAL):  # the second is a closed pipe on Windows
        raise ReaderLeftError from error
    raise PenchantError(f"Cannot write the output: {error.strerror}.") from error


def guard() -> None:
    """Lost output ends the command. Lost notes do not, since its work and its status still count."""
    sys.stdout, sys.stderr = _guarded(sys.stdout, _refuse_output), _guarded(sys.stderr, lambda _: None)
