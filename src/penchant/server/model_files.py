"""Private copies of the model file. Workers map one copy together, and writing over the file cannot hurt."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

import xxhash

from penchant.errors import PenchantError
from penchant.server.settings import Settings
from penchant.store import model_file


def version_of(path: Path) -> str:
    """Changes whenever the file is written or replaced."""
    try:
        found = path.stat()
    except OSError:
        return "missing"
    return xxhash.xxh32_hexdigest(
        f"{found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_size}".encode()
    )


def open_copy(settings: Settings, version: str) -> model_file.Contents:
    """The model, checked. Only a sound file stays as a copy, and takes the place of older copies."""
    copy, draft = settings.scratch / f"{version}.penchant", settings.scratch / secrets.token_hex(8)
    if not copy.exists():
        try:
            shutil.copyfile(settings.model, draft)
            model_file.load(draft)
            with contextlib.suppress(FileExistsError):  # another worker was quicker
                os.link(draft, copy)
        except OSError as error:
            raise PenchantError(f"Cannot open {settings.model}: {error.strerror or error}.") from error
        except PenchantError as error:
            raise PenchantError(str(error).replace(str(draft), str(settings.model))) from error
        finally:
            draft.unlink(missing_ok=True)
        for older in _copies(settings)[:-2]:
            with contextlib.suppress(OSError):  # Windows keeps a file that is still mapped
                older.unlink()
    return model_file.load(copy)


def last_good_version(settings: Settings) -> str:
    copies = _copies(settings)
    return copies[-1].stem if copies else version_of(settings.model)


def _copies(settings: Settings) -> list[Path]:
    dated = []
    for path in settings.scratch.glob("*.penchant"):
        with contextlib.suppress(FileNotFoundError):  # another worker has just removed it
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated)]
