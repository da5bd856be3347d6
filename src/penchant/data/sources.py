"""Opening whatever holds a table: files, standard input, or an object in memory."""

import glob
import mmap
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from penchant.data import limits
from penchant.data.formats import open_content
from penchant.data.layout import Hints
from penchant.data.objects import open_object
from penchant.data.table import Table, accept_utc_offsets, joined, reading, require_polars_threads
from penchant.errors import NoRowsError, PenchantError

_SHEET = re.compile(r"(.+\.xls[xm])#(.+)", re.IGNORECASE)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(source: Any, hints: Hints = Hints(), may_be_empty: bool = False) -> Table:
    require_polars_threads()
    accept_utc_offsets()
    if is_path(source):
        table = _open_files(os.fspath(source), _matches(os.fspath(source)), hints)
    elif isinstance(source, list | tuple) and source and all(map(is_path, source)):
        names = [name for pattern in source for name in _matches(os.fspath(pattern))]
        table = _open_files(f"{names[0]} and the rest", names, hints)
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


def _matches(name: str) -> list[str]:
    """The files that a name stands for: itself, a pattern's matches, or the parts in a folder."""
    path = Path(name).expanduser()
    with reading(name):
        if path.is_dir():
            parts = [part for part in sorted(path.iterdir()) if part.is_file() and part.name[0] not in "._"]
            if not parts or not all(
                part.name.startswith("part-") or part.suffix == ".parquet" for part in parts
            ):
                raise PenchantError(
                    f"{name} is a folder. Name a file in it, or a pattern such as '{Path(name, '*.csv')}'."
                )
            return [str(part) for part in parts]
        if name == "-" or path.exists() or _SHEET.fullmatch(name):
            return [name]
    if found := [match for match in sorted(glob.glob(str(path), recursive=True)) if Path(match).is_file()]:  # noqa: PTH207
        return found
    raise PenchantError(f"No file matches {name}." if glob.has_magic(name) else f"There is no file {name}.")


def _open_files(name: str, files: list[str], hints: Hints) -> Table:
    return joined(name, [_open_file(file, hints) for file in files])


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
