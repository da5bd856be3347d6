"""The MovieLens releases, from a folder or a zip, each with its own layout and encoding.

F. M. Harper and J. A. Konstan, "The MovieLens Datasets: History and Context" (2015).
"""

import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from penchant.data.attributes.tables import split
from penchant.io.sources.csv import decoded
from penchant.io.sources.formats import open_content, open_zip, visible_members
from penchant.io.sources.layout import Hints
from penchant.io.sources.open import is_path, open_table
from penchant.io.sources.table import Table, reading

_RELEASES = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}
_MAX_TAGS = 50
_GENRES_100K = [
    "unknown",
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
]
_OCCUPATIONS_1M = [
    "other",
    "academic/educator",
    "artist",
    "clerical/admin",
    "college/grad student",
    "customer service",
    "doctor/health care",
    "executive/managerial",
    "farmer",
    "homemaker",
    "K-12 student",
    "lawyer",
    "programmer",
    "retired",
    "sales/marketing",
    "scientist",
    "self-employed",
    "technician/engineer",
    "tradesman/craftsman",
    "unemployed",
    "writer",
]


@dataclass(frozen=True)
class Release:
    name: str
    files: Mapping[str, Callable[[], bytes]]
    folder: Path | None

    def ratings(self, hints: Hints) -> Table:
        return self._table(next(name for name in _RELEASES if name in self.files), hints)

    def items(self) -> Table:
        """`item_id, title, year, genres`, and `tags` where the release has them."""
        if "u.item" in self.files:
            movies = self._cells(
                "u.item", "|", ["item_id", "title", "released", "video", "url", *_GENRES_100K], "latin-1"
            )
            flagged = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES_100K[1:]]
            movies = movies.with_columns(genres=pl.concat_str(flagged, separator="|", ignore_nulls=True))
        elif "movies.dat" in self.files:
            movies = self._cells(
                "movies.dat", "::", ["item_id", "title", "genres"], "latin-1" if self.is_1m else None
            )
        else:
            movies = self._table("movies.csv").select().rename({"movieId": "item_id"})
        movies = movies.select(
            "item_id",
            "title",
            year=pl.col("title").str.extract(r".*\((\d{4})").cast(pl.Int64),
            genres=split(movies["genres"].fill_null("").replace("(no genres listed)", ""), "|"),
        )
        if (tags := self._tags()) is not None:
            movies = movies.join(tags, "item_id", "left", maintain_order="left").with_columns(
                pl.col("tags").fill_null([])
            )
        return Table(f"The movies of {self.name}", movies.lazy())

    def users(self) -> Table | None:
        if "u.user" in self.files:
            users = self._cells("u.user", "|", ["user_id", "age", "gender", "occupation", "zip_code"])
        elif self.is_1m:
            users = self._cells("users.dat", "::", ["user_id", "gender", "age", "occupation", "zip_code"])
            users = users.with_columns(
                pl.col("occupation").replace({str(code): name for code, name in enumerate(_OCCUPATIONS_1M)})
            )
        else:
            return None
        return Table(
            f"The users of {self.name}",
            users.select("user_id", "age", "gender", "occupation", "zip_code").lazy(),
        )

    @property
    def is_1m(self) -> bool:
        """Of the releases with `::`, only 1M describes its users, and only it is in Latin-1."""
        return "users.dat" in self.files and self.files["users.dat"]().partition(b"\n")[0].count(b"::") == 4

    def is_official(self) -> bool:
        """An unrelated folder may also hold a ratings.csv and a movies.csv."""
        return "movies.csv" not in self.files or self._table("movies.csv").columns == [
            "movieId",
            "title",
            "genres",
        ]

    def _tags(self) -> pl.DataFrame | None:
        """Each movie's most used tags, in lower case."""
        if "tags.dat" in self.files:
            tags = self._cells("tags.dat", "::", ["user", "item_id", "tag"]).with_columns(
                pl.col("tag").str.replace(r"::\d+$", "")
            )
        elif "tags.csv" in self.files:
            tags = self._table("tags.csv").select().rename({"movieId": "item_id"})
        else:
            return None
        uses = (
            tags.group_by("item_id", pl.col("tag").str.strip_chars().str.to_lowercase())
            .len()
            .filter(pl.col("tag") != "")
        )
        return (
            uses.sort("len", "tag", descending=[True, False])
            .group_by("item_id")
            .agg(tags=pl.col("tag").head(_MAX_TAGS))
        )

    def _table(self, file: str, hints: Hints = Hints()) -> Table:
        if self.folder is not None:
            return open_table(self.folder / file, hints, may_be_empty=True)
        with reading(self.name):
            return open_content(f"{self.name}/{file}", self.files[file](), None, hints)

    def _cells(
        self, file: str, separator: str, columns: list[str], encoding: str | None = None
    ) -> pl.DataFrame:
        with reading(self.name):
            lines = pl.Series(
                decoded(f"{self.name}/{file}", self.files[file](), encoding).split("\n")
            ).str.strip_chars()
        return (
            lines.filter(lines != "")
            .str.splitn(separator, len(columns))
            .struct.rename_fields(columns)
            .struct.unnest()
        )


def _from_zip(path: Path, member: str) -> Callable[[], bytes]:
    def read() -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(member)

    return read


def find_release(source: Any) -> Release | None:
    """The release in a folder or a zip, or in the one folder inside it."""
    if not is_path(source):
        return None
    name, path = os.fspath(source), Path(source).expanduser()
    with reading(name):
        if path.is_dir():
            inside = [entry for entry in path.iterdir() if not entry.name.startswith((".", "__"))]
            if len(inside) == 1 and inside[0].is_dir():
                return find_release(inside[0])
            release = Release(name, {entry.name: entry.read_bytes for entry in inside}, path)
        elif path.suffix.lower() == ".zip" and path.is_file():
            with open_zip(name, path) as archive:
                release = Release(
                    name,
                    {
                        PurePosixPath(member).name: _from_zip(path, member)
                        for member in visible_members(archive)
                    },
                    None,
                )
        else:
            return None
        has_both = any(
            ratings in release.files and movies in release.files for ratings, movies in _RELEASES.items()
        )
        return release if has_both and release.is_official() else None


def open_description(source: Any, hints: Hints) -> Table:
    """An item or user table. MovieLens files that have no header are known by name, with their encoding."""
    if is_path(source) and (path := Path(source).expanduser()).is_file():
        alone = Release(os.fspath(source), {path.name: path.read_bytes}, path.parent)
        if path.name in ("movies.dat", "users.dat") and (path.parent / "users.dat").is_file():
            alone = replace(alone, files={**alone.files, "users.dat": (path.parent / "users.dat").read_bytes})
        if path.name == "u.item" or (path.name == "movies.dat" and alone.is_1m):
            return alone.items()
        if path.name in ("u.user", "users.dat") and (users := alone.users()):
            return users
    return open_table(source, hints)
