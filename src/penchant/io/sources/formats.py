"""A file's bytes as a table. The format is told by the first bytes, so any name and a pipe will do."""

import gzip
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

import polars as pl
lazy import fastexcel
lazy import msgspec

from penchant.data.column_names import candidates
from penchant.errors import PenchantError, listed, no_such
from penchant.io.sources import limits
from penchant.io.sources.csv import decoded, open_text
from penchant.io.sources.layout import Hints, find_layout
from penchant.io.sources.limits import Content
from penchant.io.sources.table import Table, joined

_GZIP, _ZIP, _PARQUET, _ARROW = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"ARROW1"
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_JSON_SAMPLE = 10_000
_LAYOUT_ROWS = 200


def open_content(
    name: str, content: Content, path: Path | None, hints: Hints, sheet: str | None = None
) -> Table:
    """`path` is the file that holds exactly `content`, if there is one."""
    if content[:2] == _GZIP:
        content, path = _gunzipped(name, content), None
    if content[:4] == _ZIP:
        archive = open_zip(name, path or io.BytesIO(content[:]))
        with archive:
            if "xl/workbook.xml" in archive.namelist():
                _check_sheet_sizes(name, archive)
                return _workbook(name, content[:], hints, sheet)
            content, path = archive.read(_only_member(name, archive)), None
    if content[:4] == _PARQUET:
        return Table(name, pl.scan_parquet(path or content[:], glob=False, hive_partitioning=False))
    if content[:6] == _ARROW:
        return Table(name, pl.scan_ipc(path or content[:], glob=False, hive_partitioning=False))
    encoding = hints.encoding
    if encoding is None and hints.earlier_encoding is not None and not _is_utf8(content):
        encoding = hints.earlier_encoding
    if encoding is not None:
        content, path = decoded(name, content, encoding).encode(), None
    if opening := _JSON.match(content[:4096]):
        if opening[1]:
            content, path = content[3:], None
        return _json(name, content, path, is_array=bool(opening[2]))
    return open_text(name, content, path, hints)


def _is_utf8(content: Content) -> bool:
    """Zeros and escapes are valid, but mark UTF-16 and ISO 2022."""
    try:
        str(content, "utf-8")
    except UnicodeError:
        return False
    return content.find(b"\0", 0) < 0 and content.find(b"\x1b", 0) < 0


def _gunzipped(name: str, content: Content) -> bytes:
    packed, unpacked = io.BytesIO(content[:]), io.BytesIO()
    with gzip.GzipFile(fileobj=packed) as stream:
        while unpacked.write(stream.read(1 << 22)):
            limits.check_unpacked(name, packed.tell(), unpacked.tell())
    return unpacked.getvalue()


def open_zip(name: str, source: Path | io.BytesIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(source)
    members = archive.infolist()
    try:
        if any(member.flag_bits & 1 for member in members):
            raise PenchantError(f"{name} is protected by a password. Unpack it first.")
        limits.check_unpacked(
            name, sum(member.compress_size for member in members), sum(member.file_size for member in members)
        )
    except PenchantError:
        archive.close()
        raise
    return archive


def visible_members(archive: zipfile.ZipFile) -> list[str]:
    """The archive's files, less those that an operating system added."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    return [
        name for name in names if not any(part.startswith((".", "__")) for part in PurePosixPath(name).parts)
    ]


def _only_member(name: str, archive: zipfile.ZipFile) -> str:
    members = visible_members(archive)
    if len(members) != 1:
        raise PenchantError(
            f"{name} holds {listed(members) or 'no file'}. Unpack it, and name the file to read."
        )
    return members[0]


def _json(name: str, content: Content, path: Path | None, is_array: bool) -> Table:
    """In JSON Lines, plain values are read as text: a later row may hold "A7" where the first held 7."""

    def as_text(schema: pl.Schema) -> dict[str, pl.DataType]:
        limits.check_columns(name, len(schema))
        return {column: kind if kind.is_nested() else pl.String() for column, kind in schema.items()}

    def lines(sample: int | None) -> pl.LazyFrame:
        source = path or content[:]
        return pl.scan_ndjson(
            source, schema=as_text(pl.scan_ndjson(source, infer_schema_length=sample).collect_schema())
        )

    def explain() -> pl.LazyFrame:
        for number, line in enumerate(io.StringIO(decoded(name, content, None)), 1):
            try:
                msgspec.json.decode(line if line.strip() else "{}", type=dict)
            except (msgspec.MsgspecError, RecursionError) as error:
                raise PenchantError(f"{name}, line {number} is not a JSON object: {error}.") from None
        return lines(None)

    if is_array:
        return Table(
            name, pl.read_json(decoded(name, content, None).encode(), infer_schema_length=None).lazy()
        )
    limits.check_lines(name, content)
    try:
        rows = lines(_JSON_SAMPLE if len(content) > 1 << 26 else None)
    except pl.exceptions.PolarsError:
        rows = explain()
    return Table(name, rows, recover=explain, decimal=".")


def _check_sheet_sizes(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet is read as a dense grid, which one stray cell in a far corner would make enormous."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and member.endswith(".xml"):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            width = (
                sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                if corner
                else 0
            )
            if corner and width * int(corner[2]) > limits.MAX_SHEET_CELLS:
                raise PenchantError(
                    f"A sheet of {name} reaches to cell "
                    f"{corner[1].decode()}{int(corner[2])}, above the limit "
                    f"of {limits.MAX_SHEET_CELLS:,} cells. Delete its unused rows and columns."
                )


def _workbook(name: str, content: bytes, hints: Hints, sheet: str | None) -> Table:
    """The named sheet; otherwise the first with usual column names, and any with the same columns."""

    tables: list[tuple[tuple[bool, bool], Table]] = []
    try:
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise no_such("sheet", sheet, book.sheet_names, owner=name)
        for title in book.sheet_names if sheet is None else [sheet]:
            grid = pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string"))
            top = [[(cell or "").strip() for cell in row] for row in grid.head(_LAYOUT_ROWS).iter_rows()]
            layout, label = find_layout(top, hints), name if len(book.sheet_names) == 1 else f"{name}#{title}"
            if grid.height > layout.first_row:
                rows = grid.slice(layout.first_row).rename(
                    dict(zip(grid.columns, layout.columns, strict=True))
                )
                table = Table(
                    label,
                    rows.lazy(),
                    layout.has_header,
                    layout.first_row + 1,
                    notes=layout.notes(label),
                    decimal=".",
                )
                is_log = all(candidates(role, layout.columns) for role in ("user", "item"))
                tables.append(((layout.known_names > 1, is_log == hints.is_log), table))
    except fastexcel.FastExcelError as error:
        raise PenchantError(f"Cannot read {name}: {str(error).splitlines()[0]}.") from error
    if not tables:
        return Table(name, pl.LazyFrame())
    first = max(tables, key=lambda entry: entry[0])[1]
    alike = [
        table
        for _, table in tables
        if table is first or (table.has_header and table.columns == first.columns)
    ]
    whole = joined(name, alike)
    if others := [table.name for _, table in tables if table not in alike]:
        return replace(
            whole, notes=(*whole.notes, f"Not read, since their columns differ: {listed(others)}.")
        )
    return whole
