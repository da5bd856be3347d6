"""Fetching a MovieLens release from GroupLens into the user's cache."""

import http.client
import os
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

import platformdirs

from penchant.errors import PenchantError, no_such
from penchant.io.sources.formats import open_zip
from penchant.runtime import progress
from penchant.runtime.files import replacing

RELEASES = ("100k", "1m", "10m", "20m", "25m", "32m", "latest", "latest-small")

_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_LARGEST_DOWNLOAD = 2 << 30  # the largest release is about a sixth of this
_PATIENCE = 60


def movielens_zip(release: str) -> Path:
    """The release's zip in the cache, downloaded if it is not there yet."""
    name = str(release).lower().removeprefix("ml-")
    if name not in RELEASES:
        raise no_such("MovieLens release", release, RELEASES)
    folder = Path(os.environ.get("PENCHANT_CACHE") or platformdirs.user_cache_dir("penchant")) / "movielens"
    path = folder / f"ml-{name}.zip"
    if path.exists():
        return path
    url = f"{os.environ.get('PENCHANT_MOVIELENS_URL', _GROUPLENS).rstrip('/')}/{path.name}"
    progress.note(f"Downloading {url}. GroupLens sets its terms of use in the README inside.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PenchantError(
            f"Cannot make {folder}: {error.strerror}. Set PENCHANT_CACHE to a writable folder."
        ) from error
    with replacing(path) as draft:
        try:
            _fetch(url, draft)
        except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
            if isinstance(error, urllib.error.HTTPError):
                error.close()
            reason = getattr(error, "reason", None) or error
            raise PenchantError(
                f"Cannot download {url}: {reason}. Try again, or fetch it yourself and save it as {path}."
            ) from error
    return path


def _fetch(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_PATIENCE) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length") or 0)
        with progress.task("Downloading", size or None) as advance:
            while max(size, file.tell()) <= _LARGEST_DOWNLOAD and (block := response.read(1 << 18)):
                advance(file.write(block))
        if file.tell() < size or file.tell() > _LARGEST_DOWNLOAD:
            raise OSError(
                "it is too large"
                if max(size, file.tell()) > _LARGEST_DOWNLOAD
                else "the connection closed early"
            )
    with open_zip(url, path) as archive:
        if archive.testzip() is not None:  # every member carries its own CRC
            raise zipfile.BadZipFile("the zip is damaged")
