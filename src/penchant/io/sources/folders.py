"""The files that a folder or a pattern stands for, and the columns in the names of Hive partitions."""

import glob
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

from penchant.errors import PenchantError

DELTA_LOG = "_delta_log"
_TABLE_FORMATS = {
    DELTA_LOG: "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
}
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL = "__HIVE_DEFAULT_PARTITION__"
_BOOKKEEPING = re.compile(r"_(SUCCESS|temporary|(common_|spark_)?metadata|(committed|started)_\w+)")


@dataclass(frozen=True)
class File:
    name: str
    partition: tuple[tuple[str, str | None], ...] = ()
    """The columns and values in its folders' names."""


def files_in(name: str, folder: Path) -> list[File]:
    """The parts in a folder and in its partitions."""
    _refuse_table_formats(name, [folder])
    parts = list(_parts(name, folder))
    loose = [] if _is_partition(folder) else [part for part in parts if part.parent == folder]
    if not parts or not all(part.name.startswith("part-") or part.suffix == ".parquet" for part in loose):
        raise _no_table(name)
    if (streamed := folder / "_spark_metadata").is_dir():  # a failed batch leaves files that it does not list
        logs = [log.read_text(errors="replace") for log in streamed.iterdir() if log.name[0] != "."]
        committed = {unquote(file) for log in logs for file in re.findall(r'"path":"[^"]*/([^"/]+)"', log)}
        if not (parts := [part for part in parts if part.name in committed]):
            raise PenchantError(f"{name} is the output of a stream, which has committed no file.")
    return [File(str(part), _partition(part, folder)) for part in parts]


def files_matching(name: str, pattern: Path) -> list[File]:
    """A partition that matches stands for its parts."""
    root, files = fixed_part(pattern), []
    for match in map(Path, sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        if any(map(_BOOKKEEPING.fullmatch, match.parts[len(root.parts) :])):
            continue
        if match.is_file():
            files.append(match)
        elif match.is_dir() and _is_partition(match) and "**" not in pattern.parts:
            files += _parts(name, match)
    _refuse_table_formats(name, {file.parent for file in files})
    return [File(str(file), _partition(file, Path(root))) for file in files]


def named_file(name: str) -> File:
    """One of several that are read together."""
    return File(name, _partition(Path(name), Path(name).parent))


def fixed_part(pattern: PurePath) -> PurePath:
    """The folder that holds all matches."""
    return type(pattern)(*itertools.takewhile(lambda part: not glob.has_magic(part), pattern.parts))


def table_root(folder: PurePath) -> PurePath:
    """The nearest folder, from this one up, that is not a partition."""
    return next(above for above in (folder, *folder.parents) if not _is_partition(above))


def refuse_table_format(name: str, folder: str, holds: Callable[[str], bool]) -> None:
    """Such a table keeps replaced and deleted rows in its files, and only its log tells which."""
    for marker, kind in _TABLE_FORMATS.items():
        if holds(marker):
            fix = (
                f"Name the whole table, {folder}; on Spark, load it as a DataFrame for penchant.spark.fit."
                if marker == DELTA_LOG
                else "Load it with its own library, and give that frame or export it to Parquet."
            )
            raise PenchantError(f"{name} belongs to {kind} table, whose files also hold deleted rows. {fix}")


def _refuse_table_formats(name: str, folders: Iterable[Path]) -> None:
    for above in {above for folder in folders for above in (folder.resolve(), *folder.resolve().parents)}:
        refuse_table_format(name, str(above), lambda marker: any(above.glob(marker)))  # noqa: B023


def _is_partition(folder: PurePath) -> bool:
    return bool(_PARTITION.fullmatch(folder.name))


def _no_table(name: str) -> PenchantError:
    return PenchantError(
        f"{name} is a folder. Name a file in it, or a pattern such as '{Path(name, '*.csv')}'."
    )


def _parts(name: str, folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name[0] == "." or (entry.name[0] == "_" and not _is_partition(entry)):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and _is_partition(entry):
            yield from _parts(name, entry)
        elif entry.is_dir() and any(inner.is_file() for inner in entry.rglob("[!._]*")):
            raise PenchantError(
                f"{name} is a folder, and {entry.name} in it is no partition such as day=2024-01-31. Name a "
                f"file, or a pattern such as '{Path(name, '**', '*.parquet')}'."
            )


def _partition(file: Path, root: Path) -> tuple[tuple[str, str | None], ...]:
    root = root.absolute()
    folders = file.absolute().parent.parts[len(table_root(root).parts) :]
    pairs = filter(None, map(_PARTITION.fullmatch, folders))
    return tuple((unquote(pair[1]), None if pair[2] == _NULL else unquote(pair[2])) for pair in pairs)
