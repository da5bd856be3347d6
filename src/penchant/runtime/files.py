"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from penchant.errors import PenchantError, quoted

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise PenchantError(f"Give a file's name, and not {quoted(path)}.")
    return Path(path).expanduser()


def writable_path(path: PathLike) -> Path:
    """Where writing to `path` would land. Call it before long work, to fail early."""
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise PenchantError(f"Cannot write {path}: it is not a regular file. Name a file.")
    if not target.parent.is_dir():
        raise PenchantError(f"Cannot write {path}: its folder does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft beside `path` to write to, and rename it over `path` once it is on disk."""
    target = writable_path(path)
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)  # a writer may have made the file anew, with its own permissions
        draft.replace(target)
    except OSError as error:
        raise PenchantError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
