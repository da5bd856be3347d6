"""Telling the versions of a model file apart."""

from pathlib import Path

import xxhash

from penchant.errors import PenchantError


class UnreadableError(PenchantError):
    """The system could not read or copy the file. That may pass, so the same version is tried again."""


def version_of(path: Path) -> str:
    """Changes whenever the file is written or replaced."""
    try:
        found = path.stat()
    except OSError:
        return "missing"
    return xxhash.xxh32_hexdigest(
        f"{found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_size}".encode()
    )
