"""Opening whatever holds a table: files, standard input, or an object in memory."""

import glob
import mmap
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from penchant.errors import NoRowsError, PenchantError
from penchant.io.sources import limits
from penchant.io.sources.folders import DELTA_LOG, File, files_in, files_matching, named_file
from penchant.io.sources.formats import open_content
from penchant.io.sources.layout import Hints
from penchant.io.sources.objects import open_object
from penchant.io.sources.table import Table, accept_utc_offsets, joined, reading
from penchant.runtime import extras
from penchant.runtime.forking import require_polars_threads
lazy from penchant.io.sources.delta import open_delta

_SHEET = re.compile(r"(.+\.xls[xm])#(.+)", re.IGNORECASE)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(source: Any, hints: Hints = Hints(), may_be_empty: bool = False) -> Table:
    require_polars_threads()
    accept_utc_offsets()
    if isinstance(source, Table):
        table = source
    elif is_path(source) and os.path.isdir(Path(source, DELTA_LOG).expanduser()):  # noqa: PTH112
        extras.require("delta")

        table = open_delta(os.fspath(source))
    elif is_path(source):
        table = open_files(os.fspath(source), find_files(os.fspath(source)), hints)
    elif isinstance(source, list | tuple) and source and all(map(is_path, source)):
        files = [file for name in map(os.fspath, source) for file in find_files(name, named_file)]
        table = open_files(f"{files[0].name} and the rest", files, hints)
    elif hasattr(source, "read"):
        table = _open_stream("The input", source, hints)
    else:
        table = open_object(source)
    table.decimal = table.decimal or hints.decimal
    limits.check_columns(table.name, len(table.columns))
    if not table.columns:
        raise PenchantError(f"{table.name} is empty.")
    if table.head.is_empty() and not may_be_empty:
        raise NoRowsError(f"{table.name} has a header and no rows.")
    return table


def find_files(name: str, alone: Callable[[str], File] = File) -> list[File]:
    """The files that a name stands for: itself, a pattern's matches, or the parts in a folder."""
    path = Path(name).expanduser()
    with reading(name):
        if path.is_dir():
            return files_in(name, path)
        if name == "-" or path.exists() or _SHEET.fullmatch(name):
            return [alone(name)]
        if found := files_matching(name, path):
            return found
    raise PenchantError(f"No file matches {name}." if glob.has_magic(name) else f"There is no file {name}.")


def open_files(name: str, files: list[File], hints: Hints) -> Table:
    keys = list(dict.fromkeys(key for file in files for key, _ in file.partition))
    tables = [_open_file(file.name, hints) for file in files]
    if keys:
        values = [dict.fromkeys(keys) | dict(file.partition) for file in files]
        tables = list(map(Table.in_partition, tables, values, strict=True))
    return joined(name, tables)


def _open_file(name: str, hints: Hints) -> Table:
    if name == "-":
        return _open_stream("Standard input", sys.stdin.buffer, hints)
    path, sheet = Path(name).expanduser(), None
    if not path.exists() and (parts := _SHEET.fullmatch(name)):
        name, path, sheet = parts[1], Path(parts[1]).expanduser(), parts[2]
    with reading(name), path.open("rb") as file:
        if not path.is_file() or not path.stat().st_size:  # a pipe, or nothing to map
            return _open_stream(name, file, hints)
        return open_content(
            name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path.absolute(), hints, sheet
        )


def _open_stream(name: str, stream: Any, hints: Hints) -> Table:
    with reading(name):
        content = stream.read()
        if isinstance(content, str):
            return open_content(name, content.encode(), None, replace(hints, encoding=None))
        return open_content(name, content, None, hints)


def modified_time(source: Any) -> int | None:
    """When the source's files were last written, in nanoseconds since 1970. None if it is no files."""
    names = source if isinstance(source, list | tuple) else [source]
    if not all(map(is_path, names)):
        return None
    paths: list[Path] = []
    for name in map(os.fspath, names):
        path = Path(sheet[1] if (sheet := _SHEET.fullmatch(name)) else name).expanduser()
        paths += path.rglob("*") if path.is_dir() else (Path(file.name) for file in find_files(str(path)))
    return max((path.stat().st_mtime_ns for path in paths if path.is_file()), default=None)
